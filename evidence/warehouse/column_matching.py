"""Which of a file's columns is which of the table's: by name, then by the values they hold."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from evidence.warehouse.days import TableSample
from evidence.warehouse.files import File
from evidence.warehouse.job_context import JobContext, Sample
from evidence.warehouse.values import filled, folded, guessed_spelling
from infra.warehouse import literal

_ENOUGH_ROWS = 20
_LOOKED_UP_ROWS = 200
_UNIT = re.compile(
    r"(?i)cents$|(^|[\W_])(pence|minor|micros|millis|ms|s|secs?|seconds|k?g|k?m|pct|bps|[km]b)$"
)
_ZONE = re.compile(r"(?i)utc|gmt|local")
_CURRENCY = re.compile(r"(?i)(usd|eur|gbp)$")
_FACTORS = (100, 0.01, 1000, 0.001, 1e6, 1e-6)

# Values as Python's own: a float, a datetime, a string or None.
Row = tuple[Any, ...]
# A value of the file, and the table's in the same row.
Cells = list[tuple[Any, Any]]


@dataclass
class Matches:
    """Each maps a position in the table. `pairs` and `suspects` give one in the file."""

    pairs: dict[int, int] = field(default_factory=dict)
    # Where the names say that the loader converts a unit, as from amount_cents to amount.
    factors: dict[int, float] = field(default_factory=dict)
    # Columns that may be one, but are too unlike to blame a loader for the difference.
    suspects: dict[int, int] = field(default_factory=dict)

    def following(self, earlier: "Matches", wanted: set[int]) -> "Matches":
        """Damage can hide what a renamed column holds, so an earlier day's matches come first."""
        taken = earlier.pairs.values()
        pairs = {own: at for own, at in self.pairs.items() if at not in taken} | earlier.pairs
        factors = {own: n for own, n in self.factors.items() if own not in earlier.pairs}
        # What was as unlike on that day is the loader's own work.
        suspects = {
            own: at
            for own, at in self.suspects.items()
            if own in wanted and own not in pairs and at not in pairs.values()
        }
        return Matches(pairs, factors | earlier.factors, suspects)


def alike(one: str, other: str) -> bool:
    a, b = folded(one), folded(other)
    within = min(len(a), len(b)) > 1 and (a in b or b in a)
    return within or SequenceMatcher(None, a, b).ratio() > 0.7


class ColumnMatcher:
    def __init__(
        self, job: JobContext, file: File, sample: Sample, seen: TableSample, day: date
    ) -> None:
        self._job = job
        self._file = file
        self._sample = sample
        self._seen = seen
        self._day = day
        self._ours = file.raw.names
        self._theirs = [column.name for column in seen.table.columns]
        self._named = self._by_name()
        self.open = [
            (own, at)
            for own in range(len(self._theirs))
            for at in range(len(self._ours))
            if own not in self._named and at not in self._named.values()
            if not self._both_count_up(own, at)
        ]

    @property
    def was_loaded(self) -> bool:
        """Whether rows of the file are found in the table, so that unlike values mean something."""
        return len(self._rows) > 2

    def match(self) -> Matches:
        found = Matches(dict(self._named))
        # A place in a line of a log may hold the table's value in most lines and not in all.
        strict = self._file.format == "lines"
        scores = {pair: self._score(*pair) for pair in self.open}
        for own, at in sorted(scores, key=lambda pair: (-scores[pair], not self._hinted(*pair))):
            if own in found.pairs or at in found.pairs.values():
                continue
            if scores[own, at] >= (0.94 if strict else 0.5 if self._hinted(own, at) else 0.85):
                found.pairs[own] = at
                found.suspects.pop(own, None)
                if (factor := self._conversion(own, at)) != 1:
                    found.factors[own] = factor
            elif (scores[own, at] >= 0.3 and not strict) or self._could_be(own, at):
                found.suspects.setdefault(own, at)
        found.suspects = {
            own: at for own, at in found.suspects.items() if at not in found.pairs.values()
        }
        return found

    def _by_name(self) -> dict[int, int]:
        mapped = self._job.overrides(self._seen.table.name).get("columns", {})
        renamed = {folded(old): new for old, new in mapped.items()}
        own_names = [name if self._file.named else "" for name in self._ours]
        names = [renamed.get(folded(a), b) for a, b in zip(self._ours, own_names, strict=True)]
        pairs: dict[int, int] = {}
        for spelling in (str, folded):
            for own, column in enumerate(self._theirs):
                for at, name in enumerate(names):
                    if spelling(name) == spelling(column) and at not in pairs.values():
                        pairs.setdefault(own, at)
        # A nested field, such as payment.amount, may be loaded under its last name.
        leaves = [folded(name.rpartition(".")[2]) for name in names]
        for own, column in enumerate(self._theirs):
            if self._file.nests and leaves.count(folded(column)) == 1:
                at = leaves.index(folded(column))
                if at not in pairs.values():
                    pairs.setdefault(own, at)
        return pairs

    def _both_count_up(self, own: int, at: int) -> bool:
        """A generated id counts up as a line number does, and may start level with it."""
        counts = [row[at] for row in self._sample[:2]] in (["0", "1"], ["1", "2"])
        return counts and self._generated(own) and not alike(self._ours[at], self._theirs[own])

    def _hinted(self, own: int, at: int) -> bool:
        ours, theirs = self._ours[at], self._theirs[own]
        converted = _CURRENCY.search(theirs) and not _CURRENCY.search(ours)
        return not self._file.named or (alike(ours, theirs) and not converted)

    def _cells(self, own: int, at: int) -> Cells:
        return [(a[at], b[own]) for a, b in self._rows if None not in (a[at], b[own])]

    def _score(self, own: int, at: int) -> float:
        """The share of values that agree, or differ in a way that loaders are known for."""
        cells = self._cells(own, at)
        kinds = len({ours for ours, _ in cells})
        if not cells or type(cells[0][0]) is not type(cells[0][1]):
            return 0
        if kinds < 2 and not self._hinted(own, at):
            return 0
        unequal = [(ours, theirs) for ours, theirs in cells if ours != theirs]
        if unequal and len({*self._seen.values(own)}) < 2:
            return 0  # A tag that the loader adds may be the commonest value of some column.
        damaged = self._damaged(own, at, unequal) if unequal and kinds > 1 else 0
        if kinds >= 10 and not self._generated(own):
            damaged = max(damaged, self._shuffled(own, at, unequal))
        # Columns of few values agree now and then by chance.
        equal = len(cells) - len(unequal)
        if kinds < 10 and not self._hinted(own, at) and equal + damaged < 0.75 * len(cells):
            return 0
        return (equal + 0.95 * damaged) / max(3, len(cells))

    def _damaged(self, own: int, at: int, cells: Cells) -> int:
        if isinstance(cells[0][0], str):
            return _cut_short(cells)
        if isinstance(cells[0][0], float):
            return max(_scaled(factor, cells) for factor in (1, *_FACTORS))
        names = f"{self._ours[at]} {self._theirs[own]}"
        stamps = any(t.stamps_loading for t in self._seen.times if t.name == self._theirs[own])
        gap, count = Counter(theirs - ours for ours, theirs in cells).most_common(1)[0]
        shifted = count > 2 and abs(gap) <= timedelta(days=1)
        return count if shifted and not stamps and not _ZONE.search(names) else 0

    def _shuffled(self, own: int, at: int, cells: Cells) -> int:
        """How many of the table's values are the file's, on other rows."""
        ours = Counter(row[at] for row in self._typed_sample)
        theirs = Counter(theirs for _, theirs in cells)
        # Any two columns of small whole numbers have the same values.
        small = all(isinstance(value, float) and value in range(1000) for value in theirs)
        found = (ours & theirs).total()
        return found if found > 0.8 * len(cells) and (not small or self._hinted(own, at)) else 0

    def _conversion(self, own: int, at: int) -> float:
        ours, theirs = _unit(self._ours[at]), _unit(self._theirs[own])
        cells = self._cells(own, at)
        if ours == theirs or not self._file.named or not isinstance(cells[0][0], float):
            return 1
        factor = max((1, *_FACTORS), key=lambda factor: _scaled(factor, cells))
        # Whole cents among the table's dollars are a conversion that was forgotten.
        cents = (ours, theirs) == ("cents", None)
        return 0.01 if cents and any(map(_has_decimals, self._seen.values(own))) else factor

    def _could_be(self, own: int, at: int) -> bool:
        """Though no rows agree: two measures, the same texts, or one kind and a like name."""
        ours, theirs = filled(row[at] for row in self._sample), self._seen.values(own)
        kind = guessed_spelling(self._ours[at], ours, self._day).kind
        never_filled = not theirs and len(self._seen.rows) > 1.5 * len(self._sample)
        if len({*ours}) < 2 or never_filled:
            return False
        if kind == "number" and any(map(_has_decimals, ours)):
            declared = re.search("REAL|DOUB|FLOAT|NUM|DEC", self._seen.table.columns[own].type)
            if declared or any(map(_has_decimals, theirs)):
                return True
        if kind == "text" and len({*ours} & {*theirs}) >= 10:
            return True
        return (
            self._file.named
            and alike(self._ours[at], self._theirs[own])
            and kind == guessed_spelling(self._theirs[own], theirs, self._day).kind != "time"
            and min(len({*ours}), len({*theirs})) > 2
            and not self._generated(own)
            and self._theirs[own].lower() != "id"
        )

    def _generated(self, own: int) -> bool:
        values = {*self._seen.values(own)}
        counts = len(values) > len(self._seen.rows) / 3 and {"1", "2", "3"} <= values
        return counts or self._seen.table.primary_key == (self._theirs[own],)

    @cached_property
    def _typed_sample(self) -> list[Row]:
        return self._typed(self._ours, self._sample)

    @cached_property
    def _rows(self) -> list[tuple[Row, Row]]:
        """Rows of the file, each with the row of the table that it became."""
        ours, anchors = self._typed_sample, [*self._named.items(), *self.open]
        rows = _same_rows(ours, self._typed(self._theirs, self._seen.rows), anchors)
        if self._seen.whole or (len(rows) >= min(_ENOUGH_ROWS, len(ours)) and _agree(rows)):
            return rows
        found = _same_rows(ours, self._typed(self._theirs, self._looked_up()), anchors)
        return max(rows, found, key=_in_common)

    def _looked_up(self) -> Sample:
        """Rows of the table that have a rare value of the file's first rows."""
        rare = [
            value
            for column in zip(*self._sample[:_LOOKED_UP_ROWS], strict=True)
            if len({*column}) > 0.9 * len(column)
            for value in filled(column)
            if len(value) < 80 and value.isprintable()
        ]
        client = self._job.client
        tests = [
            f"{client.as_text(column.sql)} IN ({', '.join(map(client.literal, rare))})"
            for own, column in enumerate(self._seen.table.columns)
            if len({*self._seen.values(own)}) > len(self._seen.rows) / 4
        ]
        if not rare or not tests:
            return []
        clauses = f"WHERE {self._seen.near} AND ({' OR '.join(tests)})"
        return self._job.sample(self._job.fetch_all(self._seen.table, clauses))

    def _typed(self, names: Sequence[str], rows: Sample) -> list[Row]:
        cells = ", ".join(
            guessed_spelling(name, filled(row[at] for row in rows), self._day).sql(f"r[{at + 1}]")
            for at, name in enumerate(names)
        )
        listed = f"""from_json({literal(json.dumps(rows))}, '[["VARCHAR"]]')"""
        return self._job.rows(f"SELECT {cells} FROM (SELECT unnest({listed}) AS r)")


def _same_rows(
    ours: list[Row], theirs: list[Row], anchors: list[tuple[int, int]]
) -> list[tuple[Row, Row]]:
    """Rows of the two samples that a rare value shows to be the same row."""
    best: list[tuple[Row, Row]] = []
    for own, at in anchors:
        counts = Counter(row[at] for row in ours)
        rare = {row[at]: row for row in ours if counts[row[at]] == 1 and row[at] is not None}
        found: dict[Any, list[Row]] = {}
        for row in theirs:
            if row[own] in rare:
                found.setdefault(row[own], []).append(row)
        # Ids may start again each day: of several rows, take the one that has most in common.
        rows = [
            max(((rare[value], row) for row in others), key=lambda pair: _in_common([pair]))
            for value, others in found.items()
        ]
        best = max(best, rows, key=_in_common)
    return best


def _in_common(rows: list[tuple[Row, Row]]) -> float:
    """Values that rows share. The one that they were matched by says little."""
    return sum(len({*a} & {*b} - {None}) - 0.9 for a, b in rows)


def _agree(rows: list[tuple[Row, Row]]) -> bool:
    return _in_common(rows) > len(rows)


def _unit(name: str) -> str | None:
    found = _UNIT.search(name)
    return found and folded(found[0])


def _has_decimals(value: str) -> bool:
    return bool(re.fullmatch(r"\D{0,2}[\d,]*[.,]\d*[1-9]\d*\D{0,2}", value))


def _scaled(factor: float, cells: Cells) -> int:
    """How many values were multiplied by the factor, with decimals lost before or after."""
    return sum(
        _about(ours * factor, theirs) or _about(ours, round(theirs / factor, 9))
        for ours, theirs in cells
    )


def _about(ours: float, theirs: float) -> bool:
    return math.isclose(ours, theirs, rel_tol=1e-6) or any(
        theirs == round(theirs, places) and abs(ours - theirs) < min(10**-places, abs(ours) / 2)
        for places in range(5)
    )


def _cut_short(cells: Cells) -> int:
    """Cut at one width and within words. A first name is not a name cut short."""
    width = max(len(theirs) for _, theirs in cells)
    cut = [ours for ours, theirs in cells if ours[:width].strip() == theirs]
    within_words = sum(ours[width - 1 : width + 1].isalnum() for ours in cut)
    return len(cut) if within_words > len(cut) / 3 else 0
