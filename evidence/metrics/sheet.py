"""The rows of a CSV file of metrics, however it was saved."""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import TYPE_CHECKING

import numpy as np
import orjson

from domain.clock import read_time as read_moment
from domain.errors import BadInput
from domain.text import DELIMITERS, delimiter_of
from evidence.metrics.columns import PLACE_LABELS, says_its_service
from evidence.prometheus.series import Floats

if TYPE_CHECKING:
    from _csv import Reader

_MISSING = {"", "-", "na", "n/a", "#n/a", "null", "none", "\\n"}
_TIME_NAMES = ("time", "timestamp", "_time", "ts", "datetime", "date")
_EDGE = rf'[ "]*(?:^|$|[{DELIMITERS}])[ "]*'
_HEADER = re.compile(rf"::|\{{\w+=|{_EDGE}(?:{'|'.join(_TIME_NAMES)}){_EDGE}", re.I)
_FORMAT = "expected a `time` column, then one column for each `service::metric`"


def read_time(text: str) -> float:
    """Unix time in seconds or a finer unit, or RFC 3339; UTC if it names no zone."""
    try:
        return read_moment(text).timestamp()
    except ValueError:
        forms = "Unix seconds or 2026-04-26T02:14:00Z"
        raise BadInput(f"{text[:40]!r} is not a time; give {forms}") from None


def _is_header(line: str) -> bool:
    has_fields = any(delimiter in line for delimiter in DELIMITERS)
    return has_fields and not line.startswith("# ") and _HEADER.search(line) is not None


class Sheet:
    """A CSV file's columns: the time, the labels that say whose a row is, and the measures."""

    def __init__(self, text: str) -> None:
        lines = text.splitlines()
        self._lines = list(dropwhile(lambda line: not _is_header(line), lines))
        self._skipped = len(lines) - len(self._lines)
        if not self._lines:
            raise BadInput(_FORMAT)
        self._delimiter = delimiter_of(self._lines[0])
        self._header = [name.strip() for name in next(self._reader())]
        names = [name.lower() for name in self._header]
        self._clock = next((names.index(name) for name in _TIME_NAMES if name in names), 0)
        others = [n for n, name in enumerate(names) if name not in ("", names[self._clock])]
        self._labels = [n for n in others if names[n] in PLACE_LABELS]
        if self._labels and "value" in names:
            self._labels = [n for n in others if names[n] != "value"]
        self._measures = [n for n in others if n not in self._labels]
        self.labels = [names[n] for n in self._labels]
        self.measures = [self._header[n] for n in self._measures]
        if not self.measures or says_its_service(self._header[self._clock]):
            raise BadInput(_FORMAT)

    def rows(self) -> Iterator[tuple[float, tuple[str, ...], Floats]]:
        """The time, the labels and the numbers of each."""
        header, clock, reader = self._header, self._clock, self._reader()
        needed, is_empty = max(clock, *self._labels, *self._measures), True
        next(reader)
        for row in reader:
            # Exports that were joined end to end repeat their header.
            is_header = row[clock : clock + 1] == [header[clock]] != [""]
            if is_header or not any(map(str.strip, row)) or row[0].startswith("# "):
                continue
            try:
                if len(row) <= needed or any(map(str.strip, row[len(header) :])):
                    raise BadInput(f"it has {len(row)} fields and the header has {len(header)}")
                labels = tuple(row[n].strip() for n in self._labels)
                yield read_time(row[clock]), labels, self._numbers([row[n] for n in self._measures])
            except BadInput as error:
                raise BadInput(f"line {self._skipped + reader.line_num}: {error}") from None
            is_empty = False
        if is_empty:
            raise BadInput("there are no samples under the header")

    def _reader(self) -> "Reader":
        return csv.reader(self._lines, delimiter=self._delimiter, skipinitialspace=True)

    def _numbers(self, cells: list[str]) -> Floats:
        # As JSON, plain numbers are read several times faster than `float` reads them.
        with suppress(ValueError, TypeError):
            numbers = np.array(orjson.loads(f"[{','.join([c or 'null' for c in cells])}]"), float)
            if numbers.shape == (len(cells),):
                return numbers
        return np.array(list(map(self._number, cells, self.measures)))

    def _number(self, cell: str, column: str) -> float:
        try:
            return float(cell if self._delimiter == "," else cell.replace(",", "."))
        except ValueError:
            if cell.strip().lower() in _MISSING:
                return math.nan
            raise BadInput(
                f"{cell[:40]!r} under {column[:60]} is not a plain number; "
                "export without units or thousands separators"
            ) from None
