"""Turns a workbook's sheets of data into CSV."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from domain.errors import BadInput
from evidence.warehouse.values import folded
from infra.warehouse.client import write_csv

_HEAD_ROWS = 30


def write_sheets(
    workbook: Path, known: Collection[str], new_file: Callable[[], Path]
) -> Iterator[Path]:
    """The sheet that names most of the `known` columns, and any others with its header."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    def named(row: Sequence[object]) -> int:
        return len({folded(str(cell)) for cell in row} & {*known})

    try:
        with workbook.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
        headers = {
            name: max(sheet.to_python(nrows=_HEAD_ROWS), key=named, default=[])
            for name, sheet in sheets.items()
        }
        best = max(sheets, key=lambda name: (named(headers[name]), name in shown))
        alike = [name for name in shown if named(headers[name]) and headers[name] == headers[best]]
        rows = {name: sheets[name].to_python() for name in alike or [best]}
    except CalamineError as error:
        raise BadInput(f"it is not a workbook that can be read: {error}") from None
    extracts = _extracts(rows) if len(rows) > 1 else set()
    for name in (name for name in rows if name not in extracts):
        write_csv(([_as_shown(cell) for cell in row] for row in rows[name]), target := new_file())
        yield target


def _extracts(sheets: Mapping[str, Sequence[Sequence[object]]]) -> set[str]:
    """The sheets that mostly repeat a longer one."""
    seen: set[tuple[object, ...]] = set()
    found = set()
    for name in sorted(sheets, key=lambda name: -len(sheets[name])):
        rows = {*map(tuple, sheets[name])}
        if len(rows & seen) > len(rows) / 2:
            found.add(name)
        seen |= rows
    return found


def _as_shown(cell: object) -> object:
    if isinstance(cell, timedelta) and cell.days >= 0:
        hours, rest = divmod(cell, timedelta(hours=1))
        return f"{hours:02}{str(rest)[1:]}"
    # A workbook keeps every number as a float.
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
