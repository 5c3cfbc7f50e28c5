"""Faults of a day's load that lie outside the day: in rows with no date or key, or another date."""

import math
from collections.abc import Iterator

from evidence.warehouse.days import is_undated
from evidence.warehouse.results import Fault, fault
from evidence.warehouse.row_pairing import signature
from evidence.warehouse.rows import Outcome
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.wording import counted, shown, shown_in
from infra.warehouse import literal

_UNDATED = is_undated("moment")
# Look-alikes on more days than this follow a timetable.
_MOST_DAYS_OF_COPIES = 3


def check_other_days(sides: Sides, files: SourceFiles, outcome: Outcome) -> None:
    if sides.mode in ("upsert", "history") and sides.columns.key:
        sides.load_keyless()
        if sides.job.count("elsewhere"):
            outcome.faults += filter(None, [_header(sides), _total(sides), _keyless_copies(sides)])
    elif sides.span and sides.columns.shared:
        sides.load_elsewhere()
        if sides.job.count("elsewhere"):
            copies = [_second_copies(sides, files), _repeated_keys(sides)]
            outcome.faults += filter(None, [*copies, _header(sides), _total(sides)])
            _explain_undated(sides, files, outcome)


def _take(sides: Sides, condition: str) -> int:
    return int(sides.job.row(f"DELETE FROM elsewhere WHERE {condition}")[0])


def _timeless(sides: Sides) -> str:
    return signature([column.v for column in sides.columns.shared if column.kind != "time"])


def _second_copies(sides: Sides, files: SourceFiles) -> Fault | None:
    """Rows that the day has, once more with no date or with one that no file gave them."""
    assert sides.dated is not None
    if not any(column.unique for column in sides.columns.shared if column.kind != "time"):
        return None
    newest = sides.dated.span(sides.job.calendar(sides.seen.table.name), files.newest or sides.day)
    # A file may be named for the day before its rows, or be moved away once it is loaded.
    is_ahead = f"moment >= TIMESTAMP '{newest[1]}'" if sides.date_shared else "false"
    sign = _timeless(sides)
    alike = f"{sign} IN (SELECT {sign} FROM day_rows) AND {sign} IN (SELECT {sign} FROM file_rows)"
    alike += " AND h NOT IN (SELECT h FROM file_rows)"
    misdated = f"{_UNDATED} OR {is_ahead}"
    misdated += "".join(f" OR {test}" for test in _backdated(sides, files, alike))
    if not sides.job.count(f"elsewhere WHERE {misdated}"):
        return None
    copies = f"({misdated}) AND {alike}"
    (example,) = sides.job.row(f"SELECT min(moment) FROM elsewhere WHERE {copies}")
    if not (rows := _take(sides, copies)):
        return None
    dated = f"{sides.dated.name} {shown(example)}" if example else f"no usable {sides.dated.name}"
    words = f"{counted(rows)} of the file are in the table a second time, with {dated}"
    return fault("duplicate_rows", None, rows, words)


def _backdated(sides: Sides, files: SourceFiles, alike: str) -> Iterator[str]:
    """Conditions for the rows `alike` the day's that no file of their own day can have sent."""
    job, column, sign = sides.job, sides.date_shared, _timeless(sides)
    if not column or not sides.columns.key:
        return
    if not sides.small and job.count("elsewhere") > _MOST_DAYS_OF_COPIES * sides.day_count:
        return
    days = job.rows(
        "SELECT moment::DATE, count(*) > 2 AND min(moment) = max(moment) FROM elsewhere"
        f" WHERE NOT {_UNDATED} AND {alike} GROUP BY 1"
    )
    for day, at_one_instant in days if len(days) <= _MOST_DAYS_OF_COPIES else ():
        back = (sides.day - day).days
        around = dict(files.around(back + 2, 2 - back))
        shapes = [sides.shaped_like_file(file.raw) for file in around.values()]
        if (day in around and all(shapes)) or (at_one_instant and column.unique and not days[1:]):
            sent = (f" AND {sign} NOT IN (SELECT {sign} FROM ({rows}))" for rows in shapes if rows)
            yield f"(moment::DATE = DATE '{day}'{''.join(sent)})"


def _keyless_copies(sides: Sides) -> Fault | None:
    others = [column for column in sides.columns.shared if column not in sides.columns.key]
    sign = signature([column.v for column in others])
    if not any(column.unique for column in others):
        return None
    copies = f"{sign} IN (SELECT {sign} FROM day_rows) AND {sign} IN (SELECT {sign} FROM file_rows)"
    if not (rows := _take(sides, copies)):
        return None
    name = sides.columns.key[0].name
    words = f"{counted(rows)} of the file are in the table a second time, with no {name}"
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
    words += f", such as {shown_in(name, example)}"
    return fault("duplicate_rows", None, _take(sides, again), words)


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
