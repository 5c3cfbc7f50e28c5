"""Whether a series that had shifted is back where it was."""

from statistics import median

import numpy as np

from evidence.prometheus.series import Table
from evidence.recheck import FaultState, Recheck

# A rate's window is about so many steps, for which it still holds what was before.
_WINDOW_STEPS = 5


def state_in_table(table: Table, asked: Recheck) -> FaultState:
    data = asked.finding["data"]
    titles = [f"{metric.service} {metric.name}".strip() for metric in table.metrics]
    before = [value for at, value in data.get("series", ()) if at < data["onset"]]
    during = [value for at, value in data.get("series", ()) if at >= data["onset"]]
    if data.get("metric") not in titles or not (before and during):
        return "unknown"
    usual, shift = median(before), median(during) - median(before)
    last = table.values[titles.index(data["metric"])][-3:]
    if not shift or not len(last := last[np.isfinite(last)]):
        return "unknown"
    # 0 is as before the fault, and 1 as during it.
    left = (last - usual) / shift
    if left.max() < 1 / 3:
        return "cleared"
    window = _WINDOW_STEPS * (table.times[-1] - table.times[-2])
    has_turned_over = asked.now - asked.resolved_at > window
    return "remains" if left.min() > 2 / 3 and has_turned_over else "too_soon"
