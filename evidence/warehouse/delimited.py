"""Delimited text as people save it: finds the delimiter and the header, and tidies the rest."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from domain.errors import BadInput
from domain.text import DELIMITERS, delimiter_of
from evidence.warehouse.values import filled, folded, kind_of

_HEAD_CHARACTERS = 256_000
_HEAD_ROWS = 200
_MOST_TITLE_ROWS = 30
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|summe|gesamt)\b(.{0,20})|\(?\d+ rows\)?")

csv.field_size_limit(4_000_000)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    # None when the file has no header.
    header: list[str] | None
    width: int
    # Records above the first row of data.
    skip: int
    # Whether the head of the file is so regular that DuckDB reads it as `tidy` would.
    regular: bool


def sniff(path: Path, known: Collection[str], delimiter: str | None) -> Layout | None:
    """`known` holds the folded names of columns to expect. None means plain lines of text."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = file.read(_HEAD_CHARACTERS)

    def expected(row: list[str]) -> int:
        return len({folded(cell) for cell in row} & {*known})

    delimiter = delimiter or delimiter_of(head, expected)
    rows = list(itertools.islice(_records(io.StringIO(head, newline=""), delimiter), _HEAD_ROWS))
    rows = rows if len(head) < _HEAD_CHARACTERS or len(rows) in (1, _HEAD_ROWS) else rows[:-1]
    if not (widths := Counter(len(row) for row in rows if not _is_blank(row))):
        return None
    width, count = max(widths.items(), key=lambda item: item[::-1])
    evenness = count / widths.total() if width > 1 else 0
    most_named = max(named := list(map(expected, rows[:_MOST_TITLE_ROWS])))
    top = next(at for at, row in enumerate(rows) if len(row) == width and not _is_blank(row))
    if most_named and _is_header(rows[named.index(most_named)], most_named):
        top = named.index(most_named)
    elif evenness < 0.8:
        return None
    elif not _stands_out(rows[top], rows[top + 1 :]):
        start = top if top == 0 or not any(rows[0][1:]) else 0
        return Layout(delimiter, None, width, start, regular=False) if evenness == 1 else None
    header = [cell.strip() for cell in rows[top]]
    header += [""] * _unnamed_columns(len(header), rows[top + 1 :])
    units = _is_units(rows[top + 1], rows[top + 2 :]) if len(rows) > top + 2 else False
    regular = (
        top == 0
        and all(header[-1:])
        and not units
        and f'{delimiter} "' not in head
        and not _ends_in_total(path)
    )
    return Layout(delimiter, header, len(header), top + 1 + units, regular)


def tidy(source: Path, target: Path, layout: Layout) -> None:
    """Write the rows of data as plain CSV. Raises `BadInput` where fields cannot be told apart."""
    with (
        source.open(encoding="utf-8-sig", newline="") as file,
        target.open("w", encoding="utf-8", newline="") as out,
    ):
        records = enumerate(_records(file, layout.delimiter), 1)
        rows = (
            _fitted(row, line, layout)
            for line, row in itertools.islice(records, layout.skip, None)
            if not _is_blank(row) and row != layout.header
        )
        writer = csv.writer(out)
        last = next(rows, None)
        for row in rows:
            writer.writerow(last or ())
            last = row
        out.flush()
        if last and not _is_total(last, target):
            writer.writerow(last)


def _records(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error as error:
        raise BadInput(f"line {reader.line_num} cannot be read: {error}") from None


def _fitted(row: list[str], line: int, layout: Layout) -> list[str]:
    width = layout.width
    if len(row) == width:
        return row
    if len(row) < width:
        # The supplier may have changed the delimiter below the header.
        for other in DELIMITERS.replace(layout.delimiter, ""):
            if (
                len(fields := next(csv.reader([layout.delimiter.join(row)], delimiter=other)))
                == width
            ):
                return fields
            # Or only between some of the fields.
            if len(fields := [piece for cell in row for piece in cell.split(other)]) == width:
                return fields
        if any("\n" in cell for cell in row[-1:]):
            raise BadInput(f"a quote opened in row {line} is never closed")
        return row + [""] * (width - len(row))
    if any(cell.strip() for cell in row[width:]):
        raise BadInput(
            f"row {line} has {len(row)} fields and the header has {width};"
            f" a value may hold an unquoted {layout.delimiter!r}"
        )
    return row[:width]


def _is_blank(row: list[str]) -> bool:
    return not "".join(row).strip(" \t\x1a") or (len(row) == 1 and row[0].startswith("```"))


def _is_total(row: list[str], above: Path) -> bool:
    """A company's name may begin with Total, so the row's figures have to add up."""
    cells = {at: cell.strip() for at, cell in enumerate(row) if cell.strip()}
    figures = {at: cell for at, cell in cells.items() if kind_of("", [cell]) == "number"}
    labels = [cell for at, cell in cells.items() if at not in figures]
    if len(labels) > 1 or not (_TOTAL.fullmatch(labels[0]) if labels else len(cells) < len(row)):
        return False
    if not figures:
        return len(row) > 1
    with above.open(encoding="utf-8", newline="") as file:
        sums, count = dict.fromkeys(figures, 0.0), 0
        for other in csv.reader(file):
            count += 1
            for at in figures:
                sums[at] += _figure(other[at])
    # A total with no decimals may have been rounded.
    adds_up = any(
        sums[at] and abs(_figure(cell) - sums[at]) < (0.02 if _figure(cell) % 1 else 0.51)
        for at, cell in figures.items()
    )
    if not labels:
        return count > 2 and adds_up and 0 not in figures
    return adds_up or count in map(_figure, figures.values())


def _figure(cell: str) -> float:
    """Roughly: three digits after the last mark are thousands, and any other count decimals."""
    found = re.fullmatch(r"(.*?)(?:[.,](\d\d?|\d{4,}))?\D*", cell)
    assert found is not None
    value = float(f"0{re.sub(r'[^0-9]', '', found[1])}.{found[2] or 0}")
    return -value if re.search("[-−(]", cell) else value


def _unnamed_columns(width: int, rows: list[list[str]]) -> int:
    """How many fields most rows have beyond the header's, if no unquoted delimiter made them."""
    longer = [row for row in rows if any(row[width:])]
    if not longer or len(longer) < len(rows) / 2 or len({*map(len, longer)}) > 1:
        return 0
    last, following = (kind_of("", filled(row[at] for row in longer)) for at in (width - 1, width))
    is_whole = last == "time" or (last == "number" and following != "number")
    return len(longer[0]) - width if is_whole else 0


def _ends_in_total(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        last = file.read().decode(errors="replace").strip().rpartition("\n")[2]
    return bool(_TOTAL.search(last))


def _is_value(cell: str) -> bool:
    return kind_of("", filled([cell])) in ("number", "time")


def _is_header(row: list[str], named: int) -> bool:
    """A row of data may happen to hold a word that is also a column's name."""
    return named > 1 or not any(map(_is_value, row))


def _stands_out(row: list[str], below: list[list[str]]) -> bool:
    """Whether the row has only words where the rows below have numbers or times."""
    return not any(map(_is_value, row)) and any(
        _is_value(cell) for other in below[:3] for cell in other
    )


def _is_units(row: list[str], below: list[list[str]]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    brief = all(len(cell) <= 12 and not any(map(str.isdigit, cell)) for cell in cells)
    words_over_values = [
        at
        for at, cell in enumerate(row)
        if filled([cell]) and all(at < len(other) and _is_value(other[at]) for other in below[:3])
    ]
    # A dash stands for no unit, and dashes underline a header.
    is_dashes = len(row) > 1 and bool(cells) and not "".join(cells).strip("-")
    return is_dashes or (brief and bool(words_over_values))
