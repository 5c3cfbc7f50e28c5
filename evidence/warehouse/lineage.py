"""Walks lineage upstream, and tells which transforms are plain enough to redo."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Literal

from evidence.warehouse.results import ALL, ROWS, Edge

Operation = Literal["copy", "sum", "count"]

_NAME = r'(?:"[^"]+"|\w+)(?:\.(?:"[^"]+"|\w+))*'
_COPIES = {"", "copy", "identity", "direct", "passthrough", "rename", "union", "unionall", "none"}
# Words after an aggregate that only say what it is grouped by.
_GROUPING = r"(\s+(as\s+\w+|((group(ed)?\s+)?by|per)\s+[\w(), .]+))*"


def upstream(edges: Sequence[Edge], table: str, field: str = ALL) -> list[Edge]:
    """Every edge that feeds the field, nearest first. Each is visited once, so cycles end."""
    feeding: dict[str, dict[int, Edge]] = {}
    for at, edge in enumerate(edges):
        feeding.setdefault(edge["target_table"], {})[at] = edge
    found: list[Edge] = []
    wanted = deque([(table, field)])
    while wanted:
        table, field = wanted.popleft()
        unvisited = feeding.get(table, {})
        for at, edge in list(unvisited.items()):
            if field == ALL or edge["target_field"].lower() in (ALL, field.lower()):
                found.append(unvisited.pop(at))
                # Where lineage does not know the field, all that feeds its table may matter.
                known = {e["target_field"].lower() for e in edges_into(edges, edge["source_table"])}
                for name in fields_read(edge):
                    wanted.append((edge["source_table"], name if name.lower() in known else ALL))
    return found


def edges_into(edges: Sequence[Edge], table: str, field: str = ALL) -> list[Edge]:
    return [
        edge
        for edge in edges
        if edge["target_table"] == table
        and (field == ALL or edge["target_field"].lower() == field.lower())
    ]


def fields_read(edge: Edge) -> list[str]:
    return [name.strip() for name in edge["source_field"].split(",")]


def operation(edge: Edge) -> Operation | None:
    """None for a transform that filters, converts or is otherwise more than it can be taken for."""
    text = edge["transform"].strip().lower()
    field = edge["source_field"].lower()
    text = re.sub(r"^round\((.*),\s*\d+\)$", r"\1", text)
    text = re.sub(r"^coalesce\((.*),\s*0\)$", r"\1", text)
    if re.search(r"\b(where|having|filter|distinct)\b", text):
        return None
    if re.sub(r"\W", "", text) in _COPIES or _names(text, field):
        return "copy" if field != ALL else None
    match = re.fullmatch(rf"(sum|count)(?:\s*\(\s*(\*|{_NAME})\s*\))?{_GROUPING}", text)
    if match and match[1] == "count":
        return "count"
    return "sum" if match and field != ALL and _names(match[2] or field, field) else None


def counts_values(edge: Edge) -> bool:
    """COUNT(x) skips empty values, and COUNT(*) does not."""
    return bool(re.search(r"(?i)count\s*\(\s*[^\s*1]", edge["transform"]))


def contributions(edges: Sequence[Edge], table: str, field: str) -> dict[str, set[str | None]]:
    """For each upstream table, the totals that add up to the field.

    A total is a column's sum or `ROWS`. None stands for a way in that is no plain sum or count.
    """
    found: dict[str, set[str | None]] = {table: {field}}
    wanted: deque[tuple[str, str | None]] = deque([(table, field)])
    while wanted:
        target, total = wanted.popleft()
        for edge in edges_into(edges, target, total or ALL):
            done = operation(edge) if total else None
            if total == ROWS:
                feeds = ROWS if done == "copy" else None
            else:
                feeds = {"count": ROWS, None: None}.get(done, edge["source_field"])
            totals = found.setdefault(edge["source_table"], set())
            if feeds not in totals:
                totals.add(feeds)
                wanted.append((edge["source_table"], feeds))
    return found


def _names(text: str, field: str) -> bool:
    return bool(re.fullmatch(_NAME, text)) and text.rpartition(".")[2].strip('"') == field
