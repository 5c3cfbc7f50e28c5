"""Schema changes: columns that the file no longer fills, and a file whose layout changed."""

from evidence.warehouse.column_matching import alike
from evidence.warehouse.days import daily
from evidence.warehouse.files import File
from evidence.warehouse.results import Fault, fault
from evidence.warehouse.rows import Outcome
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.values import folded, kind_of
from evidence.warehouse.wording import clipped, counted, listed


def check_schema(file: File, sides: Sides, files: SourceFiles, outcome: Outcome) -> None:
    spare = [file.raw.names[at] for at in sides.columns.file_only]
    rows = outcome.table_rows
    for name in _unfilled(sides) if file.named or spare else ():
        renamed = [other for other in spare if file.named and alike(other, name)]
        if not (renamed or name.lower() in sides.wanted or _was_filled(name, sides, files)):
            continue
        if file.named:
            now = f"; the file has {listed(map(clipped, renamed or spare))}" if spare else ""
            words = f"the file has no column {name}, and the table's is left blank{now}"
            outcome.faults.append(fault("schema_change", name, rows, words))
        else:
            words = f"{name} is left blank in all {counted(rows)}"
            outcome.faults.append(fault("nulled", name, rows, words))
    reported = {found["column"] for found in outcome.faults}
    outcome.doubts += [
        f"{name} was not compared: it may come from {clipped(other)} in the file, but their values"
        " differ; map it with the setting columns, or list it in ignore_columns"
        for name, other in sides.columns.suspects.items()
        if name not in reported
    ]
    if any(found["kind"] == "missing_rows" and not found["column"] for found in outcome.faults):
        outcome.faults += _changed_layout(file, sides, files, outcome)


def _unfilled(sides: Sides) -> list[str]:
    """Columns that only the table has, and that hold nothing but NULL or 0 for the day."""
    names = [n for n in sides.columns.table_only if not sides.dated or n != sides.dated.name]
    if not names or not sides.day_count:
        return []
    job, table = sides.job, sides.seen.table
    texts = {column.name: job.client.as_text(column.sql) for column in table.columns}
    totals = [f"count(NULLIF(NULLIF(NULLIF({texts[name]}, ''), '0'), '0.0'))" for name in names]
    if sides.dated:
        counts = daily(job, table, sides.dated, totals, sides.day, 0).get(sides.day)
    else:
        counts = list(job.client.rows(f"SELECT {', '.join(totals)} FROM {table.sql}")[0])
    return [name for name, count in zip(names, counts or (), strict=False) if not count]


def _was_filled(name: str, sides: Sides, files: SourceFiles) -> bool:
    """Whether the column used to come from the file."""
    if files.previous and folded(name) in map(folded, files.previous[1].raw.names):
        return True
    seen = sides.seen
    values = seen.values([column.name for column in seen.table.columns].index(name))
    others = len(seen.rows) - min(sides.day_count, len(seen.rows) // 2)
    # A constant is a tag, and a time may be a stamp that a later job sets.
    varied = len(set(values)) > 2 and kind_of(name, values) != "time"
    return varied and len(values) >= 0.8 * others


def _changed_layout(file: File, sides: Sides, files: SourceFiles, outcome: Outcome) -> list[Fault]:
    """A load that failed whole, on the day that its file changed shape."""
    lost = sum(found["rows"] for found in outcome.faults if found["kind"] == "missing_rows")
    if lost != sides.file_count or not files.previous:
        return []
    _, before = files.previous
    if before.delimiter and file.delimiter and before.delimiter != file.delimiter:
        words = f"the file's delimiter changed from {before.delimiter!r} to {file.delimiter!r}"
    elif file.named and (gone := sorted({*before.raw.names} - {*file.raw.names})):
        words = f"the file no longer has {listed(map(clipped, gone))}"
    else:
        return []
    return [fault("schema_change", None, lost, words)]
