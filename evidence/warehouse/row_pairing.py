"""Pairs each row of the file with the row of the table that it became.

Rows that hash alike cancel out first. What is left of the file is `lost` and of the table `stray`.
Each further step moves rows from those two into `pairs`, where a file's values are `f0`, `f1`...
and the table's `t0`, `t1`... A stray row is `outside` if the table has it on another day.
"""

import math
import operator
from collections import Counter
from collections.abc import Sequence

from evidence.warehouse.columns import Shared
from evidence.warehouse.days import within
from evidence.warehouse.sides import SMALL_ROWS, Sides

_SAMPLE_ROWS = 100
_CANDIDATE_ROWS = 3000
_JOIN_SAMPLE_ROWS = 20_000
_MOST_PASSES = 12
_NO_BALANCE = "CREATE TABLE balance (h UBIGINT, surplus BIGINT, copies BIGINT)"
# What a loader may have done to a value, for rows that nothing else tells apart.
_DAMAGES = {
    "number": (
        *("trunc({})", "round({})", "round_even({}, 0)", "floor({})", "round({}, 1)"),
        *("trunc({}, 1)", "round({}, 2)", "{} * 100", "{} / 100", "{} * 1000", "{} / 1000", "-{}"),
    ),
    "time": tuple(f"date_trunc('{unit}', {{}})" for unit in ("second", "minute", "hour", "day")),
}


def signature(expressions: Sequence[str]) -> str:
    return f"hash({', '.join(expressions) or '0'})"


class RowPairing:
    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.job = sides.job
        self.shared = sides.columns.shared
        self.key = sides.columns.key
        self.values = ", ".join(column.v for column in self.shared)
        # The count and sums of repeated rows that were set aside, and are in no table here.
        self.repeats: dict[str, float] = {}
        # Microseconds by which the day's own rows moved.
        self.shift: int | None = None

    def start(self) -> None:
        is_large = self.key and self.sides.file_count >= SMALL_ROWS
        quick = is_large and (self._pair_shifted_day() or self._join_once())
        if not quick:
            self._cancel_equal_rows()
        row = self._pair_row(merged=False)
        self.job.run(f"CREATE TABLE paired AS SELECT {row} FROM lost l, stray s LIMIT 0")
        joined = " UNION ALL BY NAME FROM joined_pairs" if quick else ""
        self.job.run(f"CREATE VIEW pairs AS FROM paired{joined}")

    def set_aside_exact_repeats(self) -> int:
        """Drop the file's further copies of a row that the table has, and return how many."""
        kept = "h IN (SELECT h FROM balance WHERE surplus > 0 AND copies = surplus + 2)"
        if not (self.key and self.job.count(f"lost WHERE {kept}")):
            return 0
        dropped = self.sides.drop_from_file(f"WHERE id IN (SELECT id FROM lost WHERE {kept})")
        self.job.run(f"DELETE FROM lost WHERE {kept}; DELETE FROM balance WHERE {kept}")
        return dropped

    def _pair_shifted_day(self) -> bool:
        """The short way for a wrong time zone: the sums of the hashes agree once times are moved.

        False unless every row moved alike, and nothing else happened to any.
        """
        sides, dated = self.sides, self.sides.date_shared
        if not dated or not sides.span or not (shift := self._shift_in_sample()):
            return False
        by = f"to_microseconds({shift})"
        moved = f"(SELECT * REPLACE ({dated.v} + {by} AS {dated.v}) FROM file_rows)"
        is_own = within(f"moment - {by}", sides.span)
        sides.load_other_days()
        landed = f"(FROM day_rows UNION ALL FROM other_rows) WHERE {is_own}"
        digest = f"SELECT count(*), sum({sides.row_hash}) FROM"
        if self.job.row(f"{digest} {moved}") != self.job.row(f"{digest} {landed}"):
            return False
        self.shift = shift
        for name, rows in (
            ("lost", "file_rows LIMIT 0"),
            ("stray", f"day_rows WHERE NOT {is_own}"),
        ):
            row = f"{self._row_of(name)}, false AS outside"
            self.job.run(f"CREATE TABLE {name} AS SELECT {row} FROM {rows}")
        cells = "".join(f", {c.v} AS f{c.index}, {c.v} AS t{c.index}" for c in sides.measures)
        self.job.run(
            f"{_NO_BALANCE}; CREATE VIEW joined_pairs AS SELECT id{cells}, false AS merged,"
            f" moment AS f{dated.index}, moment + {by} AS t{dated.index}, moment AS f_moment,"
            f" moment + {by} AS t_moment, NOT {within('t_moment', sides.span)} AS outside"
            " FROM file_rows"
        )
        return True

    def _shift_in_sample(self) -> int | None:
        least, most = self.job.row(
            "SELECT min(gap), max(gap) FROM (SELECT epoch_us(s.moment) - epoch_us(l.moment) AS gap"
            f" FROM {self._sample})"
        )
        return int(least) if least and least == most else None

    @property
    def _sample(self) -> str:
        """Some of the table's rows, `s`, each beside the file's row of its key, `l`."""
        first = f"(FROM day_rows LIMIT {_JOIN_SAMPLE_ROWS})"
        return f"file_rows l JOIN {first} s USING ({self.sides.key})"

    def _join_once(self) -> bool:
        """The short way for a large table: one join that carries only the damaged columns.

        A sample shows which those are. Rows join on all the others, so whatever the sample missed
        ends up in `lost` and `stray`. False if the rows cannot be joined one to one.
        """
        damaged = self._damaged_in_sample()
        if damaged is None:
            return False
        sound = signature(
            [*(column.v for column in self.shared if column not in damaged), "odd::VARCHAR"]
        )
        narrow = f"SELECT id::UINTEGER AS id, {sound} AS sign{''.join(f', {c.v}' for c in damaged)}"
        cells = "".join(f", l.{c.v} AS f{c.index}, s.{c.v} AS t{c.index}" for c in damaged)
        self.job.run(
            f"CREATE TABLE joined AS SELECT l.id, s.id AS stray_id{cells} FROM"
            f" ({narrow} FROM file_rows) l FULL JOIN ({narrow} FROM day_rows) s USING (sign)"
        )
        changed = " OR ".join(f"f{c.index} IS DISTINCT FROM t{c.index}" for c in damaged) or "false"
        ours, theirs = self.job.row("SELECT count(id), count(stray_id) FROM joined")
        repeated = ours > self.sides.file_count
        # With no day to go by, a second copy may have come from another day's file.
        if theirs > self.sides.day_count or (repeated and not self.sides.span):
            self.job.run("DROP TABLE joined")
            return False
        if repeated:
            self._set_aside_repeats(changed)
        for name, rows, own, other in (
            ("lost", "file_rows", "id", "stray_id"),
            ("stray", "day_rows", "stray_id", "id"),
        ):
            self.job.run(
                f"CREATE TABLE {name} AS SELECT {self._row_of(name)}, false AS outside"
                f" FROM {rows} SEMI JOIN (SELECT {own} AS id FROM joined"
                f" WHERE joined.{other} IS NULL)"
                " USING (id)"
            )
        self.job.run(
            f"{_NO_BALANCE};"
            "CREATE VIEW joined_pairs AS SELECT *, false AS outside, false AS merged FROM joined"
            f" WHERE id IS NOT NULL AND stray_id IS NOT NULL AND ({changed})"
        )
        return True

    def _damaged_in_sample(self) -> list[Shared] | None:
        """None if it takes whole rows: most columns differ, fields merged, or versions differ."""
        tests = ", ".join(f"bool_or(l.{c.v} IS DISTINCT FROM s.{c.v})" for c in self.shared)
        texts = [column.v for column in self.shared if column.kind == "text"]
        grown = " OR ".join(f"(s.{v} <> l.{v} AND starts_with(s.{v}, l.{v}))" for v in texts)
        version = self.sides.version if self.sides.mode != "append" else None
        other = f"count(DISTINCT l.{version.v} = s.{version.v}) > 1" if version else "false"
        *seen, merged, has_other_versions = self.job.row(
            f"SELECT {tests}, bool_or({grown or 'false'}), {other} FROM {self._sample}"
        )
        damaged = [column for column in self.shared if seen[column.index]]
        is_by_row = merged or has_other_versions or len(damaged) > len(self.shared) / 2
        return None if is_by_row else damaged

    def _set_aside_repeats(self, changed: str) -> None:
        """Of the rows that joined one of the file's, keep the first, or the first undamaged."""
        order = f"(({changed})::BIGINT << 32) + stray_id"
        self.job.run(
            "CREATE TABLE repeats AS SELECT stray_id AS id FROM joined JOIN"
            f" (SELECT id, min({order}) AS kept FROM joined WHERE id IS NOT NULL"
            f" GROUP BY id HAVING count(*) > 1) USING (id) WHERE {order} > kept"
        )
        self.repeats = self.sides.totals("day_rows SEMI JOIN repeats USING (id)")
        self.job.run(
            f"DELETE FROM joined WHERE ({changed}) AND stray_id IN (FROM repeats);"
            " DROP TABLE repeats"
        )

    def _cancel_equal_rows(self) -> None:
        self.job.run(
            "CREATE TABLE balance AS SELECT h, sum(side)::BIGINT AS surplus, count(*) AS copies"
            " FROM (SELECT h, 1 AS side FROM file_rows UNION ALL SELECT h, -1 FROM day_rows)"
            " GROUP BY h HAVING surplus <> 0"
        )
        for name, rows, sign in (("lost", "file_rows", ""), ("stray", "day_rows", "-")):
            row = self._row_of(name)
            # Of several equal rows, the last ones are taken to be the odd ones out.
            self.job.run(
                f"CREATE TABLE {name} AS SELECT {row}, false AS outside FROM {rows}"
                f" SEMI JOIN (FROM balance WHERE {sign}surplus = copies) USING (h)"
            )
            partly = f"(FROM balance WHERE {sign}surplus > 0 AND {sign}surplus < copies)"
            if self.job.count(partly):
                self.job.run(
                    f"INSERT INTO {name} SELECT {row}, false FROM {rows} JOIN {partly} USING (h)"
                    f" QUALIFY row_number() OVER (PARTITION BY h ORDER BY id DESC) <= {sign}surplus"
                )

    def _row_of(self, name: str) -> str:
        others = self.sides.columns.file_only if name == "lost" else ()
        # Hashed afresh, or DuckDB would hash every row before it picks these few.
        row = f"id, {self.sides.row_hash} AS h, {self.values}, odd, moment"
        return row + "".join(f", x{at}" for at in others)

    @property
    def open(self) -> bool:
        return bool(self.job.count("lost") and self.job.count("stray"))

    def pair(
        self,
        ours: Sequence[str],
        theirs: Sequence[str] | None = None,
        among: str = "true",
        merged: bool = False,
        by_value: bool = True,
    ) -> None:
        """Pair one to one the lost and stray rows whose expressions agree.

        Where several do, it is in order of value, which most damage keeps; or else of position.
        """
        if not self.open:
            return
        sides = [
            f"(SELECT *, {signature(ours)} AS sign FROM lost)",
            f"(SELECT *, {signature(theirs or ours)} AS sign FROM stray WHERE {among})",
        ]
        if not self.job.count(f"(FROM {sides[0]} SEMI JOIN {sides[1]} USING (sign) LIMIT 1)"):
            return
        on = "l.sign = s.sign"
        if self.job.count("stray") < SMALL_ROWS or any(map(self._repeats, sides)):
            order = f"outside, {self.values}, id" if by_value else "outside, id"
            turn = f"row_number() OVER (PARTITION BY sign ORDER BY {order})"
            sides = [
                f"(SELECT *, {turn} AS turn FROM {side} SEMI JOIN {other} USING (sign))"
                for side, other in (sides, sides[::-1])
            ]
            on += " AND l.turn = s.turn"
        row = self._pair_row(merged=merged)
        self.job.run(f"INSERT INTO paired SELECT {row} FROM {sides[0]} l JOIN {sides[1]} s ON {on}")
        for name, paired in (("lost", "id"), ("stray", "stray_id")):
            self.keep(name, f"ANTI JOIN (SELECT {paired} AS id FROM paired) USING (id)")

    def keep(self, name: str, clauses: str) -> None:
        self.job.run(f"CREATE OR REPLACE TABLE {name} AS FROM {name} {clauses}")

    def pair_the_rest(self) -> None:
        if self.key:
            # If ids sit on the wrong rows, the other columns know better than the key.
            self._pair_by_likeness()
            self.pair([column.v for column in self.key], among=f"{self.key[0].v} IS NOT NULL")
            self._pair_by_likeness()
            return
        self.pair([self._roughly(column, column.v) for column in self.shared])
        self._pair_by_known_damage()
        for _ in range(3):
            self._pair_by_likeness()
        self._pair_by_all_but_one()
        self._pair_by_one()

    def _pair_by_likeness(self) -> None:
        """Pair on the columns in which stray rows agree with the lost rows most like them."""
        if not self.open:
            return
        rows, lost = self.sides.file_count, self.job.count("lost")
        bits = [column.bits(rows) for column in self.shared]
        agree = [f"l.{column.v} IS NOT DISTINCT FROM s.{column.v}" for column in self.shared]
        likeness = " + ".join(
            f"({same})::INT * {n:.3f}" for same, n in zip(agree, bits, strict=True)
        )
        # On a tie the key decides.
        likeness += "".join(f" + ({agree[column.index]})::INT" for column in self.key)
        self.job.run(
            f"CREATE OR REPLACE TABLE probe AS FROM stray WHERE {self._no_copy}"
            f" ORDER BY h LIMIT {_SAMPLE_ROWS}"
        )
        telling = [*self.key[:1], *sorted(self.shared, key=lambda c: -bits[c.index])[:3]]
        candidates = " UNION ALL ".join(
            f"(FROM lost SEMI JOIN probe USING ({column.v}) LIMIT {_CANDIDATE_ROWS})"
            for column in dict.fromkeys(telling)
        )
        found = self.job.rows(
            f"SELECT arg_max([{', '.join(agree)}], {likeness}) FROM probe s,"
            f" ({'FROM lost' if lost <= _CANDIDATE_ROWS else candidates}) l GROUP BY s.id"
        )
        total = sum(bits) - sum(bits[column.index] for column in self.key)
        passes = []
        masks = Counter(tuple(mask) for (mask,) in found).most_common(_MOST_PASSES)
        for mask, _ in masks:
            same = [column for column in self.shared if mask[column.index]]
            weight = sum(bits[column.index] for column in same)
            # Rows with different keys need more in common than one rare value.
            lone = self.key and sum(bits[column.index] >= 3 for column in same) < 2
            enough = max(math.log2(lost) + 3, total / (2 if lone else 3))
            if weight >= enough and not (self.key and {*self.key} <= {*same}):
                # Rows alike in other columns than most are may be so by chance, and come last.
                unusual = not all(map(operator.ge, mask, masks[0][0]))
                passes.append((unusual, -weight, [column.v for column in same]))
        for *_, columns in sorted(passes):
            self.pair(columns, among=self._no_copy)

    def _pair_by_known_damage(self) -> None:
        """Find, column by column, the damage that would turn most lost rows into stray ones."""
        if not self.open or self.job.count("lost") > SMALL_ROWS:
            return
        ours: list[str] = []
        theirs: list[str] = []
        for column in sorted(self.shared, key=lambda column: -column.distinct):
            values = [column.v, *(d.format(column.v) for d in _DAMAGES.get(column.kind, ()))]
            if column.kind == "text":
                values.append(f"trim({column.v}[:(SELECT max(length({column.v})) FROM stray)])")
            values.append(f"nullif({column.v}, {column.v})")
            theirs.append(self._roughly(column, column.v))
            best, most = None, 0.5
            for value in (self._roughly(column, value) for value in values):
                if most < 1 and (share := self._share_explained([*ours, value], theirs)) > most:
                    best, most = value, share
            if best is None:
                return
            ours.append(best)
        self.pair(ours, theirs, by_value=False)

    def _pair_by_all_but_one(self) -> None:
        if not self.open:
            return
        if len(self.shared) == 1:
            if self.job.count("lost") == self.job.count(f"stray WHERE {self._no_copy}"):
                self.pair([], among=self._no_copy, by_value=False)
            return
        fewer = [[c.v for c in self.shared if c is not column] for column in self.shared]
        shares = [self._share_explained(columns, columns) for columns in fewer]
        if max(shares) >= 0.8:
            self.pair(fewer[shares.index(max(shares))], among=self._no_copy)

    def _pair_by_one(self) -> None:
        """Rows with several faults may have kept a single rare value, which then acts as a key."""
        rare = sorted((c for c in self.shared if c.unique), key=lambda c: c.kind != "time")
        if not rare or not self.open:
            return
        for column in rare:
            (found,) = self.job.row(
                f"SELECT count(*) FROM stray WHERE {column.v} IN (SELECT {column.v} FROM lost)"
                f" AND {self._no_copy}"
            )
            if found >= max(3, 0.8 * min(self.job.count("lost"), self.job.count("stray"))):
                self.pair([column.v], among=f"{column.v} IS NOT NULL AND {self._no_copy}")
                return

    def _share_explained(self, ours: list[str], theirs: list[str]) -> float:
        """The share of the fewer rows, lost or stray, that `pair` would take."""
        lost, stray = f"{signature(ours)} FROM lost", f"{signature(theirs)} FROM stray"
        paired = self.job.count(f"(SELECT {lost} INTERSECT ALL SELECT {stray})")
        return paired / min(self.job.count("lost"), self.job.count("stray"))

    def _repeats(self, side: str) -> bool:
        return bool(self.job.row(f"SELECT count(*) > count(DISTINCT sign) FROM {side}")[0])

    @staticmethod
    def _roughly(column: Shared, value: str) -> str:
        return (
            f"try_cast({value} AS FLOAT)"
            if column.kind == "number" and not column.identifies
            else value
        )

    @property
    def _no_copy(self) -> str:
        """A second copy of a good row is a duplicate, not some other row damaged."""
        return "h NOT IN (SELECT h FROM balance WHERE abs(surplus) < copies)"

    def _pair_row(self, *, merged: bool) -> str:
        cells = ", ".join(f"l.{c.v} AS f{c.index}, s.{c.v} AS t{c.index}" for c in self.shared)
        return (
            f"l.id, s.id AS stray_id, s.h, s.outside, {merged} AS merged, {cells},"
            " l.odd AS f_odd, s.odd AS t_odd, l.moment AS f_moment, s.moment AS t_moment"
        )
