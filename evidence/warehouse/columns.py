"""The columns that a file and its table share: how each side spells them, and which is the key."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from domain.errors import BadInput
from evidence.warehouse import values as spelled
from evidence.warehouse.column_matching import Matches
from evidence.warehouse.days import TableSample
from evidence.warehouse.files import File
from evidence.warehouse.job_context import Sample
from evidence.warehouse.values import Kind, Spelling, filled, folded, mostly

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|uuid|guid|no|nr|num|number|ref|sku|code|pk)$)|[a-z]I[dD]$"
)
_PARTY = re.compile(r"user|customer|client|account|member|product|store|merchant|device|session")
_CODE_NAME = re.compile(
    r"\b(version|release|zip|zipcode|postal|postcode|plz|phone|mobile|tel|msisdn|iban|ean|upc|gtin"
    r"|isbn|ssn|account)$"
)
_MEASURE_NAME = re.compile(r"amount|amt|qty|quantity|price|count|total|cents|cost|value|balance")
_DECLARED_TEXT = re.compile(r"CHAR|TEXT|STRING")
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
    # How far the table's number may be from the file's.
    tolerance: float = 0

    @property
    def v(self) -> str:
        return f"v{self.index}"

    @property
    def unique(self) -> bool:
        return self.distinct >= 0.9 * self.sampled

    @property
    def identifies(self) -> bool:
        return is_id(self.name)

    def bits(self, rows: int) -> float:
        """The information, in bits, in two rows agreeing in this column."""
        return math.log2(max(2, rows) if self.unique else max(1.1, self.distinct))


@dataclass
class Columns:
    shared: list[Shared] = field(default_factory=list)
    key: list[Shared] = field(default_factory=list)
    # By position in the file.
    file_only: dict[int, Spelling] = field(default_factory=dict)
    table_only: list[str] = field(default_factory=list)
    # Of those, the ones that may come from a column of the file, with its name.
    suspects: dict[str, str] = field(default_factory=dict)
    # Why a column that both sides have cannot be compared.
    doubts: list[str] = field(default_factory=list)

    def named(self, name: str) -> Shared | None:
        return next((column for column in self.shared if column.name.lower() == name.lower()), None)


class Aligner:
    def __init__(
        self, file: File, sample: Sample, seen: TableSample, day: date, overrides: dict[str, Any]
    ) -> None:
        self._file = file
        self._sample = sample
        self._seen = seen
        self._day = day
        self._overrides = overrides
        self._values = [filled(row[at] for row in sample) for at in range(len(file.raw.names))]

    def align(self, matches: Matches) -> Columns:
        pairs, names = matches.pairs, self._file.raw.names
        ignored = {folded(name) for name in self._overrides.get("ignore_columns", ())}
        columns = Columns(doubts=list(self._unused_settings()))
        for table_at, column in enumerate(self._seen.table.columns):
            if folded(column.name) in ignored:
                continue
            if table_at not in pairs:
                columns.table_only.append(column.name)
                if table_at in matches.suspects:
                    columns.suspects[column.name] = names[matches.suspects[table_at]]
                continue
            try:
                columns.shared.append(self._shared(len(columns.shared), table_at, matches))
            except BadInput as doubt:
                columns.doubts.append(f"{column.name} was not compared: {doubt}")
        for at, name in enumerate(names):
            if at not in pairs.values():
                numeric = spelled.kind_of(name, self._values[at]) == "number"
                mark = spelled.decimal_mark(self._values[at]) or "."
                columns.file_only[at] = Spelling("number", mark) if numeric else Spelling("text")
        columns.key = self._key(columns)
        return columns

    def _unused_settings(self) -> Iterator[str]:
        in_file = {folded(name) for name in self._file.raw.names}
        in_table = {folded(column.name) for column in self._seen.table.columns}
        for old, new in self._overrides.get("columns", {}).items():
            if folded(old) not in in_file:
                yield f"the setting columns maps {old}, which the file does not have"
            elif folded(new) not in in_table:
                yield f"the setting columns maps {old} to {new}, which the table does not have"
        for setting in ("tolerance", "scale"):
            for name in self._overrides.get(setting, {}):
                if folded(name) not in in_table:
                    yield f"the setting {setting} names {name}, which the table does not have"

    def _declared(self, setting: str, column: str) -> float | None:
        given = self._overrides.get(setting, {}).items()
        return next((float(n) for name, n in given if folded(name) == folded(column)), None)

    def _shared(self, index: int, table_at: int, matches: Matches) -> Shared:
        at, factor = matches.pairs[table_at], matches.factors.get(table_at, 1)
        column, name = self._seen.table.columns[table_at], self._file.raw.names[at]
        ours, theirs = self._values[at], self._seen.values(table_at)
        scale, tolerance = (self._declared(one, column.name) for one in ("scale", "tolerance"))
        is_measure = scale is not None or tolerance is not None
        kind = "number" if is_measure else _common_kind(column.name, column.type, ours, theirs)
        style = table_style = spelled.text_style(ours) if kind == "text" else ""
        if column.type.startswith("INTERVAL") or any(
            mostly(spelled.INTERVAL, values) for values in (ours, theirs)
        ):
            kind, style, table_style = "text", "interval", "interval"
        any_century = kind == "time" and mostly(spelled.SHORT_YEAR, ours)
        if kind == "number":
            style, table_style = self._decimal(ours), spelled.decimal_mark(theirs) or "."
        elif kind == "time":
            style = self._date_order(ours)
            table_style = spelled.time_style(theirs, self._day)
            if table_style == "ambiguous" or {style, table_style} == {"dmy", "mdy"}:
                table_style = style if set(ours) & set(theirs) else table_style
        return Shared(
            *(index, column.name, name, at, table_at, kind),
            in_file=Spelling(kind, style, self._file.raw.types[at], scale or factor, any_century),
            table_style=table_style,
            declared=column.type,
            distinct=len(set(ours)),
            sampled=len(self._sample),
            tolerance=tolerance or 0,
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
        unique = (c for c in columns.shared if c.unique or c.name in self._seen.table.unique)
        candidates = [column for column in unique if column.kind in ("number", "text")]
        # On a quiet day each customer orders once, and is still not the key of an order.
        table = self._seen.table.name.lower()
        candidates = [
            column
            for column in candidates
            if not (party := _PARTY.match(column.name.lower()))
            or party[0] in table
            or column.file_name.lower() == "id"
        ]
        leading = [
            column
            for column in candidates
            if column.file_at == 0 and mostly(r"[^.,\s]+", self._values[0], 1)
        ]
        return ([column for column in candidates if column.identifies] or leading)[:1]


def is_id(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def _is_code(name: str, declared: str, values: Sequence[str]) -> bool:
    """Whether digits are text here, so that 01234 is not 1234 and 1.10 is not 1.1."""

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, value) for value in values)

    words = spelled.words_of(name)
    is_named = is_id(name) or bool(_CODE_NAME.search(words))
    # A double holds 15 digits, and only a telephone number has a sign and so many.
    if has(r"-?\d{16,}|\+\d{8,}") or (is_named and has(r"\+\d+|\d+[eE]\d+")):
        return True
    if _DECLARED_NUMBER.match(declared):
        # A month, an hour or an amount may be padded, and loses nothing with its zeros.
        is_padded = has(r"0\d+" if is_named else r"0\d{3,}") and not _MEASURE_NAME.search(words)
        return is_padded or (is_named and has(r"\d+\.\d*[1-9]0+"))
    if has(r"0\d+"):
        return True
    decimals = {value for value in values if re.fullmatch(r"\d+\.\d+", value)}
    collide = len({*map(float, decimals)}) < len(decimals) and not _MEASURE_NAME.search(words)
    return bool(_DECLARED_TEXT.search(declared)) and (is_named or collide)


def _common_kind(name: str, declared: str, ours: Sequence[str], theirs: Sequence[str]) -> Kind:
    kinds = {spelled.kind_of(name, ours), spelled.kind_of(name, theirs)} - {None}
    if declared.endswith("]"):
        return "text"
    if declared.startswith(("DATE", "TIMESTAMP")) or ("time" in kinds and "text" not in kinds):
        return "time"
    if "flag" in kinds and "text" not in kinds:
        return "flag"
    typed = bool(_DECLARED_NUMBER.match(declared))
    if _is_code(name, declared, ours):
        return "text"
    ours_kind, theirs_kind = spelled.kind_of(name, ours), spelled.kind_of(name, theirs)
    if theirs_kind == "time" or (typed and theirs_kind == "number"):
        return theirs_kind
    return ours_kind or theirs_kind or "text"
