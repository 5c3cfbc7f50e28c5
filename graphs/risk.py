"""How much is at stake, from the severity and the user's rules."""

from collections.abc import Mapping, Sequence

from domain.alerts import Severity
from domain.incidents import RISK_LEVELS, Risk, RiskLevel, Subject, alerts_of
from infra.settings.incidents import Rule
from infra.settings.section import matches

_BY_SEVERITY: dict[Severity, RiskLevel] = {
    "critical": "high",
    "high": "medium",
    "medium": "medium",
    "low": "low",
    "info": "low",
}


def assess_risk(rules: Sequence[Rule], severity: Severity, labels: Mapping[str, str]) -> Risk:
    """The last rule that fits and names a risk has the last word."""
    level = _BY_SEVERITY[severity]
    reasons = [f"severity {severity} is {level} risk"]
    for rule in rules:
        if rule.risk and matches(rule.match, labels, severity):
            level = rule.risk
            tests = ", ".join(f"{name}={test}" for name, test in rule.match.items())
            reasons.append(f"the rule for {tests or 'all alerts'} makes it {level}")
            reasons += [rule.reason] if rule.reason else []
    return Risk(level=level, reasons=reasons)


def risk_of(rules: Sequence[Rule], subject: Subject) -> Risk:
    """That of its riskiest alert."""
    risks = (assess_risk(rules, one["severity"], one["labels"]) for one in alerts_of(subject))
    return max(risks, key=lambda risk: RISK_LEVELS.index(risk["level"]))
