"""Tells from a table and its files how the one is loaded from the other."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from domain.errors import BadInput
from evidence.warehouse.calendar import DAY
from evidence.warehouse.columns import Columns, Shared
from evidence.warehouse.results import Mode
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.values import kind_of, mostly, words_of
from infra.warehouse import Column

_VERSION = re.compile(r"\b(updated|modified|changed|lsn|row version)\b")
_VALID_TO = re.compile(r"\b(valid|effective|active|row) (to|until|end)\b|^end at$")
_IS_CURRENT = re.compile(r"(is )?current( (flag|ind|row|record|version))?|fivetran active")
_DELETED = re.compile(r"((is|fivetran|sdc|ab cdc) )?deleted( (at|on|flag))?")
_FALSE = "('', '0', 'f', 'false', 'n', 'no')"
# A version that ends this far ahead, as in 2099 or 9999, has no end.
_YEARS_TO_NO_END = 10
_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Loading:
    mode: Mode
    # Orders the versions of a row. Without one, the last in the file is the newest.
    version: Shared | None = None
    # The warehouse's condition for a row that stands; empty if all do.
    standing: str = ""


def loading_of(sides: Sides, files: SourceFiles) -> Loading:
    """After the file has been loaded, and before the table is."""
    overrides, columns = sides.job.overrides(sides.seen.table.name), sides.columns
    version = _version(columns, overrides.get("version_column"))
    valid_to = _valid_to(sides, overrides.get("valid_to"))
    mode = overrides.get("mode") or _inferred(sides, files, version, valid_to)
    if mode == "upsert" and not columns.key:
        raise BadInput("the mode upsert needs a key; set key")
    if mode == "history":
        if not valid_to:
            raise BadInput("no column is known to end a row's version; set valid_to")
        return Loading(mode, version, _has_no_end(sides, valid_to))
    if mode == "snapshot" and (deleted := _own_column(sides, _DELETED.fullmatch)):
        return Loading(mode, version, _is_unset(sides, deleted))
    return Loading(mode, version)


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
    is_enforced = sides.has_enforced_key
    if (is_enforced or not is_stamped) and not _is_one_day(sides):
        before = files.previous and sides.shaped_like_file(files.previous[1].raw)
        if before and _mostly_resent(sides, before):
            is_kept = _is_window(sides, before) and sides.table_count > sides.file_count
            return "upsert" if is_kept else "snapshot"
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


def _mostly_resent(sides: Sides, before: str) -> bool:
    """Whether most rows of the file before are in this one too."""
    if len(sides.columns.shared) < 2:
        return False
    (share,) = sides.job.row(
        f"SELECT avg((h IN (SELECT h FROM file_data))::INT) FROM ({before} LIMIT {_SAMPLE_ROWS})"
    )
    return bool(share and share > 0.5)


def _is_window(sides: Sides, before: str) -> bool:
    """Whether each file holds the last few days: the rows that left are older than all in it."""
    key = f"hash({sides.key})"
    tests = " OR ".join(
        f"max({column.v}) < (SELECT min({column.v}) FROM file_data)"
        for column in sides.columns.shared
        if column.kind == "time"
    )
    left = f"({before} LIMIT {_SAMPLE_ROWS}) WHERE {key} NOT IN (SELECT {key} FROM file_data)"
    return bool(tests and sides.job.row(f"SELECT count(*) > 2 AND ({tests}) FROM {left}")[0])


def _version(columns: Columns, wanted: str | None) -> Shared | None:
    if wanted and not columns.named(wanted):
        raise BadInput(f"the version_column {wanted} is not in both the file and the table")
    named = (c for c in columns.shared if c.kind != "text" and _VERSION.search(words_of(c.name)))
    return columns.named(wanted) if wanted else next(named, None)


def _valid_to(sides: Sides, wanted: str | None) -> Column | None:
    """A time that ends a row's version, or a flag that marks the current one."""
    if wanted:
        return sides.seen.table.column(wanted)
    if ended := _own_column(sides, _VALID_TO.search):
        return ended
    flag = _own_column(sides, _IS_CURRENT.fullmatch)
    return flag if flag and _is_flag(sides, flag) and _has_versions(sides) else None


def _has_versions(sides: Sides) -> bool:
    table = sides.seen.table
    key = ", ".join(table.columns[column.table_at].sql for column in sides.columns.key)
    repeated = f"SELECT 1 FROM {table.sql} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
    return bool(key and sides.job.client.rows(repeated))


def _own_column(sides: Sides, fits: Callable[[str], object]) -> Column | None:
    """Of those that only the table has."""
    own = (c for c in sides.seen.table.columns if c.name in sides.columns.table_only)
    return next((column for column in own if fits(words_of(column.name))), None)


def _is_flag(sides: Sides, column: Column) -> bool:
    values = sides.seen.values(sides.seen.table.columns.index(column))
    return mostly("[01]", values, 1) or kind_of("", values) == "flag"


def _has_no_end(sides: Sides, valid_to: Column) -> str:
    if _is_flag(sides, valid_to):
        return f"NOT ({_is_unset(sides, valid_to)})"
    ended = sides.job.client.as_text(valid_to.sql)
    return f"{ended} IS NULL OR {ended} = '' OR {ended} >= '{sides.day.year + _YEARS_TO_NO_END}'"


def _is_unset(sides: Sides, column: Column) -> str:
    return f"{column.sql} IS NULL OR lower({sides.job.client.as_text(column.sql)}) IN {_FALSE}"
