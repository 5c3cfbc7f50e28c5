"""Which of a file's columns is which of the table's, how each is spelled, and which is the key."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from domain.errors import BadInput
from evidence.warehouse import values as spelled
from evidence.warehouse.bench import Sample
from evidence.warehouse.days import Glimpse
from evidence.warehouse.files import File
from evidence.warehouse.values import Kind, Spelling, filled, folded, mostly

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|uuid|guid|no|nr|num|number|ref|sku|code|pk)$)|[a-z]I[dD]$"
)
_PARTY = re.compile(r"user|customer|client|account|member|product|store|merchant|device|session")
_DECLARED_NUMBER = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER|\d)?\b|REAL|DOUB|FLOAT|NUM|DEC")


@dataclass(frozen=True)
class Shared:
    """A column that both sides have. In SQL its value is called `v`."""

    index: int
    name: str
    file_name: str
    file_at: int
    table_at: int
    kind: Kind
    in_file: Spelling
    table_style: str
    declared: str
    # Distinct and all values in the file's sample.
    distinct: int
    sampled: int

    @property
    def v(self) -> str:
        return f"v{self.index}"

    @property
    def unique(self) -> bool:
        return self.distinct >= 0.9 * self.sampled

    @property
    def identifies(self) -> bool:
        return bool(_ID_NAME.search(self.name))

    def bits(self, rows: int) -> float:
        """How much it says that two rows agree in this column."""
        return math.log2(max(2, rows) if self.unique else max(1.1, self.distinct))


@dataclass
class Columns:
    shared: list[Shared] = field(default_factory=list)
    key: list[Shared] = field(default_factory=list)
    # By position in the file.
    file_only: dict[int, Spelling] = field(default_factory=dict)
    table_only: list[str] = field(default_factory=list)
    # Why a column that both sides have cannot be compared.
    doubts: list[str] = field(default_factory=list)

    def named(self, name: str) -> Shared | None:
        return next((column for column in self.shared if column.name.lower() == name.lower()), None)


def alike(one: str, other: str) -> bool:
    a, b = folded(one), folded(other)
    return (min(len(a), len(b)) > 1 and (a in b or b in a)) or SequenceMatcher(
        None, a, b
    ).ratio() > 0.7


class Aligner:
    def __init__(
        self, file: File, sample: Sample, seen: Glimpse, day: date, overrides: dict[str, Any]
    ) -> None:
        self._file = file
        self._sample = sample
        self._seen = seen
        self._day = day
        self._overrides = overrides
        self._values = [filled(row[at] for row in sample) for at in range(len(file.raw.names))]

    def pairs(self) -> dict[int, int]:
        """The position in the file of each position in the table."""
        pairs = self._by_name()
        return pairs | self._by_value(pairs)

    def align(self, earlier: Callable[[], dict[int, int]]) -> Columns:
        """`earlier` gives another day's pairs: damage can hide what a renamed column holds."""
        pairs, table = self.pairs(), self._seen.table
        unpaired = {c.name for at, c in enumerate(table.columns) if at not in pairs}
        if unpaired - {*table.primary_key} and len(pairs) < len(self._values):
            pairs = {own: at for own, at in earlier().items() if at not in pairs.values()} | pairs
        ignored = {folded(name) for name in self._overrides.get("ignore_columns", ())}
        columns = Columns()
        for table_at, column in enumerate(self._seen.table.columns):
            if folded(column.name) in ignored:
                continue
            if table_at not in pairs:
                columns.table_only.append(column.name)
                continue
            try:
                columns.shared.append(self._shared(len(columns.shared), pairs[table_at], table_at))
            except BadInput as doubt:
                columns.doubts.append(f"{column.name} was not compared: {doubt}")
        for at, name in enumerate(self._file.raw.names):
            if at not in pairs.values():
                numeric = spelled.kind_of(name, self._values[at]) == "number"
                mark = spelled.decimal_mark(self._values[at]) or "."
                columns.file_only[at] = Spelling("number", mark) if numeric else Spelling("text")
        columns.key = self._key(columns)
        return columns

    def _by_name(self) -> dict[int, int]:
        renamed = {folded(old): new for old, new in self._overrides.get("columns", {}).items()}
        names = [renamed.get(folded(name), name) for name in self._file.raw.names]
        pairs: dict[int, int] = {}
        for spelling in (str, folded) if self._file.named or renamed else ():
            for table_at, column in enumerate(self._seen.table.columns):
                for at, name in enumerate(names):
                    if spelling(name) == spelling(column.name) and at not in pairs.values():
                        pairs.setdefault(table_at, at)
        # A nested field, such as payment.amount, may be loaded under its last name.
        leaves = [folded(name.rpartition(".")[2]) for name in names]
        for table_at, column in enumerate(self._seen.table.columns):
            if self._file.format == "json" and leaves.count(folded(column.name)) == 1:
                at = leaves.index(folded(column.name))
                if at not in pairs.values():
                    pairs.setdefault(table_at, at)
        return pairs

    def _by_value(self, named: dict[int, int]) -> dict[int, int]:
        """Columns that the loader renames, or that have no name, are known by what they hold."""
        table = self._seen.table
        spare = [at for at in range(len(self._values)) if at not in named.values()]
        open_pairs = [
            (table_at, at)
            for table_at, column in enumerate(table.columns)
            for at in spare
            if table_at not in named
            # A generated id counts from 1, as a line number does.
            and (table.primary_key != (column.name,) or not self._counts_up(at, column.name))
        ]
        if not open_pairs:
            return {}
        ours, theirs = _canonical(self._sample), _canonical(self._seen.rows)
        rows = _same_rows(ours, theirs, list(named.items())) or _same_rows(ours, theirs, open_pairs)
        scored = []
        for table_at, at in open_pairs:
            hinted = not self._file.named or alike(
                self._file.raw.names[at], table.columns[table_at].name
            )
            cells = [(a[at], b[table_at]) for a, b in rows if a[at] is not None]
            score = sum(_agreement(*cell, hinted) for cell in cells) / max(3, len(cells))
            if score >= (0.5 if hinted else 0.9) and (hinted or len({a for a, _ in cells}) > 1):
                scored.append((-score, table_at, at))
        found: dict[int, int] = {}
        for _, table_at, at in sorted(scored):
            if at not in found.values():
                found.setdefault(table_at, at)
        return found

    def _counts_up(self, at: int, name: str) -> bool:
        return self._values[at][:2] == ["1", "2"] and not alike(self._file.raw.names[at], name)

    def _shared(self, index: int, at: int, table_at: int) -> Shared:
        column, name = self._seen.table.columns[table_at], self._file.raw.names[at]
        ours, theirs = self._values[at], self._seen.values(table_at)
        kind = _common_kind(column.name, column.type, ours, theirs)
        style = table_style = spelled.text_style(ours) if kind == "text" else ""
        if kind == "number":
            style, table_style = self._decimal(ours), spelled.decimal_mark(theirs) or "."
        elif kind == "time":
            style = self._date_order(ours)
            table_style = spelled.time_style(theirs, self._day)
            if table_style == "ambiguous" or {style, table_style} == {"dmy", "mdy"}:
                table_style = style if set(ours) & set(theirs) else table_style
        return Shared(
            *(index, column.name, name, at, table_at, kind),
            in_file=Spelling(kind, style, self._file.raw.types[at]),
            table_style=table_style,
            declared=column.type,
            distinct=len(set(ours)),
            sampled=len(self._sample),
        )

    def _decimal(self, values: Sequence[str]) -> str:
        if self._file.format == "parquet":
            return spelled.decimal_mark(values) or "."
        mark = self._overrides.get("decimal") or spelled.decimal_mark(values) or self._file_mark
        unclear = next((value for value in values if "," in value), None)
        if mark is None and unclear and self._file.delimiter != ",":
            raise BadInput(f"the comma in {unclear} may mark decimals or thousands; set decimal")
        return mark or "."

    @cached_property
    def _file_mark(self) -> str | None:
        numbers = [values for values in self._values if spelled.kind_of("", values) == "number"]
        marks = {spelled.decimal_mark(values) for values in numbers} - {None}
        return marks.pop() if len(marks) == 1 else None

    def _date_order(self, values: Sequence[str]) -> str:
        style = spelled.time_style(values, self._day)
        if style in ("dmy", "mdy", "ambiguous") and "date_order" in self._overrides:
            return str(self._overrides["date_order"])
        if style != "ambiguous":
            return style
        times = [others for others in self._values if spelled.kind_of("", others) == "time"]
        orders = {spelled.time_style(others, self._day) for others in times} & {"dmy", "mdy"}
        if len(orders) != 1:
            raise BadInput(f"{values[0]} may be day first or month first; set date_order")
        return orders.pop()

    def _key(self, columns: Columns) -> list[Shared]:
        if (wanted := self._overrides.get("key")) is not None:
            if absent := [name for name in wanted if not columns.named(name)]:
                raise BadInput(
                    f"the key {absent[0]} is not a column of both the file and the table"
                )
            return [column for name in wanted if (column := columns.named(name))]
        declared = [columns.named(name) for name in self._seen.table.primary_key]
        if declared and all(declared):
            return [column for column in declared if column]
        candidates = [c for c in columns.shared if c.kind in ("number", "text") and c.unique]
        # On a quiet day each customer orders once, and is still not the key of an order.
        table = self._seen.table.name.lower()
        candidates = [
            column
            for column in candidates
            if not (party := _PARTY.match(column.name.lower())) or party[0] in table
        ]
        leading = [
            column
            for column in candidates
            if column.file_at == 0 and mostly(r"[^.,\s]+", self._values[0], 1)
        ]
        return ([column for column in candidates if column.identifies] or leading)[:1]


def _common_kind(name: str, declared: str, ours: Sequence[str], theirs: Sequence[str]) -> Kind:
    kinds = {spelled.kind_of(name, ours), spelled.kind_of(name, theirs)} - {None}
    if declared.startswith(("DATE", "TIMESTAMP")) or ("time" in kinds and "text" not in kinds):
        return "time"
    if "flag" in kinds and "text" not in kinds:
        return "flag"
    # A double holds 15 digits. Zeros before a code matter in a column that could have kept them.
    if any(re.fullmatch(r"-?\d{16,}", value) for value in ours):
        return "text"
    typed = bool(_DECLARED_NUMBER.match(declared))
    if not typed and any(re.fullmatch(r"0\d+", value) for value in ours):
        return "text"
    ours_kind, theirs_kind = spelled.kind_of(name, ours), spelled.kind_of(name, theirs)
    if theirs_kind == "time" or (typed and theirs_kind == "number"):
        return theirs_kind
    return ours_kind or theirs_kind or "text"


def _canonical(rows: Sample) -> list[list[float | str | None]]:
    def plain(cell: str | None) -> float | str | None:
        text = (cell or "").strip()
        try:
            return float(text)
        except ValueError:
            return (
                re.sub(r"^([\d-]{10})[T ]([\d:]{8})(\.0+)?(Z|\+00(:00)?)?$", r"\1 \2", text) or None
            )

    return [[plain(cell) for cell in row] for row in rows]


def _same_rows(
    ours: list[list[Any]], theirs: list[list[Any]], anchors: list[tuple[int, int]]
) -> list[tuple[list[Any], list[Any]]]:
    """Rows of the two samples that a rare value shows to be the same row."""
    best: list[tuple[list[Any], list[Any]]] = []
    for table_at, at in anchors:
        counts = Counter(row[at] for row in ours)
        rare = {row[at]: row for row in ours if counts[row[at]] == 1 and row[at] is not None}
        found: dict[Any, list[list[Any]]] = {}
        for row in theirs:
            if row[table_at] in rare:
                found.setdefault(row[table_at], []).append(row)
        # Ids may start again each day: of several rows, take the one that has most in common.
        rows = [
            (rare[value], max(others, key=lambda row: len({*row} & {*rare[value]})))
            for value, others in found.items()
        ]
        best = max(best, rows, key=lambda pairs: sum(len({*a} & {*b}) for a, b in pairs))
    return best


def _agreement(ours: Any, theirs: Any, hinted: bool) -> float:
    """A column that lost its decimals on the way must still be recognised."""
    if ours == theirs:
        return 1
    numbers = isinstance(ours, float) and isinstance(theirs, float)
    cut = numbers and ours % 1 and abs(ours - theirs) < 1
    return 0.95 if cut and (hinted or abs(ours) > 3) else 0
