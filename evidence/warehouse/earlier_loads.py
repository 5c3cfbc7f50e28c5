"""Whether the table still has what the file before gave it.

A loader that replaces the table gets each day right, and keeps none.
"""

from datetime import date

from evidence.warehouse.calendar import DAY
from evidence.warehouse.days import DateColumn, Span, daily, within
from evidence.warehouse.results import Fault, fault
from evidence.warehouse.rows import Outcome
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.wording import counted

_SAMPLE_ROWS = 2000
_AS_SNAPSHOT = 'mode = "snapshot"'


def check_earlier_loads(sides: Sides, files: SourceFiles, outcome: Outcome) -> None:
    if sides.mode == "snapshot" or not sides.columns.shared or not sides.day_count:
        return
    if any(found["kind"] == "time_shift" for found in outcome.faults) or not files.previous:
        return
    day, file = files.previous
    if not (shaped := sides.shaped_like_file(file.raw)):
        return
    before = _FileBefore(sides, files, day, f"({shaped})")
    if sides.dated and sides.span:
        before.check_its_day(sides.dated, sides.span, outcome)
    elif found := before.overwritten() if sides.mode == "history" else before.replaced():
        outcome.faults.append(found)


class _FileBefore:
    def __init__(self, sides: Sides, files: SourceFiles, day: date, rows: str) -> None:
        self._sides, self._job, self._files = sides, sides.job, files
        self._day, self._rows = day, rows
        self._table = sides.seen.table

    def check_its_day(self, dated: DateColumn, span: Span, outcome: Outcome) -> None:
        sides, calendar = self._sides, self._job.calendar(self._table.name)
        # A file may be named for the day after its rows, or be loaded on the day after its own.
        on = self._day + round((span[0] - sides.own_span[0]) / DAY) * DAY
        days = daily(self._job, self._table, dated, ["count(*)"], on)
        if on in days and not (sides.small and sides.date_shared):
            return
        own = within(sides.date_shared.v, dated.span(calendar, on)) if sides.date_shared else "true"
        if not (rows := self._job.count(f"{self._rows} WHERE {own}")):
            return
        if on in days:
            held, is_whole = days[on][0] or 0, len(self._files.parts(self._day)) == 1
            if rows >= 10 and not rows / 2 < held < rows * 1.9 and is_whole:
                words = f"the table has {counted(held)} for the {rows:,} in the file of {self._day}"
                outcome.notes.append(f"{words}; check that day")
            return
        words = f"the table has none of the {counted(rows)} in the file of {self._day}"
        is_stamp = not sides.date_shared and (dated.stamps_loading or not dated.whole_days)
        if not sides.date_shared and outcome.table_rows < sides.day_count:
            return  # Two days' files were loaded on one.
        if not days and (sides.date_shared or self._has_only_the_day):
            if not self._may_be_state:
                outcome.faults.append(self._replacement(rows, f"{words}, and no earlier day"))
        elif is_stamp:
            return
        elif not sides.date_shared or sides.day != self._files.newest or self._is_sent_again:
            outcome.notes.append(words)
        else:
            words += ": they were deleted, or never loaded"
            outcome.faults.append(fault("lost_history", None, rows, words))

    def replaced(self) -> Fault | None:
        """In a table with no days."""
        sides, key = self._sides, f"hash({self._sides.key})"
        if not sides.columns.key or not self._has_only_the_day or self._is_sent_again:
            return None
        rows = self._job.count(f"{self._rows} WHERE {key} NOT IN (SELECT {key} FROM day_rows)")
        words = f"the table lacks {counted(rows)} of the file of {self._day}, and has no other day"
        return self._replacement(rows, words) if rows else None

    def overwritten(self) -> Fault | None:
        """In a history, which should have kept the versions that the day's file ended."""
        sides, key = self._sides, f"hash({self._sides.key})"
        if not sides.columns.key or not self._has_only_the_day:
            return None
        rows = self._job.count(
            f"{self._rows} WHERE {key} IN (SELECT {key} FROM file_rows)"
            " AND h NOT IN (SELECT h FROM file_rows) AND h NOT IN (SELECT h FROM day_rows)"
        )
        words = f"{counted(rows)} changed since {self._day}, and the table keeps no earlier version"
        return fault("lost_history", None, rows, words, setting=_AS_SNAPSHOT) if rows else None

    def _replacement(self, rows: int, words: str) -> Fault:
        words += ": the load replaced it"
        return fault("lost_history", None, rows, words, setting=_AS_SNAPSHOT)

    @property
    def _may_be_state(self) -> bool:
        """Whether the day's rows may be a newer state of the ones before, and so replace them."""
        sides = self._sides
        if sides.date_shared:
            return sides.has_enforced_key and self._is_sent_again
        return not sides.columns.key or self._is_sent_again

    @property
    def _has_only_the_day(self) -> bool:
        return self._sides.table_count <= min(self._sides.day_count, self._sides.file_count)

    @property
    def _is_sent_again(self) -> bool:
        """Whether most of its keys are in the day's file too."""
        if not self._sides.columns.key:
            return False
        key = f"hash({self._sides.key})"
        (share,) = self._job.row(
            f"SELECT avg(({key} IN (SELECT {key} FROM file_rows))::INT)"
            f" FROM (FROM {self._rows} LIMIT {_SAMPLE_ROWS})"
        )
        return bool(share and share > 0.5)
