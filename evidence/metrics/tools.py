"""The investigator's tools for metrics: PromQL, or a bundle's table."""

import asyncio
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from domain.errors import BadInput
from domain.masking import Masker
from domain.names import spelt_as
from domain.wording import amount, clipped, clock, listed
from evidence.prometheus.client import Answers, Grid, Prometheus
from evidence.prometheus.series import Floats, Table
from evidence.prometheus.signals import signal_of, unit_of
from evidence.scope import AlertScope
from evidence.tools import CLEAN, Tool, text_parameters

_MOST_SERIES = 8
_NEARLY_FULL = 90
_PERCENTILE = re.compile(r"(?:(?<=[a-z])P|(?<=[ _.])[pP])(?:50|75|9\d+)(?![\da-z])|quantile=\S+")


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
    is_since = times >= min(scope.at, times[-1])
    rows = []
    for name, values in series:
        if not (known := np.isfinite(values)).any():
            continue
        sides = values[known & ~is_since], values[known & is_since]
        before, since = (float(np.median(side)) if len(side) else None for side in sides)
        moved = abs((since or 0) - (before or 0)) / (abs(since or 0) + abs(before or 0) or 1)
        levels = " → ".join("none" if level is None else amount(level) for level in (before, since))
        top = int(np.where(known, values, -np.inf).argmax())
        row = f"{clipped(name, 160)}: {levels}, max {amount(values[top])} at {clock(times[top])}"
        # A resource at its limit has little room left to move.
        rows.append((not _is_at_limit(name, sides[1]), -moved, row, _PERCENTILE.sub("", name)))
    # Of one measure's percentiles, that which moved most stands for all.
    shown: dict[str, str] = {}
    for *_, row, measure in sorted(rows):
        shown.setdefault(measure, row)
    heading = f"{len(rows)} series; median before → since {clock(scope.at)}; most changed first"
    return "\n".join([heading, *list(shown.values())[:_MOST_SERIES]])


def _is_at_limit(name: str, values: Floats) -> bool:
    is_full = unit_of(name) == "%" and values.max(initial=0) >= _NEARLY_FULL
    return bool(is_full) and signal_of(name) == "saturation"
