"""Finds the process or container that took a host's CPU, memory or disk."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import numpy as np

from domain.diagnosis import FaultKind
from domain.labels import workload_of
from domain.query_templates import fill
from domain.wording import amount, clipped
from evidence.discovery.components import on_host_of
from evidence.knowledge import Knowledge
from evidence.knowledge.metric_format import Usage
from evidence.prometheus.client import Grid, Series
from evidence.prometheus.series import Floats

_MOST_USERS = 200
# Of the host's rise or, where nothing rose, of all that is in use.
_LEAST_SHARE = 0.5
# What rose by less than this part of itself was always so large.
_LEAST_RISE = 0.25
_RESOURCES = {"cpu": "CPU", "memory": "memory"}


@dataclass(frozen=True)
class User:
    name: str
    # A whole sentence.
    statement: str
    # It accounts for a rise, and is not merely the largest.
    has_grown: bool
    step: str


async def heaviest_user(
    ask: Callable[[str], Awaitable[list[Series]]],
    grid: Grid,
    knowledge: Knowledge,
    kind: FaultKind,
    labels: Mapping[str, str],
    onset: float | None,
) -> User | str:
    """On the host of the labels' `instance`, or else why none is named. `ask` may raise."""
    rows = [row for software in knowledge.software for row in software.usage if row.kind == kind]
    scope = on_host_of(labels)

    async def read(row: Usage) -> list[Series]:
        query = fill(row.query, labels, scope=scope, window=f"{grid.window}s")
        return await ask(f"topk({_MOST_USERS}, {query})") if query else []

    answers = [*zip(rows, await asyncio.gather(*map(read, rows)), strict=True)]
    whole = next((found[0].values for row, found in answers if found and not row.who), None)
    by_process = [(row, found) for row, found in answers if found and row.who]
    if whole is None or not by_process:
        return "Prometheus has no figures by process for this host; add process-exporter there"
    users = (_heaviest(row, found, whole, grid, onset) for row, found in by_process)
    return next(filter(None, users), "no one process that Prometheus sees accounts for it")


def _heaviest(
    row: Usage, found: list[Series], whole: Floats, grid: Grid, onset: float | None
) -> User | None:
    seen = np.flatnonzero(~np.isnan(whole) & ~np.isnan([one.values for one in found]).all(axis=0))
    if len(seen) < 2:
        return None
    # A rate shows a change only as its window fills.
    calm = seen[grid.times[seen] < (onset or 0) - grid.window]
    calm = calm if len(calm) else seen[:1]
    later = seen[seen > calm[-1]]
    if not len(later):
        return None
    peak = later[whole[later] >= whole[later].max() - 0.05 * np.ptp(whole[seen])][-1]

    def levels(values: Floats, is_cumulative: bool) -> tuple[float, float]:
        """What it would be had it gone on as before, and what it is. A new process had none."""
        values = np.nan_to_num(values)
        if not is_cumulative:
            return float(np.median(values[calm])), float(values[peak])
        pace = np.median(np.diff(values[calm])) if len(calm) > 1 else 0
        return float(values[calm[-1]] + pace * (peak - calm[-1])), float(values[peak])

    all_before, all_now = levels(whole, False)
    users = {
        clipped(one.labels[row.who], 120): levels(one.values, row.kind == "disk_full")
        for one in found
        if row.who and one.labels.get(row.who)
    }
    if not users:
        return None
    rise = all_now - all_before
    name = max(sorted(users), key=lambda one: users[one][1] - users[one][0])
    before, now = users[name]
    if row.kind == "disk_full":
        # Writes are not counted by file system, so of two large writers either may be the one.
        writers = [one for one, (then, since) in users.items() if since - then >= rise / 2 > 0]
        statement = f"{name} wrote {amount(now - before, row.unit)} more than usual meanwhile"
        statement += f", and the disk lost {amount(rise, row.unit)}."
        step = f"Find what {name} is writing (ls -l /proc/PID/fd), and stop or rotate it."
        return User(name, statement, True, step) if writers == [name] else None
    has_grown = now - before >= max(_LEAST_SHARE * rise, _LEAST_RISE * now) and rise > 0
    if not has_grown:
        name = max(sorted(users), key=lambda one: users[one][1])
        before, now = users[name]
        if now < _LEAST_SHARE * all_now or not now:
            return None
    statement = f"The {row.noun} {name} uses {amount(now, row.unit)} of {_RESOURCES[row.kind]}"
    if has_grown:
        statement += f", up from {amount(before, row.unit) if before else 'none'}"
    statement += f"; all on the host use {amount(max(all_now, now), row.unit)}."
    step = f"See what {name} is doing, and stop or limit it."
    return User(workload_of(name) if row.who == "pod" else name, statement, has_grown, step)
