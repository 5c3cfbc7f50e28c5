"""Whether a difference between two samples of requests could be chance."""

import math
from collections.abc import Sequence

import numpy as np


def chance_of_rise(hits_before: float, before: float, hits_after: float, after: float) -> float:
    """Fisher's exact test, one-sided: the chance of so many hits after, if nothing had changed."""
    n0, n1 = round(before), round(after)
    k0, k1 = min(n0, round(hits_before)), min(n1, round(hits_after))
    if k1 * n0 <= k0 * n1:
        return 1.0
    hits, whole = k0 + k1, _log_choose(n0 + n1, k0 + k1)
    return sum(
        math.exp(_log_choose(n1, k) + _log_choose(n0, hits - k) - whole)
        for k in range(k1, min(hits, n1) + 1)
    )


def turning_point(times: Sequence[float], is_bad: Sequence[bool]) -> float:
    """The time of the first bad sample from which the bad ones are most over-represented."""
    order = np.argsort(times)
    bad = np.array(is_bad, dtype=float)[order]
    from_the_end = np.cumsum((bad - bad.mean())[::-1])[::-1]
    return float(times[order[from_the_end.argmax()]])


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
