"""Evaluates a rule's conditions, and measures the one that fired the alert."""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from evidence.alert.conditions import Condition, conditions, kind_of, plain, quotient
from evidence.alert.promql import Node, calls, constant, selectors
from evidence.alert.rewriting import expanded, narrowed, scoped, zero_filled
from evidence.alert.rule import Rule
from evidence.alert.server import Server
from evidence.prometheus.client import Grid, Series
from evidence.prometheus.episodes import departure, fits, own_series, turned_at
from evidence.scope import AlertScope

_MOST_STEPS = 360
_MOST_CONDITIONS = 6


@dataclass(frozen=True)
class Episode:
    """The rule's conditions around the alert, on one server."""

    server: Server
    rule: Rule
    grid: Grid
    interval: int
    # The moment of the present figures: now, unless the server has nothing so recent.
    present: float
    # Those that hold in this episode, with recording rules expanded. The deciding one is first.
    conditions: list[Condition]
    # The labels of the deciding condition's series.
    labels: Mapping[str, str]
    # When the rule turned true, and the last time that it was, if it no longer is.
    turned: float | None
    ended: float | None
    # It was true already in the first data, so `turned` is no onset.
    was_true_from_start: bool

    @property
    def condition(self) -> Condition:
        return self.conditions[0]

    @property
    def since(self) -> float | None:
        return None if self.was_true_from_start else self.turned

    async def series(self, node: Node) -> Series | None:
        found = await self.server.range(_fresh(node, self.grid.window), self.grid)
        return own_series(found, self.labels)

    async def value(self, node: Node, at: float, window: float) -> float | None:
        if (known := constant(node)) is not None:
            return known
        samples = await self.server.instant(_fresh(node, window), at)
        own = [sample for sample in samples if fits(sample["labels"], self.labels)]
        return own[0]["value"] if own else None

    def window_since(self, onset: float | None) -> int:
        """A window that holds enough samples for a rate, and as little as may be from before."""
        age = self.present - onset if onset else math.inf
        return math.ceil(min(max(age, 2.5 * self.interval), max(self.grid.window, 60)))


@dataclass(frozen=True)
class Movement:
    """How one operand went."""

    series: Series
    now: float
    # Both None if it has not left an earlier level.
    before: float | None
    onset: float | None


def _fresh(node: Node, window: float) -> str:
    return str(zero_filled(narrowed(node, window)))


async def episode_of(server: Server, rule: Rule, scope: AlertScope) -> Episode:
    """Raises SourceUnavailable."""
    interval = await server.interval(scope.end)
    tree = scoped(rule.tree, rule.labels)
    grid = _grid(scope.start, scope.end, interval)
    firing = own_series(await server.range(str(tree), grid), rule.labels)
    if firing is None and tree != rule.tree:
        # The rule may have overwritten a label of its series.
        found = await server.range(str(rule.tree), grid)
        if firing := own_series(found, rule.labels) or (found[0] if len(found) == 1 else None):
            rule = replace(rule, labels={k: v for k, v in firing.labels.items() if k != "__name__"})
            tree = scoped(rule.tree, rule.labels)
    turned = turned_at(firing, grid, scope.at) if firing else None
    first = grid.start
    if turned is not None and turned <= grid.start and calls(tree, "absent", "absent_over_time"):
        # Everything is absent from before the server's first sample.
        first = _first_time(await server.range("count(up)", grid), grid) or grid.start
        turned = first
    held = await _holding(server, tree, rule, grid, turned or scope.at)
    labels = {**held[0][1], **rule.labels}
    labels.pop("__name__", None)
    episode = Episode(
        server, rule, grid, interval, math.floor(scope.now), [], labels, turned, None, False
    )
    opened = [await _opened(episode, condition) for condition, _ in held]
    episode = replace(episode, conditions=opened)

    measured = await episode.series(episode.condition.measure)
    if measured and await episode.value(opened[0].measure, episode.present, grid.window) is None:
        last = float(grid.times[~np.isnan(measured.values)][-1])
        is_absence = episode.condition.operator == "absent"
        episode = episode if is_absence else replace(episode, present=min(last, episode.present))
    if firing is None or turned is None:
        return episode
    first = max(first, _first_time([measured] if measured else [], grid) or first)
    still = await server.instant(str(tree), episode.present)
    is_true = any(fits(sample["labels"], firing.labels) for sample in still)
    ended = None if is_true else float(grid.times[~np.isnan(firing.values)][-1])
    return replace(episode, ended=ended, was_true_from_start=turned <= first + grid.step)


def _grid(start: float, end: float, interval: int) -> Grid:
    step = max(interval, math.ceil((end - start) / _MOST_STEPS))
    window = max(4 * interval, step + interval)
    return Grid(math.floor(end), step, math.ceil((end - start) / step), window)


def _first_time(found: list[Series], grid: Grid) -> int | None:
    return min((int(grid.times[~np.isnan(one.values)][0]) for one in found), default=None)


async def _holding(
    server: Server, tree: Node, rule: Rule, grid: Grid, at: float
) -> list[tuple[Condition, Mapping[str, str]]]:
    """The conditions that were true at the alert, with their series' labels, best first.

    The others are there to keep a rule quiet, as in `and readonly == 0` or `and traffic > 1`.
    """
    every = list(islice(conditions(tree), _MOST_CONDITIONS))
    answers = await asyncio.gather(*(server.range(str(one.test), grid) for one in every))
    ranked = []
    for condition, found in zip(every, answers, strict=True):
        series = own_series(found, rule.labels)
        if series and (turned := turned_at(series, grid, at)) is not None:
            whole = expanded(condition.measure, rule.definitions, rule.labels)
            is_guard = kind_of(whole) == "read_only" and condition.operator == "=="
            is_guard &= bool(condition.limit and constant(condition.limit) == 0)
            says = (
                not is_guard,
                kind_of(whole) is not None,
                turned > grid.start,
                bool(quotient(whole)),
            )
            ranked.append((says, condition, series.labels))
    ranked.sort(key=lambda entry: entry[0], reverse=True)
    return [(condition, labels) for _, condition, labels in ranked] or [(every[0], {})]


async def _opened(episode: Episode, condition: Condition) -> Condition:
    """With its recording rules expanded, if this server has the series that they read."""
    measure = expanded(condition.measure, episode.rule.definitions, episode.labels)
    if measure == condition.measure or await episode.series(measure) is None:
        return condition
    return plain(replace(condition, measure=measure))


async def movement_of(episode: Episode, node: Node) -> Movement | None:
    if not selectors(node) or (series := await episode.series(node)) is None:
        return None
    left = departure(episode.grid.times, series.values, episode.since) if episode.since else None
    before, onset = left or (None, None)
    now = await episode.value(node, episode.present, episode.window_since(onset))
    last = float(series.values[~np.isnan(series.values)][-1])
    return Movement(series, last if now is None else now, before, onset)
