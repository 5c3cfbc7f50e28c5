"""Whether a difference between two samples could be chance."""

import math


def chance_of_rise(hits_before: float, before: float, hits_after: float, after: float) -> float:
    """Fisher's exact test, one-sided: the chance of so many hits after, if nothing had changed."""
    n0, n1 = round(before), round(after)
    k0, k1 = min(n0, round(hits_before)), min(n1, round(hits_after))
    if k1 * n0 <= k0 * n1:
        return 1.0
    hits, whole, tail = k0 + k1, log_choose(n0 + n1, k0 + k1), 0.0
    for k in range(k1, min(hits, n1) + 1):
        tail += (term := math.exp(log_choose(n1, k) + log_choose(n0, hits - k) - whole))
        if term <= tail * 1e-12:  # they only get smaller
            break
    return tail


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(max(0, n - k) + 1)
