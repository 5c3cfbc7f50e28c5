"""Faults of a day's load that lie outside the day: in rows with no date, or in earlier days."""

import math

from evidence.warehouse.days import daily, is_undated, within
from evidence.warehouse.results import Fault, fault
from evidence.warehouse.row_pairing import signature
from evidence.warehouse.rows import Outcome
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.wording import counted, shown
from infra.warehouse import literal

_UNDATED = is_undated("moment")


def check_other_days(sides: Sides, files: SourceFiles, outcome: Outcome) -> None:
    if not sides.span or not sides.columns.shared:
        return
    sides.load_elsewhere()
    if sides.job.count("elsewhere"):
        found = [_second_copies(sides, files), _repeated_keys(sides), _header(sides), _total(sides)]
        outcome.faults += filter(None, found)
        _explain_undated(sides, files, outcome)
    _check_day_before(sides, files, outcome)


def _take(sides: Sides, condition: str) -> int:
    return int(sides.job.row(f"DELETE FROM elsewhere WHERE {condition}")[0])


def _timeless(sides: Sides) -> str:
    return signature([column.v for column in sides.columns.shared if column.kind != "time"])


def _second_copies(sides: Sides, files: SourceFiles) -> Fault | None:
    """Rows that the day has, once more with no date or with one that no file has reached."""
    assert sides.dated is not None
    if not any(column.unique for column in sides.columns.shared if column.kind != "time"):
        return None
    newest = sides.dated.span(sides.job.calendar(sides.seen.table.name), files.newest or sides.day)
    # A file may be named for the day before its rows, or be moved away once it is loaded.
    is_ahead = f"moment >= TIMESTAMP '{newest[1]}'" if sides.date_shared else "false"
    sign = _timeless(sides)
    if not sides.job.count(f"elsewhere WHERE {_UNDATED} OR {is_ahead}"):
        return None
    copies = f"({_UNDATED} OR {is_ahead}) AND {sign} IN (SELECT {sign} FROM day_rows)"
    copies += (
        f" AND {sign} IN (SELECT {sign} FROM file_rows) AND h NOT IN (SELECT h FROM file_rows)"
    )
    (example,) = sides.job.row(f"SELECT min(moment) FROM elsewhere WHERE {copies}")
    if not (rows := _take(sides, copies)):
        return None
    dated = f"{sides.dated.name} {shown(example)}" if example else f"no usable {sides.dated.name}"
    words = f"{counted(rows)} of the file are in the table a second time, with {dated}"
    return fault("duplicate_rows", None, rows, words)


def _repeated_keys(sides: Sides) -> Fault | None:
    """A key that the settings give is unique in the whole table, unless it starts again daily."""
    overrides = sides.job.overrides(sides.seen.table.name)
    if not overrides.get("key"):
        return None
    key = f"hash({sides.key})"
    again = f"{key} IN (SELECT {key} FROM day_rows) AND {key} IN (SELECT {key} FROM file_rows)"
    keys, example = sides.job.row(
        f"SELECT count(DISTINCT {key}), min({sides.columns.key[0].v}) FROM elsewhere WHERE {again}"
    )
    if not keys or (keys > sides.file_count / 2 and "mode" not in overrides):
        return None
    name = sides.columns.key[0].name
    words = f"the table has {counted(keys, 'value')} of the key {name} on another day too"
    return fault("duplicate_rows", None, _take(sides, again), f"{words}, such as {shown(example)}")


def _header(sides: Sides) -> Fault | None:
    shared = sides.columns.shared
    cells = [f"{c.v}" if c.kind == "text" else f"odd[{c.index + 1}]" for c in shared]
    named = [
        f"(lower({cell}) IS NOT DISTINCT FROM {literal(column.file_name.lower())})::INT"
        for column, cell in zip(shared, cells, strict=True)
    ]
    # A column of numbers or times takes the header's word as NULL, or refuses it.
    rows = _take(sides, f"{_UNDATED} AND {' + '.join(named)} > 0")
    words = f"a file's header was loaded as data, in {counted(rows)} of the table"
    return (
        fault("extra_rows", None, rows, words, phrase="loaded a header as data") if rows else None
    )


def _total(sides: Sides) -> Fault | None:
    if sides.file_count < 2 or not sides.job.count(f"elsewhere WHERE {_UNDATED}"):
        return None
    totals = sides.totals("file_rows")
    tests = [f"abs({c.v} - {totals[c.name]!r}) < 0.011" for c in sides.measures if totals[c.name]]
    is_total = f"{_UNDATED} AND h NOT IN (SELECT h FROM file_rows) AND ({' OR '.join(tests)})"
    if not tests or not (rows := _take(sides, is_total)):
        return None
    words = "the file's total was loaded as a row of data, so the table's sum is doubled"
    return fault("extra_rows", None, rows, words, phrase="loaded a total as data")


def _explain_undated(sides: Sides, files: SourceFiles, outcome: Outcome) -> None:
    """What is left with no date is some file's own doing, or nobody's."""
    assert sides.dated is not None
    job, sign = sides.job, _timeless(sides)
    left = f"elsewhere WHERE {_UNDATED}"
    _take(sides, f"{sign} IN (SELECT {sign} FROM file_rows)")
    if not job.count(left):
        return
    unfiled = {
        day
        for (day,) in job.rows(f"SELECT DISTINCT moment::DATE FROM elsewhere WHERE NOT {_UNDATED}")
    }
    for day, file in files.around(math.inf, math.inf):
        unfiled.discard(day)
        if shaped := sides.shaped_like_file(file.raw):
            _take(sides, f"{sign} IN (SELECT {sign} FROM ({shaped}))")
        if not job.count(left):
            return
    rows = job.count(left)
    words = f"{counted(rows)} with no usable {sides.dated.name}, in no file at hand"
    if sides.small and not unfiled:
        outcome.faults.append(fault("extra_rows", None, rows, f"the table has {words}"))
    else:
        outcome.notes.append(f"the table has {words}; they belong to no day, and are not compared")


def _check_day_before(sides: Sides, files: SourceFiles, outcome: Outcome) -> None:
    """A loader that replaces the table gets each day right, and keeps none."""
    column = sides.date_shared
    if not column or not sides.dated or not sides.span or not sides.day_count or not files.previous:
        return
    day, file = files.previous
    if not (shaped := sides.shaped_like_file(file.raw)):
        return
    job, table = sides.job, sides.seen.table
    span = sides.dated.span(job.calendar(table.name), day)
    if span[1] > sides.span[0] or any(f["kind"] == "time_shift" for f in outcome.faults):
        return
    days = daily(job, table, sides.dated, ["count(*)"], day)
    if day in days or not (rows := job.count(f"({shaped}) WHERE {within(column.v, span)}")):
        return
    words = f"the table has none of the {counted(rows)} in the file of {day}"
    if days:
        outcome.notes.append(words)
        return
    outcome.faults.append(
        fault(
            *("lost_history", None, rows, f"{words}, and no earlier day: the load replaced it"),
            setting='mode = "snapshot"',
        )
    )
