"""The investigator's tools for metrics: PromQL, or a bundle's table."""

import asyncio
import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from domain.errors import BadInput
from domain.masking import Masker
from domain.names import spelt_as
from domain.wording import amount, clipped, clock, listed, span
from evidence.prometheus.client import Answers, Grid, Prometheus
from evidence.prometheus.series import Floats, Table
from evidence.prometheus.signals import signal_of, unit_of
from evidence.scope import AlertScope
from evidence.tools import CLEAN, Tool, text_parameters

_MOST_SERIES = 12
_STEPS_BEFORE, _STEPS_SINCE = 2, 6
# Any series strays by this part of its level, however steady it has been.
_STEADY = 0.05
_NEARLY_FULL = 90
_PERCENTILE = re.compile(r"(?:(?<=[a-z])P|(?<=[ _.])[pP])(?:50|75|9\d+)(?!\d)|quantile=\S+")


def query_tool(server: Prometheus, scope: AlertScope, mask: Masker) -> Tool:
    description = "Run PromQL; compares before and since the alert."
    run = partial(_query, server, scope, mask)
    return Tool("query_metrics", description, text_parameters("promql"), run)


async def _query(
    server: Prometheus, scope: AlertScope, mask: Masker, arguments: dict[str, Any]
) -> str:
    async def ask(grid: Grid, deadline: float) -> Answers:
        return {"": await server.range(arguments["promql"], grid, deadline)}

    grid, answers = await server.survey(scope.start, scope.end, ask)
    found = answers[""]
    if not found:
        return f"{CLEAN}no series match. Check the names of the metric and its labels."
    names = (" ".join(f"{name}={value}" for name, value in one.labels.items()) for one in found)
    shown = (mask(name).replace("__name__=", "") or "value" for name in names)
    return _compared(zip(shown, (one.values for one in found), strict=True), grid.times, scope)


def table_tool(read: Callable[[], Table], scope: AlertScope) -> Tool:
    def look(arguments: dict[str, Any]) -> str:
        table, service = read(), arguments["service"].strip()
        services = sorted({metric.service for metric in table.metrics})
        if service != "*" and not (service := spelt_as(service, services)):
            raise BadInput(f"there are metrics only of: {listed(services, 30)}")
        wanted = arguments.get("contains", "").lower()
        found = [
            (f"{metric.service} {metric.name}", values)
            for metric, values in zip(table.metrics, table.values, strict=True)
            if service in ("*", metric.service) and wanted in metric.name.lower()
        ]
        return _compared(found, table.times, scope)

    description = "A service's metrics (* for all), before and since the alert."
    parameters = text_parameters("service", "contains")
    return Tool(
        "read_metrics", description, parameters, lambda given: asyncio.to_thread(look, given)
    )


def _compared(series: Iterable[tuple[str, Floats]], times: Floats, scope: AlertScope) -> str:
    first = int(np.searchsorted(times, min(scope.at, times[-1])))
    width = math.ceil((len(times) - first) / _STEPS_SINCE)
    # An alert is late, so the course begins before it.
    starts = [at for at in range(first - _STEPS_BEFORE * width, len(times), width) if at >= 0]
    rows = []
    for name, values in series:
        before, since = (side[np.isfinite(side)] for side in (values[:first], values[first:]))
        if not (len(before) or len(since)):
            continue
        usual = float(np.median(before)) if len(before) else 0.0
        steps = ("→ " * (at == first) + _furthest(values[at : at + width], usual) for at in starts)
        row = f"{clipped(name, 160)}: {_usually(before, usual)}; {' '.join(steps)}"
        # A resource at its limit has little room left to move.
        rank = not _is_at_limit(name, since), -_moved(before, since, usual)
        rows.append((*rank, row, _PERCENTILE.sub("", name)))
    # Of one measure's percentiles, that which moved most stands for all.
    shown: dict[str, str] = {}
    for *_, row, measure in sorted(rows):
        shown.setdefault(measure, row)
    lines = list(shown.values())[:_MOST_SERIES]
    step = f" each {span(times[starts[1]] - times[starts[0]])}" if starts[1:] else ""
    heading = (
        f"{len(lines)} of {len(rows)} series, most changed first and one percentile of each: "
        f"median (range) before {clock(scope.at)}; "
        f"the most unusual value{step}, with → at that time"
    )
    return "\n".join([heading, *lines])


def _usually(before: Floats, usual: float) -> str:
    if not len(before):
        return "new"
    low, high = amount(before.min()), amount(before.max())
    return f"usually {amount(usual)}" + f" ({low} to {high})" * (low != high)


def _furthest(values: Floats, usual: float) -> str:
    """An average would hide a short outage."""
    known = values[np.isfinite(values)]
    return amount(known[np.abs(known - usual).argmax()]) if len(known) else "none"


def _moved(before: Floats, since: Floats, usual: float) -> float:
    """From 0 to 1: how far it strays from its usual level, against how far it always did."""
    if not (len(before) and len(since)):
        return float(bool(usual or since.any()))
    always, now = (float(np.abs(side - usual).mean()) for side in (before, since))
    return now / (now + always + _STEADY * abs(usual) or 1)


def _is_at_limit(name: str, values: Floats) -> bool:
    is_full = unit_of(name) == "%" and values.max(initial=0) >= _NEARLY_FULL
    return bool(is_full) and signal_of(name) == "saturation"
