"""What the ranking takes from the alert's expression: its signal, and its histograms."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from domain.incidents import Subject
from domain.query_templates import STRING
from evidence.metrics.queries import HISTOGRAMS, mean, percentile
from evidence.prometheus.links import linked_expression
from evidence.prometheus.signals import signal_of
from infra.settings.services import QuerySettings, Signal

_LONGEST_EXPRESSION = 8000
_THRESHOLD = re.compile(r"(?P<operator>[<>])=?\s*[-+\d(][-+*/\d.e()\s]*$")
_LOOSER_OPERATORS = re.compile(r"\b(and|or|unless)\b|[<>]|[=!]=", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    expression: str
    # The expression without its final threshold, which has values before the alert too.
    measured: str | None
    signal: Signal

    @classmethod
    def of(cls, subject: Subject) -> "Rule | None":
        """Only the expression is taken from the alert's URL. Its host is never contacted."""
        expression = linked_expression(subject)
        if not 0 < len(expression) <= _LONGEST_EXPRESSION:
            return None
        signal = signal_of(subject["labels"].get("alertname", ""))
        threshold = _THRESHOLD.search(expression)
        measured = expression[: threshold.start()].strip() if threshold else ""
        if not threshold or _LOOSER_OPERATORS.search(_outermost(measured)):
            return cls(expression, None, signal)
        if (threshold["operator"] == "<") != (signal == "availability"):
            signal = "other"  # The name and the operator disagree on which way hurts.
        return cls(expression, measured, signal)

    def queries(self, timed: Collection[str]) -> dict[str, QuerySettings]:
        """If the rule reads a histogram that is not `timed` yet, other services may have it too."""
        pattern = r"\b([A-Za-z_]\w*_(?:milli)?seconds)_(?:bucket|sum)\b"
        queries = {}
        for name in sorted({*re.findall(pattern, self.expression)} - {*HISTOGRAMS, *timed})[:2]:
            unit = "ms" if name.endswith("milliseconds") else "s"
            queries[f"{name} p99"] = percentile([name], unit)
            queries[f"{name} mean"] = mean([name], unit)
        return queries


def _outermost(expression: str) -> str:
    """What is outside all strings and brackets; "or" if they do not pair up."""
    text, removed = re.sub(STRING, "", expression), 1
    while removed:
        text, removed = re.subn(r"\([^()]*\)|\{[^{}]*\}", " ", text)
    return "or" if "(" in text else text
