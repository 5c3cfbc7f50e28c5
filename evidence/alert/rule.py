"""Finds the rule behind an alert, and which of the alert's labels are its series'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from domain.errors import NotFound
from domain.incidents import Subject
from evidence.alert.promql import Node, parse, selectors
from evidence.prometheus.client import RuleDefinition
from evidence.prometheus.links import linked_expression

_NEVER_ON_SERIES = ("alertname", "severity", "alertstate", "alertgroup")


@dataclass(frozen=True)
class Rule:
    text: str
    tree: Node
    alert_labels: Mapping[str, str]
    # Those of them that its series have, unless the server added them.
    labels: Mapping[str, str]
    # The recording rules that it reads, directly or not.
    definitions: Sequence[RuleDefinition]


def rule_of(subject: Subject, definitions: Sequence[RuleDefinition]) -> Rule:
    """Raises NotFound, or BadInput for an expression that cannot be parsed."""
    labels = {name: value for given in _labels(subject) for name, value in given.items()}
    text, name = linked_expression(subject), labels.get("alertname", "")
    named = [one for one in definitions if one["name"] == name and not one["records"]]
    fitting = [one for one in named if _agrees(one, labels) and text in ("", one["query"])]
    if not text:
        text = _only_expression(name, fitting or named)
    added = {*_NEVER_ON_SERIES, *(label for one in fitting[:1] for label in one["labels"])}
    own = {label: value for label, value in labels.items() if label not in added}
    tree = parse(text)
    recordings = _read_by({selector.name for selector in selectors(tree)}, definitions)
    return Rule(text, tree, labels, own, recordings)


def bearing_on(subject: Subject, definitions: Sequence[RuleDefinition]) -> list[RuleDefinition]:
    """The few of a server's rules that `rule_of` needs for this alert."""
    names = {labels.get("alertname") for labels in _labels(subject)}
    named = [one for one in definitions if one["name"] in names and not one["records"]]
    return [*named, *rule_of(subject, definitions).definitions]


def _labels(subject: Subject) -> list[dict[str, str]]:
    return [subject["labels"], *(alert["labels"] for alert in subject["alerts"][:1])]


def _agrees(definition: RuleDefinition, labels: Mapping[str, str]) -> bool:
    return all("{{" in value or labels.get(k) == value for k, value in definition["labels"].items())


def _only_expression(name: str, definitions: Sequence[RuleDefinition]) -> str:
    expressions = {definition["query"] for definition in definitions}
    if len(expressions) == 1:
        return expressions.pop()
    found = "several rules that fit" if expressions else "no rule"
    raise NotFound(f"its link does not hold it, and Prometheus has {found} named {name[:100]}")


def _read_by(names: set[str], definitions: Sequence[RuleDefinition]) -> list[RuleDefinition]:
    recordings = [one for one in definitions if one["records"]]
    waiting = {one["name"] for one in recordings}
    read: list[RuleDefinition] = []
    while names := names & waiting:
        waiting -= names
        new = [one for one in recordings if one["name"] in names]
        read += new
        queries = " ".join(one["query"] for one in new)
        names = {name for name in waiting if name in queries}
    return read
