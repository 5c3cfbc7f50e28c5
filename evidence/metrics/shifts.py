"""Finds the series that left their usual level around an alert, and when they did."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from domain.errors import BadInput
from evidence.onsets import onsets
from evidence.prometheus.series import Floats, Metric, Table
from evidence.scope import HORIZON

_FEWEST_JUDGED = 3
_FEWEST_BEFORE = 2
_MOST_BEFORE = 720
# A series that is steadier than this share of its level is treated as if it were not.
_LEAST_NOISE = 0.05
_LEAST_AVAILABILITY_NOISE = 0.001
# By unit. A percentile jumps by milliseconds, and an idle service's CPU doubles, for no reason.
_LEAST_NOISE_IN = {"s": 0.002, "ms": 2.0, "ratio": 0.002, "%": 0.2, "cores": 0.02}
# Whether it is a share or a rate, this little of an error is none.
_LEAST_ERROR_NOISE = 0.002
# Beside the largest move of the same metric in any service, this share is noise.
_PEER_NOISE = 0.01
# In deviations. The smallest moves accuse nobody alone, but corroborate others.
NOTICED = 2
_UNUSUAL = 3
# An earlier move of this share of the present one is a precedent for it.
_ALIKE = 0.7
_MAD_TO_SIGMA = 1.4826
_P90_IN_SIGMAS = 1.28
# Silence has no size. It counts as a clear move, short of a dramatic one.
_SILENCE_DEVIATIONS = 8


@dataclass(frozen=True, eq=False)
class Shift:
    metric: Metric
    row: int
    before: float
    # NaN when the service stopped reporting.
    after: float
    onset: float
    # The size of the move, in units of the series' own noise.
    deviations: float
    # The share of the judged samples that are away from the usual level.
    persistence: float
    # How often the series did the same before, as one with a batch job does.
    precedents: float = 0

    @property
    def is_silence(self) -> bool:
        return math.isnan(self.after)

    @property
    def size(self) -> float:
        return abs(self.after - self.before)

    @property
    def factor(self) -> float:
        return self.size / abs(self.before) if self.before else math.inf


@dataclass(frozen=True)
class SeriesComparison:
    shifts: list[Shift]
    # The series that had samples both before and after.
    judged: list[Metric]
    step: float
    # For each service that has one, the usual level of its lowest latency.
    paces: dict[str, float]


def compare(table: Table, at: float) -> SeriesComparison:
    """Compare each series around `at` with its own past. Raises BadInput if there is none."""
    step = float(np.median(np.diff(table.times))) if len(table.times) > 1 else 0.0
    first, start, end = _windows(table.times, at, step)
    values = table.values[:, first:end]
    values = np.where(np.isfinite(values), values, np.nan)
    table, start = Table(table.metrics, table.times[first:end], values), start - first
    known = ~np.isnan(values)
    judged = (known[:, :start].sum(axis=1) >= _FEWEST_BEFORE) & known[:, start:].any(axis=1)
    is_fresh = bool((table.times >= at).sum() < 2)
    with np.errstate(over="ignore", invalid="ignore"):
        shifts = [*_moves(table, start, judged, is_fresh), *_silences(table, start)]
    metrics = [table.metrics[row] for row in np.flatnonzero(judged)]
    return SeriesComparison(shifts, metrics, step, _paces(metrics, values[judged, :start]))


def _paces(metrics: list[Metric], past: Floats) -> dict[str, float]:
    rows = [row for row, metric in enumerate(metrics) if metric.signal == "latency"]
    levels = zip(_median(past[rows]).tolist(), (metrics[row].service for row in rows), strict=True)
    return {service: level for level, service in sorted(levels, reverse=True)}


def _windows(times: Floats, at: float, step: float) -> tuple[int, int, int]:
    """The columns where the past begins, and where the judged window begins and ends."""
    reach = max(HORIZON, _FEWEST_JUDGED * step)
    end = int(np.searchsorted(times, at + reach, side="right"))
    if end and times[end - 1] < at - reach:
        raise BadInput("there are no samples near the time of the alert")
    start = min(int(np.searchsorted(times, at)), end - _FEWEST_JUDGED)
    if start < _FEWEST_BEFORE:
        raise BadInput("there are too few samples before the alert to tell what is usual")
    return max(0, start - max(_MOST_BEFORE, 6 * (end - start))), start, end


def _moves(table: Table, start: int, judged: NDArray[np.bool_], is_fresh: bool) -> list[Shift]:
    # The fault may be older than its alert, so the first guess at "usual" leans on the oldest.
    usual = _median(table.values[:, : max(_FEWEST_BEFORE, start * 2 // 3)])
    usual = np.where(np.isnan(usual), _median(table.values[:, :start]), usual)
    sign = _harmful_direction(table.metrics, _median(table.values[:, start:]) - usual)
    harm = table.values * sign[:, None]
    after = _held_level(harm[:, start:])
    if is_fresh:
        # A rule with no `for` fires on the first bad sample, which has had no time to hold.
        after = np.fmax(after, harm[:, -1])
    began = _onsets(harm, (usual * sign + after) / 2, after, start)

    is_past = np.arange(start) < np.maximum(began, start // 4 + 1)[:, None]
    before, noise = _level_and_noise(np.where(is_past, harm[:, :start], np.nan), table.metrics)
    move = np.where(judged, np.nan_to_num(after - before), 0)
    noise = np.fmax(noise, _PEER_NOISE * _largest_among_peers(table.metrics, move, noise))
    deviations = np.divide(move, noise, out=np.zeros_like(move), where=noise > 0)
    away = harm[:, start:] >= (before + np.minimum(move / 2, _UNUSUAL * noise))[:, None]
    persistence = away.sum(axis=1) / np.maximum(1, _count(harm[:, start:]))
    noticed = np.flatnonzero(deviations >= NOTICED)
    alike = harm[noticed] >= (before + _ALIKE * move)[noticed, None]
    precedents = _precedents(alike[:, :start] & is_past[noticed], alike[:, start:])
    return [
        Shift(
            table.metrics[row],
            int(row),
            before=float(before[row] * sign[row]) + 0.0,
            after=float(after[row] * sign[row]) + 0.0,
            onset=float(table.times[began[row]]),
            deviations=float(deviations[row]),
            persistence=float(persistence[row]),
            precedents=float(times),
        )
        for row, times in zip(noticed, precedents, strict=True)
    ]


def _precedents(earlier: NDArray[np.bool_], now: NDArray[np.bool_]) -> Floats:
    """How many separate earlier spells at this level add up to one as long as the present one."""
    spells = (earlier[:, 1:] & ~earlier[:, :-1]).sum(axis=1) + earlier[:, 0]
    result: Floats = np.minimum(spells, earlier.sum(axis=1) / np.maximum(1, now.sum(axis=1)))
    return result


def _silences(table: Table, start: int) -> list[Shift]:
    """Services that used to report at every step, and stopped while others went on."""
    rows: dict[str, list[int]] = {}
    for row, metric in enumerate(table.metrics):
        rows.setdefault(metric.service, []).append(row)
    known = ~np.isnan(table.values)
    anyone = known.sum(axis=0) > 0
    found = []
    for service, own in rows.items():
        heard = np.flatnonzero(known[own].any(axis=0))
        if len(heard) < max(start / 2, 2 * _FEWEST_JUDGED):
            continue
        steady = len(heard) >= 0.95 * anyone[heard[0] : heard[-1] + 1].sum()
        if steady and anyone[heard[-1] + 1 :].sum() >= _FEWEST_JUDGED:
            metric, onset = Metric(service, "", "availability"), float(table.times[heard[-1] + 1])
            found.append(Shift(metric, own[0], math.nan, math.nan, onset, _SILENCE_DEVIATIONS, 1))
    return found


def _count(values: Floats) -> NDArray[np.intp]:
    result: NDArray[np.intp] = (~np.isnan(values)).sum(axis=1)
    return result


def _quantile(values: Floats, share: float) -> Floats:
    """Of each row. numpy's own nanquantile loops over the rows in Python."""
    ordered, rows = np.sort(values, axis=1), np.arange(len(values))
    place = np.maximum(_count(values) - 1, 0) * share
    low, high = (ordered[rows, rounded(place).astype(int)] for rounded in (np.floor, np.ceil))
    result: Floats = low + (high - low) * (place % 1)
    return result


def _median(values: Floats) -> Floats:
    return _quantile(values, 0.5)


def _harmful_direction(metrics: list[Metric], drift: Floats) -> Floats:
    fixed = {"latency": 1.0, "errors": 1.0, "saturation": 1.0, "availability": -1.0}
    sign = np.array([fixed.get(metric.signal, 0.0) for metric in metrics])
    return np.where(sign != 0, sign, np.where(drift < 0, -1.0, 1.0))


def _held_level(harm: Floats) -> Floats:
    """The level reached by a quarter of the samples, and by two at least: a spike is not one."""
    worst_first, count = -np.sort(-harm, axis=1), _count(harm)
    place = np.minimum(np.maximum(2, np.ceil(count / 4).astype(int)), np.maximum(count, 1)) - 1
    result: Floats = worst_first[np.arange(len(harm)), place]
    return result


def _onsets(harm: Floats, halfway: Floats, after: Floats, start: int) -> NDArray[np.intp]:
    """The column from which samples past `halfway` most outnumber the others, up to the peak."""
    columns = np.arange(harm.shape[1])
    peak = start + (harm[:, start:] >= after[:, None]).argmax(axis=1)
    votes = (harm > halfway[:, None]).astype(np.int8) - (harm <= halfway[:, None])
    votes[columns > peak[:, None]] = 0
    return onsets(votes)


def _level_and_noise(past: Floats, metrics: list[Metric]) -> tuple[Floats, Floats]:
    """Noise is the wider of two robust estimates: MAD alone misses latency's long tail."""
    level = _median(past)
    least = np.array([*map(_least_noise, metrics, np.abs(level).tolist())])
    body = np.maximum(least, _MAD_TO_SIGMA * _median(np.abs(past - level[:, None])))
    calm = np.where(_in_episodes(past > (level + _UNUSUAL * body)[:, None]), np.nan, past)
    tail = (_quantile(calm, 0.9) - level) / _P90_IN_SIGMAS
    # A short past understates the noise.
    return level, np.maximum(body, tail) * (1 + 2 / np.maximum(_count(past), 1))


def _least_noise(metric: Metric, level: float) -> float:
    if metric.signal == "availability":
        return _LEAST_AVAILABILITY_NOISE * level
    otherwise = _LEAST_ERROR_NOISE if metric.signal == "errors" else 0
    return max(_LEAST_NOISE * level, _LEAST_NOISE_IN.get(metric.unit, otherwise))


def _in_episodes(unusual: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Three unusual samples in a row were an earlier fault, and say nothing about noise."""
    padded = np.pad(unusual, ((0, 0), (2, 2)))
    runs = padded[:, :-2] & padded[:, 1:-1] & padded[:, 2:]
    return runs[:, :-2] | runs[:, 1:-1] | runs[:, 2:]


def _largest_among_peers(metrics: list[Metric], move: Floats, noise: Floats) -> Floats:
    names: dict[str, int] = {}
    group = np.array([names.setdefault(metric.name, len(names)) for metric in metrics], dtype=int)
    largest = np.zeros(len(names))
    np.maximum.at(largest, group, np.where(move >= _UNUSUAL * noise, move, 0))
    return largest.take(group)
