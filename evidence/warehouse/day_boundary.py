"""Rows that cross midnight: late rows, which are no fault, and shifted ones, which are."""

import math
from functools import cached_property

from evidence.warehouse.days import within
from evidence.warehouse.results import Fault, fault
from evidence.warehouse.row_pairing import RowPairing, signature
from evidence.warehouse.sides import SMALL_ROWS
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.wording import counted, duration

_SAMPLE_ROWS = 200
_MOST_CLUES = 3
_MOST_LATER_ROWS = 300_000
_DAY = 86_400_000_000
# Keeps the ids of other days' rows apart from the day's own.
_OUTSIDE_IDS = 1 << 50


class DayBoundary:
    def __init__(self, pairing: RowPairing, files: SourceFiles) -> None:
        self._pairing = pairing
        self._sides = pairing.sides
        self._job = pairing.job
        self._files = files
        self._timeless = [column.v for column in pairing.shared if column.kind != "time"]
        self._key = [column.v for column in pairing.key]
        self._dated = self._sides.date_shared is not None
        # Rows of the day that other days' files account for.
        self.foreign = 0
        # Rows of the file that a later file's have replaced in the table.
        self.replaced = 0

    def settle(self) -> None:
        """Pair or drop the `stray` rows that other days' files and rows account for."""
        searched = self._sides.span is not None and (
            self._worth_searching("lost", "stray") or self._may_have_traded_rows
        )
        if searched:
            self._search_other_days()
        # Where a row's hash leaves its date out, an equal row of another day is a different row.
        comparable = self._dated or not self._sides.dated or self._sides.dated.stamps_loading
        if comparable and self._worth_searching("stray", "lost"):
            self._set_aside_replaced()
            self._cancel_other_files()
        elif searched and self._sides.version and self._files.newest != self._sides.day:
            self._set_aside_replaced()
        if self._dated:
            self._pair_shifted()
        if searched:
            self._drop_unrelated()

    def arrivals(self) -> Fault | None:
        """Take from `stray` the rows that a shift brought in from another day."""
        span = self._sides.span
        if not self._dated or not span or not self._job.count("stray"):
            return None
        shift = self._pairing.shift or (
            self._common_shift("other_files") if self._files_loaded else None
        )
        if not shift:
            return None
        came = f"NOT outside AND NOT {within(f'moment - to_microseconds({shift})', span)}"
        effect = self._sides.totals(f"stray WHERE {came}")
        self._pairing.keep("stray", f"WHERE ({came}) IS NOT true")
        rows = int(effect["*"])
        if not rows:
            return None
        assert self._sides.dated is not None
        explanation = (
            f"{counted(rows)} of the day {'before' if shift > 0 else 'after'} landed in this one,"
            f" {duration(shift / 1e6)} {'late' if shift > 0 else 'early'}"
        )
        return fault("time_shift", self._sides.dated.name, rows, explanation, effect)

    def _worth_searching(self, rows: str, others: str) -> bool:
        """Whether looking at other days could change the verdict enough to be worth the reading."""
        count = self._job.count(rows)
        if not count or self._sides.file_count < SMALL_ROWS:
            return bool(count)
        no_copies = "ANTI JOIN (FROM balance WHERE abs(surplus) < copies) USING (h)"
        if self._key:
            rows += f" ANTI JOIN {others} USING ({', '.join(self._key)})"
            return bool(self._job.count(f"{rows} {no_copies}"))
        return count != self._job.count(others) or (
            self._job.count(f"{rows} {no_copies}") != self._job.count(f"{others} {no_copies}")
        )

    @property
    def _may_have_traded_rows(self) -> bool:
        """With no key only counts are compared, and a shift may take out as many as come in."""
        is_blind = self._dated and not self._key and self._pairing.open
        return is_blind and self._common_shift("lost") is not None

    def _search_other_days(self) -> None:
        self._job.progress("looking in the days around")
        self._sides.load_other_days()
        related = "true"
        if self._key and self._sides.file_count >= SMALL_ROWS:
            key = signature(self._key)
            related = f"moment IS NULL OR {key} IN (SELECT {key} FROM lost)"
        self._job.run(
            f"INSERT INTO stray SELECT id + {_OUTSIDE_IDS}, h, {self._pairing.values}, odd, moment,"
            f" true FROM other_rows WHERE {related}"
        )
        if self._dated and self._job.count("stray WHERE outside"):
            self._pairing.pair(["h"], among="outside")

    def _set_aside_replaced(self) -> None:
        """In a table with one row a key, a later file's row takes the place of this one's."""
        if not self._key or not self._job.count("lost") or not self._files_loaded:
            return
        if not self._job.count("other_files WHERE later"):
            return
        key = signature(self._key)
        table = f"SELECT {key} AS sign FROM day_rows"
        if self._sides.span:
            self._sides.load_other_days()
            table += f" UNION ALL SELECT {key} FROM other_rows"
        if self._job.row(f"SELECT count(*) > count(DISTINCT sign) FROM ({table})")[0]:
            return
        later = f"SELECT {key} FROM stray SEMI JOIN (FROM other_files WHERE later) USING (h)"
        self.replaced = self._job.count(f"lost WHERE {key} IN ({later})")
        self._pairing.keep("lost", f"WHERE {key} NOT IN ({later})")

    def _cancel_other_files(self) -> None:
        if not self._files_loaded:
            return
        before = self._job.count("stray WHERE NOT outside")
        copies = "SELECT h, 1 AS n FROM other_files"
        if self._sides.span and not self._dated:
            # Those files have to account for their own days' rows first.
            self._sides.load_other_days()
            copies += " UNION ALL SELECT h, -1 FROM other_rows"
            copies += " UNION ALL SELECT h, 1 FROM stray WHERE outside"
        self._job.run(
            "DELETE FROM stray WHERE id IN (SELECT id FROM stray JOIN"
            f" (SELECT h, sum(n) AS copies FROM ({copies}) SEMI JOIN stray USING (h) GROUP BY h)"
            " USING (h) QUALIFY row_number() OVER (PARTITION BY h ORDER BY outside DESC, id)"
            " <= copies)"
        )
        if not self._sides.span and self._key:
            # A damaged row of another day's file is reported on that day.
            key = signature(self._key)
            self._job.run(
                f"DELETE FROM stray WHERE {key} IN (SELECT {key} FROM other_files)"
                f" AND {key} NOT IN (SELECT {key} FROM file_rows)"
            )
        self.foreign = before - self._job.count("stray WHERE NOT outside")

    @cached_property
    def _files_loaded(self) -> bool:
        sides, files = self._sides, self._files
        before: float = 3 if sides.file_count < SMALL_ROWS else 1
        after = max(before, _MOST_LATER_ROWS / (sides.file_count + 1)) if self._key else before
        if not sides.span:
            before = after = math.inf
            files.reader.careful = True
        shapes = [
            f"SELECT *, {day > sides.day} AS later FROM ({shaped})"
            for day, file in files.around(before, after)
            if (shaped := sides.shaped_like_file(file.raw))
        ]
        moment = self._sides.date_shared.v if self._sides.date_shared else "NULL::TIMESTAMP"
        if shapes:
            self._job.run(
                f"CREATE TABLE other_files AS SELECT *, {moment} AS moment"
                f" FROM ({' UNION ALL '.join(shapes)})"
            )
        return bool(shapes)

    def _pair_shifted(self) -> None:
        if not self._pairing.open:
            return
        self._pairing.shift = self._common_shift("lost")
        if not self._pairing.shift:
            return
        moved = f"moment + to_microseconds({self._pairing.shift})"
        self._pairing.pair([*self._timeless, moved], [*self._timeless, "moment"])
        # The shifted rows may have been damaged in other ways too.
        column = self._sides.date_shared
        for clue in self._clues if column and column.unique else [self._key] if self._key else ():
            self._pairing.pair([*clue, moved], [*clue, "moment"])

    @cached_property
    def _clues(self) -> list[list[str]]:
        """Ways to recognise a row without its times, short of all its other columns."""
        rows = self._sides.file_count
        columns = [c for c in self._pairing.shared if c.kind != "time" and c.bits(rows) >= 3]
        columns.sort(key=lambda column: -column.bits(rows))
        clues = [self._key, *([column.v] for column in columns[:_MOST_CLUES])]
        return [list(clue) for clue in dict.fromkeys(map(tuple, clues)) if clue]

    def _common_shift(self, rows: str) -> int | None:
        """The gap in time between rows and their stray look-alikes, if one gap stands out."""
        clues = self._clues if self._sides.file_count < SMALL_ROWS else self._clues[:2]
        clues = clues if rows == "lost" else []
        # By the key last: on evenly spaced rows, ids that slipped by one look like a shift.
        for columns in [self._timeless, *clues[1:], *clues[:1]]:
            sign = signature(columns)
            gaps = self._job.rows(
                f"""WITH theirs AS NOT MATERIALIZED (SELECT moment, {sign} AS sign FROM stray),
                probe AS (SELECT h, moment, {sign} AS sign FROM {rows}
                    WHERE {sign} IN (SELECT sign FROM theirs) ORDER BY h LIMIT {_SAMPLE_ROWS})
                SELECT epoch_us(s.moment) - epoch_us(l.moment) AS gap, count(DISTINCT l.h) AS n,
                    (SELECT count(DISTINCT h) FROM probe)
                FROM probe l JOIN (FROM theirs SEMI JOIN probe USING (sign) LIMIT 200000) s
                    USING (sign)
                WHERE gap IS NOT NULL GROUP BY gap ORDER BY n DESC, abs(gap) LIMIT 50"""
            )
            if not gaps or not columns:
                continue
            if gaps[0][0] == 0 and gaps[0][1] >= 0.9 * gaps[0][2]:
                return None
            # Data that repeats daily has look-alikes at every whole day, shifted or not.
            gap, count, probed = next((found for found in gaps if found[0] % _DAY), gaps[0])
            rivals = max(
                (n for other, n, _ in gaps if other % _DAY and (other - gap) % _DAY), default=0
            )
            if gap % _DAY == 0:
                sure = columns == self._timeless or (columns == self._key and self._irregular)
                plausible = gap and sure and not self._recurring
            else:
                plausible = count > 1.5 * rivals
            if plausible and count >= max(3, 0.3 * probed):
                return int(gap)
        return None

    @cached_property
    def _irregular(self) -> bool:
        """Whether the times follow no timetable, so that the same time of day says something."""
        (irregular,) = self._job.row(
            "SELECT count(DISTINCT step) > 10 FROM (SELECT moment - lag(moment)"
            " OVER (ORDER BY moment) AS step FROM (FROM file_rows LIMIT 2000))"
        )
        return bool(irregular)

    @cached_property
    def _recurring(self) -> bool:
        """Whether the same keys, or with no key the same rows, are found day after day."""
        if not self._job.count("stray WHERE outside"):
            return False
        sign = signature(self._key or self._timeless)
        (share,) = self._job.row(
            f"""SELECT avg((days > 1)::INT) FROM (SELECT count(DISTINCT moment::DATE) AS days
            FROM (SELECT {sign} AS sign, moment FROM day_rows
                UNION ALL SELECT {sign}, moment FROM other_rows)
            WHERE sign IN (SELECT {sign} FROM file_rows ORDER BY h LIMIT {_SAMPLE_ROWS})
            GROUP BY sign)"""
        )
        return bool(share and share > 0.2)

    def _drop_unrelated(self) -> None:
        """Keep another day's row only if it could be one of this file's."""
        sign = self._timeless if self._dated else ["h"]
        rare = sum(c.unique for c in self._pairing.shared if c.kind != "time")
        telling = bool(self._key) or rare > 1
        if rare and not telling:
            # One rare value is found on another day now and then by chance, but not that of most.
            elsewhere = f"SELECT {signature(sign)} FROM stray WHERE outside"
            found = self._job.count(f"lost WHERE {signature(sign)} IN ({elsewhere})")
            telling = found >= max(2, self._job.count("lost") / 2)
        if (telling or rare) and self._job.count("stray WHERE outside") and not self._recurring:
            self._pairing.pair(sign, among="outside" if telling else "moment IS NULL")
        span = self._sides.span
        assert span is not None
        self._pairing.keep(
            "stray",
            "WHERE NOT outside OR moment IS NULL OR h IN (SELECT h FROM paired)"
            f" OR moment IN (SELECT moment FROM lost WHERE NOT {within('moment', span)})",
        )
