"""The alert's own expression: when it turned, and what it measures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qs

import numpy as np

from domain.findings import Finding
from domain.incidents import Subject
from domain.query_templates import STRING
from domain.wording import amount, clipped, clock
from evidence.findings import finding
from evidence.metrics.prometheus import Grid, Series
from evidence.metrics.queries import HISTOGRAMS, mean, percentile
from evidence.metrics.series import drawable
from evidence.metrics.signals import signal_of
from infra.settings.services import QuerySettings, Signal

_LONGEST_EXPRESSION = 8000
# A rule may flicker for this many steps and still be in the same episode.
_LONGEST_GAP = 2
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
        url = subject["alerts"][0].get("url", "") if subject["alerts"] else ""
        expression = parse_qs(url.partition("?")[2]).get("g0.expr", [""])[0].strip()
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

    def queries(self) -> dict[str, QuerySettings]:
        """If the rule reads a histogram of its own, the other services may have it too."""
        pattern = r"\b([A-Za-z_]\w*_(?:milli)?seconds)_(?:bucket|sum)\b"
        queries = {}
        for name in sorted({*re.findall(pattern, self.expression)} - {*HISTOGRAMS})[:2]:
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


def own_series(found: list[Series], labels: Mapping[str, str]) -> Series | None:
    """Of the series that the alert's labels do not contradict, the one they confirm most."""
    fitting = [
        series
        for series in found
        if all(labels.get(name, value) == value for name, value in series.labels.items())
    ]
    return max(fitting, key=lambda series: len(series.labels.keys() & labels.keys()), default=None)


def turned_at(firing: Series, grid: Grid, alerted_at: float) -> float | None:
    """The start of the episode nearest to the alert. The grid's start means "or earlier"."""
    true = np.flatnonzero(~np.isnan(firing.values))
    nearest = int(np.abs(grid.times[true] - alerted_at).argmin())
    if abs(grid.times[true[nearest]] - alerted_at) > 600 + grid.step:
        return None
    breaks = np.flatnonzero(np.diff(true[: nearest + 1]) > _LONGEST_GAP + 1)
    return float(grid.times[true[breaks[-1] + 1 if len(breaks) else 0]])


def rule_finding(rule: Rule, shown: Series, grid: Grid, turned: float | None) -> Finding:
    times, values = grid.times, shown.values
    if turned is None:
        summary = "The alert's expression was not true near the alert's time on this Prometheus."
    elif turned <= grid.start:
        summary = f"The alert's expression has been true since before {clock(turned)}."
    else:
        summary = f"The alert's expression turned true at {clock(turned)}"
        before, after = (
            values[side & ~np.isnan(values)] for side in (times < turned, times >= turned)
        )
        if rule.measured and len(before) and len(after):
            summary += f": {amount(np.median(before))} before, {amount(np.median(after))} since"
        summary += "."
    data = {
        "expression": clipped(rule.expression, 1000),
        "series": drawable(times, values),
        "onset": turned,
        "unit": "",
    }
    return finding("metrics", "alert-rule", "context", summary, data)
