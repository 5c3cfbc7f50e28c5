"""Finds where samples turn from good to bad."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def onsets(votes: NDArray[Any]) -> NDArray[np.intp]:
    """For each row, the last column from which the votes for "bad" have their largest sum."""
    from_the_end = np.cumsum(votes[:, ::-1], axis=1, dtype=np.result_type(votes, np.int32))
    result: NDArray[np.intp] = votes.shape[1] - 1 - from_the_end.argmax(axis=1)
    return result


def turning_point(times: Sequence[float], is_bad: Sequence[bool]) -> float:
    """The time of the first bad sample from which the bad ones are most over-represented."""
    order = np.argsort(times)
    bad = np.array(is_bad, dtype=float)[order]
    return float(times[order[onsets((bad - bad.mean())[None])[0] if bad.std() else 0]])
