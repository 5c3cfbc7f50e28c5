"""Finds the rows in one JSON object, however an API or a data frame wrapped them."""

from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import Any

from evidence.warehouse.values import folded

_DEEPEST = 4

Rows = list[dict[str, Any]]


def rows_in(document: dict[str, Any], known: Collection[str]) -> Rows | None:
    """`known` holds the folded names of the columns to expect. None if the object is one row."""

    def fit(rows: Rows) -> tuple[int, int]:
        return len({folded(name) for row in rows[:20] for name in row} & {*known}), len(rows)

    return max(_candidates(document, known, _DEEPEST), key=fit, default=None)


def paths_in(document: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The way to each field of an object, at any depth."""
    for name, value in document.items() if isinstance(document, dict) else ():
        yield (*above, name)
        yield from paths_in(value, (*above, name))


def _candidates(document: dict[str, Any], known: Collection[str], depth: int) -> Iterator[Rows]:
    columns = [value for name, value in document.items() if folded(name) in known]
    if len(columns) > 1:
        if _all_are(list, document.values()):
            cells = zip_longest(*document.values())
            yield [dict(zip(document, row, strict=True)) for row in cells]
        elif _all_are(dict, document.values()):
            index = dict.fromkeys(key for column in document.values() for key in column)
            yield [{name: column.get(key) for name, column in document.items()} for key in index]
        return
    header = document.get("columns")
    for value in document.values():
        if isinstance(value, list) and value is not header:
            if _all_are(dict, value):
                yield value
            elif isinstance(header, list) and _all_are(str, header) and _all_are(list, value):
                yield [dict(zip(header, row, strict=False)) for row in value]
        elif isinstance(value, dict) and depth:
            yield from _candidates(value, known, depth - 1)
    if _all_are(dict, document.values()) and all(
        any(folded(name) in known for name in row) for row in document.values()
    ):
        yield [{"key": key, **row} for key, row in document.items()]


def _all_are(kind: type, values: Collection[Any]) -> bool:
    return all(isinstance(value, kind) for value in values)
