"""PromQL as a tool for the investigator."""

from functools import partial
from typing import Any

import numpy as np

from domain.masking import Masker
from domain.wording import amount, clipped, clock
from evidence.prometheus.client import Answers, Grid, Prometheus
from evidence.scope import AlertScope
from evidence.tools import Tool, text_parameters

_MOST_SERIES = 8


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
        return "No series match. Check the names of the metric and its labels."
    is_since = grid.times >= min(scope.at, grid.end)
    rows = []
    for series in found:
        known = ~np.isnan(series.values)
        sides = series.values[known & ~is_since], series.values[known & is_since]
        before, since = (float(np.median(side)) if len(side) else None for side in sides)
        moved = abs((since or 0) - (before or 0)) / (abs(since or 0) + abs(before or 0) or 1)
        labels = " ".join(f"{name}={value}" for name, value in series.labels.items())
        levels = " → ".join("none" if level is None else amount(level) for level in (before, since))
        peak = amount(float(series.values[known].max()))
        shown = clipped(mask(labels.replace("__name__=", "")), 160)
        rows.append((-moved, f"{shown or 'value'}: {levels}, max {peak}"))
    heading = f"{len(rows)} series; median before → since {clock(scope.at)}; most changed first"
    return "\n".join([heading, *(row for _, row in sorted(rows)[:_MOST_SERIES])])
