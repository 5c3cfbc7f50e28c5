"""Picks an alert's own series, and finds where its episode begins."""

from collections.abc import Mapping

import numpy as np

from evidence.prometheus.client import Grid, Series
from evidence.prometheus.series import Floats

# A rule may flicker for this many steps and still be in the same episode.
_LONGEST_GAP = 2
# How far from its alert's time a rule may be true and count as that alert's, in seconds.
_FURTHEST = 600


def fits(series: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return all(labels.get(name, value) == value for name, value in series.items())


def own_series(found: list[Series], labels: Mapping[str, str]) -> Series | None:
    """Of the series that the labels do not contradict, the one that they confirm most."""

    def confirmed(series: Series) -> tuple[int, int]:
        last = np.flatnonzero(~np.isnan(series.values)).max(initial=-1)
        return len(series.labels.keys() & labels.keys()), int(last)

    return max((one for one in found if fits(one.labels, labels)), key=confirmed, default=None)


def turned_at(firing: Series, grid: Grid, alerted_at: float) -> float | None:
    """The start of the episode nearest to the alert. The grid's start means "or earlier"."""
    true = np.flatnonzero(~np.isnan(firing.values))
    if not len(true):
        return None
    nearest = int(np.abs(grid.times[true] - alerted_at).argmin())
    if abs(grid.times[true[nearest]] - alerted_at) > _FURTHEST + grid.step:
        return None
    return float(grid.times[_start_of_run(true[: nearest + 1])])


def last_episode(series: Series) -> tuple[int, int]:
    """The first and the last place of its last run of values."""
    true = np.flatnonzero(~np.isnan(series.values))
    return _start_of_run(true), int(true[-1])


def departure(times: Floats, values: Floats, turned: float) -> tuple[float, float] | None:
    """The usual level, and when the series left it for the level that turned the rule true.

    None if it has no earlier level, or was no further from it than it often is.
    """
    known = ~np.isnan(values)
    times, values = times[known], values[known]
    earlier = int(np.searchsorted(times, turned))
    if earlier < 2 or earlier == len(values):
        return None
    # The older half: a rule that averages or waits turns true well after its measure has moved.
    old = values[: max(2, earlier // 2)]
    usual = float(np.median(old))
    moved = float(np.median(values[earlier : earlier + 3])) - usual
    noise = 4 * float(np.median(np.abs(old - usual)))
    away = (values[: earlier + 3] - usual) * np.sign(moved) > max(noise, abs(moved) / 10)
    if not away[max(0, earlier - _LONGEST_GAP) :].any():
        return None
    return usual, min(turned, float(times[_start_of_run(np.flatnonzero(away))]))


def _start_of_run(places: "np.typing.NDArray[np.intp]") -> int:
    breaks = np.flatnonzero(np.diff(places) > _LONGEST_GAP + 1)
    return int(places[breaks[-1] + 1 if len(breaks) else 0])
