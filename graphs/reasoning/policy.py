"""Which route an incident deserves: the user's rules, then the default table."""

import re

from domain.diagnosis import DATA_KINDS
from domain.findings import current
from domain.incidents import alerts_of
from graphs.reasoning.prompts import evidence_tokens
from graphs.reasoning.questions import is_ambiguous, is_opening, is_vague
from graphs.state import ReasoningState
from graphs.summary import weighing_of
from infra.settings import Settings
from infra.settings.models import RouterSettings, RouteRule
from infra.settings.section import matches

_PROVED, _UNPROVED = "the evidence proves the cause", "the evidence does not prove the cause"
_DEFAULT_POLICY = (
    RouteRule(risk=("low",), proved=True, route="none", reason=f"low risk, and {_PROVED}"),
    RouteRule(risk=("low",), route="cheap", escalate=False, reason=f"low risk, and {_UNPROVED}"),
    RouteRule(risk=("medium",), proved=True, route="cheap", reason=f"medium risk, and {_PROVED}"),
    RouteRule(risk=("medium",), route="cheap", reason=f"medium risk, and {_UNPROVED}"),
    RouteRule(proved=True, route="strong", reason=f"high risk, and {_PROVED}"),
    RouteRule(route="strong", reason=f"high risk, and {_UNPROVED}"),
)


def rule_for(state: ReasoningState, router: RouterSettings) -> RouteRule:
    if forced := state.get("forced_route"):
        return RouteRule(route=forced, escalate=False, reason=f"the route was set to {forced}")
    if state.get("part_of") and not state.get("question"):
        return RouteRule(route="none", reason="it is part of an outage that another incident leads")
    if is_vague(state):
        return RouteRule(route="none", reason="the question is too vague to act on")
    if is_ambiguous(state):
        return RouteRule(route="none", reason="the question may mean several things")
    for number, rule in enumerate(router.rules, 1):
        if _applies(rule, state):
            reason = f"router rule {number}" + (f": {rule.reason}" if rule.reason else " applies")
            return rule.model_copy(update={"reason": reason})
    is_answered = state.get("answering") or state.get("looked_into")
    if state.get("question") and not (is_answered or (is_opening(state) and is_proved(state))):
        return RouteRule(route="strong", tools=True, reason="no runbook answers the question")
    return next(rule for rule in _DEFAULT_POLICY if _applies(rule, state))


def is_proved(state: ReasoningState) -> bool:
    return any(finding["conclusive"] for finding in current(state.get("findings", [])))


def needs_tools(state: ReasoningState, settings: Settings) -> bool:
    """True unless there is a proof. At high risk, also of a proof that no change accounts for."""
    if not is_proved(state):
        return True
    causes = weighing_of(state, settings).causes if state["risk"]["level"] == "high" else []
    # A data check has already followed the lineage to its end.
    return any(not one.change and one.claim["kind"] not in (*DATA_KINDS, "other") for one in causes)


def _applies(rule: RouteRule, state: ReasoningState) -> bool:
    findings = current(state.get("findings", []))
    return (
        (not rule.risk or state["risk"]["level"] in rule.risk)
        and rule.proved in (None, is_proved(state))
        and rule.question in (None, bool(state.get("question")))
        and any(
            matches(rule.match, a["labels"], a["severity"]) for a in alerts_of(state["subject"])
        )
        and (not rule.keywords or _mentions(rule.keywords, state))
        and len(findings) >= rule.min_findings
        and (rule.max_findings is None or len(findings) <= rule.max_findings)
        and evidence_tokens(findings) >= rule.min_evidence_tokens
    )


def _mentions(keywords: tuple[str, ...], state: ReasoningState) -> bool:
    subject = state["subject"]
    text = "\n".join([subject["title"], subject["description"], state.get("question") or ""])
    # Only ASCII letters make a boundary: other scripts may not put spaces between words.
    either = "|".join(map(re.escape, keywords))
    return bool(re.search(rf"(?<![a-z0-9])(?:{either})(?![a-z0-9])", text, re.I))
