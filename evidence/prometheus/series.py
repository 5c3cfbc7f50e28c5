"""Series on one clock, as the ranking takes them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

# The settings take longer to import than `tocsin suspects` takes to rank 10,000 series.
if TYPE_CHECKING:
    from infra.settings.services import Signal

Floats = NDArray[np.float64]

_DRAWN_POINTS = 60


@dataclass(frozen=True)
class Metric:
    service: str
    name: str
    signal: "Signal"
    unit: str = ""


@dataclass(frozen=True)
class Table:
    """`values` has a row for each metric and a column for each of `times`. NaN is missing."""

    metrics: list[Metric]
    times: Floats
    values: Floats


def drawable(times: Floats, values: Floats) -> list[list[float]]:
    """A few finite points that keep the shape: of each stretch, the one furthest from usual."""
    known = np.isfinite(values)
    times, values = times[known], values[known]
    if len(values) > _DRAWN_POINTS:
        distance = np.abs(values - np.median(values))
        stretches = np.array_split(np.arange(len(values)), _DRAWN_POINTS)
        kept = [stretch[distance[stretch].argmax()] for stretch in stretches]
        times, values = times[kept], values[kept]
    return [[int(time), float(f"{value:.4g}")] for time, value in zip(times, values, strict=True)]


def rates(times: Floats, counter: Floats) -> Floats:
    """A counter's growth per second. The growth across a reset is unknown."""
    known = np.flatnonzero(~np.isnan(counter))
    growth = np.diff(counter[known]) / np.diff(times[known])
    result = np.full_like(counter, np.nan)
    result[known[1:]] = np.where(growth < 0, np.nan, growth)
    return result
