"""Finds the few label values that carry a measure's change.

A value carries the change if, without its series, the measure would hardly have moved. That one
test suits sums, ratios and quantiles alike, and is not fooled by a rare value with a wild figure.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations

from evidence.alert.conditions import OUTCOME_LABEL
from evidence.alert.measuring import Episode, Movement
from evidence.alert.promql import Aggregate, Binary, Node, selectors, walk
from evidence.alert.rewriting import excluding, labelled, narrowed, regrouped, zero_filled
from evidence.prometheus.episodes import fits

_LEAST_SHARE = 0.8
_MOST_VALUES = 3
_MOST_LABELS_TRIED = 6
_MOST_LABELS_TOLD = 3
_MOST_SERIES = 1000
# Of labels that split the series alike, the earlier says more. Unknown ones come after these.
_TELLING = (
    r"service|app|job|upstream|backend|peer|destination.*",
    r"handler|(http_)?route|path|uri|endpoint|grpc_method|operation|mountpoint|queue|topic",
    r".*version|revision|release|image",
    r".*zone|region|node",
    r"pod",
    r"instance",
)
_TAG = "tocsin_without"


@dataclass(frozen=True)
class Carrier:
    label: str
    values: list[str]
    # The part of the change that goes without them, from 0 to 1.
    share: float
    # The measure for each of the label's most moved values: the value, before, now.
    rows: list[tuple[str, float | None, float]]


@dataclass(frozen=True)
class _Comparison:
    episode: Episode
    measure: Node
    then: float
    window: int
    change: float

    async def at_both(self, node: Node, label: str) -> list[dict[str, float]]:
        """The node's values before and now, by the label."""
        server, own = self.episode.server, self.episode.labels
        moments = (self.then, max(self.window, 300)), (self.episode.present, self.window)
        answers = await asyncio.gather(
            *(server.instant(str(zero_filled(narrowed(node, w))), at) for at, w in moments)
        )
        return [
            {
                sample["labels"][label]: sample["value"]
                for sample in samples
                if label in sample["labels"] and fits(sample["labels"], own)
            }
            for samples in answers
        ]


async def carriers(episode: Episode, movement: Movement) -> list[Carrier]:
    """Most telling first. Raises SourceUnavailable."""
    measure = episode.condition.measure
    is_summed = any(isinstance(part, Aggregate) for part in walk(measure))
    if not is_summed or movement.before is None or movement.onset is None:
        return []
    if not (change := movement.now - movement.before):
        return []
    then = movement.onset - episode.grid.step - episode.grid.window
    comparison = _Comparison(episode, measure, then, episode.window_since(movement.onset), change)
    series = await _series_behind(episode, measure)
    values = defaultdict(set)
    for labels in series:
        for name, value in labels.items():
            values[name].add(value)
    varied = [name for name in values if len(values[name]) > 1 and name not in ("le", "__name__")]
    varied.sort(key=lambda name: (_rank(name), len(values[name]), name))
    found = await asyncio.gather(*(_carrier(comparison, n) for n in varied[:_MOST_LABELS_TRIED]))
    return _distinct([one for one in found if one], series)[:_MOST_LABELS_TOLD]


def _rank(label: str) -> int:
    places = (place for place, names in enumerate(_TELLING) if re.fullmatch(names, label))
    return next(places, len(_TELLING) + bool(OUTCOME_LABEL.fullmatch(label)))


async def _series_behind(episode: Episode, measure: Node) -> list[dict[str, str]]:
    read = dict.fromkeys(str(replace(one, window=None)) for one in selectors(measure)[:2])
    query = f"topk({_MOST_SERIES}, group without (le) ({' or '.join(read)}))"
    return [sample["labels"] for sample in await episode.server.instant(query, episode.present)]


async def _carrier(comparison: _Comparison, label: str) -> Carrier | None:
    before, now = await comparison.at_both(regrouped(comparison.measure, label), label)
    direction = 1 if comparison.change > 0 else -1

    def moved(value: str) -> tuple[float, float]:
        level = now.get(value, 0)
        return direction * (level - before.get(value, 0)), direction * level

    known = sorted(before.keys() | now.keys(), key=moved, reverse=True)
    shortlist = known[: min(_MOST_VALUES, len(known) - 1)]
    sets = [c for size in range(len(shortlist)) for c in combinations(shortlist, size + 1)]
    if not sets:
        return None
    without = [
        labelled(excluding(comparison.measure, label, values), _TAG, str(number))
        for number, values in enumerate(sets)
    ]
    joined = reduce(lambda one, other: Binary("or", one, other), without)
    rest_before, rest_now = await comparison.at_both(joined, _TAG)
    shares = {
        sets[int(tag)]: 1 - (rest_now[tag] - rest_before[tag]) / comparison.change
        for tag in rest_now.keys() & rest_before.keys()
    }
    enough = [values for values in sets if shares.get(values, 0) >= _LEAST_SHARE]
    if not enough:
        return None
    best = min(enough, key=lambda values: (len(values), -shares[values]))
    # Most of the values carry most of any change.
    if len(best) > 1 and len(best) > len(known) / 2:
        return None
    rows = [(value, before.get(value), now[value]) for value in known if value in now]
    return Carrier(label, list(best), min(shares[best], 1), rows[:6])


def _distinct(found: Sequence[Carrier], series: Sequence[dict[str, str]]) -> list[Carrier]:
    """Without those that add nothing, as method POST adds nothing to handler /pay."""
    kept: list[tuple[Carrier, set[int]]] = []
    for carrier in found:
        own = {n for n, labels in enumerate(series) if labels.get(carrier.label) in carrier.values}
        if not any(earlier <= own for _, earlier in kept):
            kept.append((carrier, own))
    return [carrier for carrier, _ in kept]
