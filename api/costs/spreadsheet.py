"""The costs as CSV in which no text can become a formula."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from observability.costs import Costs, ModelRow, NodeRow, PointRow, RouteRow, ServiceRow
from observability.figures import StanceRow

Table = Literal["route", "model", "node", "service", "time", "stance"]

# A spreadsheet set to split on ";" or a tab ignores our quotes, so a cell may begin after either,
# or after a line break. Some also read the full-width signs as the plain ones.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])""")


def as_csv(costs: Costs, by: Table) -> str:
    points = [{"since": at["since"], **row} for at in costs["series"] for row in at["routes"]]
    tables: dict[Table, tuple[Sequence[Mapping[str, Any]], list[str]]] = {
        "route": (costs["routes"], _columns(RouteRow, "route", "incidents")),
        "model": (costs["models"], _columns(ModelRow, "model", "tier")),
        "node": (costs["nodes"], _columns(NodeRow, "node")),
        "service": (costs["services"], _columns(ServiceRow, "service", "incidents")),
        "stance": (costs["stances"], _columns(StanceRow)),
        "time": (points, _columns(PointRow, "since", "route", "incidents")),
    }
    rows, columns = tables[by]
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([_cell(row[name]) for name in columns] for row in rows)])
    return text.getvalue()


def _columns(shape: type, *first: str) -> list[str]:
    return list(dict.fromkeys([*first, *shape.__annotations__]))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) else value
