"""Tells from a table and its files how the one is loaded from the other."""

import math
import re
from dataclasses import dataclass

from domain.errors import BadInput
from evidence.warehouse.calendar import DAY
from evidence.warehouse.columns import Columns, Shared
from evidence.warehouse.days import TableSample
from evidence.warehouse.results import Mode
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.values import words_of
from infra.warehouse import Column

_VERSION = re.compile(r"\b(updated|modified|changed|lsn|row version)\b")
_VALID_TO = re.compile(r"\b(valid|effective|active) (to|until|end)\b")


@dataclass(frozen=True)
class Loading:
    mode: Mode
    # Orders the versions of a row. Without one, the last in the file is the newest.
    version: Shared | None = None
    # In a history, what is empty or far ahead for the row that stands.
    valid_to: Column | None = None


def loading_of(sides: Sides, files: SourceFiles) -> Loading:
    """After the file has been loaded, and before the table is."""
    overrides, columns = sides.job.overrides(sides.seen.table.name), sides.columns
    version = _version(columns, overrides.get("version_column"))
    valid_to = _valid_to(sides.seen, columns, overrides.get("valid_to"))
    mode = overrides.get("mode") or _inferred(sides, files, version, valid_to)
    if mode == "upsert" and not columns.key:
        raise BadInput("the mode upsert needs a key; set key")
    if mode == "history" and not valid_to:
        raise BadInput("no column is known to end a row's version; set valid_to")
    return Loading(mode, version, valid_to if mode == "history" else None)


def set_aside_replaced(sides: Sides, files: SourceFiles) -> int:
    """Drop the file's rows that an upsert has since replaced, and return how many."""
    key = f"hash({sides.key})"
    later = [
        f"SELECT {key} FROM ({shaped})"
        for _, file in files.around(0, math.inf)
        if (shaped := sides.shaped_like_file(file.raw))
    ]
    dropped = sides.drop_from_file(f"WHERE {key} IN ({' UNION '.join(later)})") if later else 0
    sides.day_count = sides.job.count("day_rows")
    return dropped


def _inferred(
    sides: Sides, files: SourceFiles, version: Shared | None, valid_to: Column | None
) -> Mode:
    key, seen = sides.columns.key, sides.seen
    if valid_to:
        return "history"
    # A time that only the table has keeps the loads apart, whatever the files hold.
    is_stamped = any(not sides.columns.named(time.name) for time in seen.times)
    if files.is_undated:
        return "append" if _is_one_day(sides) else "snapshot"
    if not key:
        return "append"
    is_enforced = [column.name for column in key] == list(seen.table.primary_key)
    if (is_enforced or not is_stamped) and not _is_one_day(sides) and _mostly_resent(sides, files):
        return "snapshot"
    values = ", ".join(column.v for column in key)
    if (
        is_enforced
        and version
        and sides.job.count(f"(SELECT DISTINCT {values} FROM file_data)") < sides.file_count
    ):
        return "upsert"
    return "append"


def _is_one_day(sides: Sides) -> bool:
    """Whether some time in the file puts nearly all of its rows within a day or two."""
    for column in sides.columns.shared:
        if column.kind == "time":
            (ends,) = sides.job.row(
                f"SELECT quantile_disc({column.v}, [0.05, 0.95]) FROM (FROM file_data LIMIT 20000)"
            )
            if ends and ends[1] - ends[0] < 2 * DAY:
                return True
    return False


def _mostly_resent(sides: Sides, files: SourceFiles) -> bool:
    """Whether most rows of the file before are in this one too."""
    before = files.previous and sides.shaped_like_file(files.previous[1].raw)
    if not before or len(sides.columns.shared) < 2:
        return False
    (share,) = sides.job.row(
        f"SELECT avg((h IN (SELECT h FROM file_data))::INT) FROM ({before} LIMIT 2000)"
    )
    return bool(share and share > 0.5)


def _version(columns: Columns, wanted: str | None) -> Shared | None:
    if wanted and not columns.named(wanted):
        raise BadInput(f"the version_column {wanted} is not in both the file and the table")
    named = (c for c in columns.shared if c.kind != "text" and _VERSION.search(words_of(c.name)))
    return columns.named(wanted) if wanted else next(named, None)


def _valid_to(seen: TableSample, columns: Columns, wanted: str | None) -> Column | None:
    if wanted:
        return seen.table.column(wanted)
    own = (column for column in seen.table.columns if column.name in columns.table_only)
    return next((column for column in own if _VALID_TO.search(words_of(column.name))), None)
