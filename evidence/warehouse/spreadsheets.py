"""Turns a workbook's sheet of data into CSV."""

from collections.abc import Collection
from pathlib import Path

from domain.errors import BadInput
from evidence.warehouse.values import folded
from infra.warehouse.client import write_csv

_HEAD_ROWS = 30


def write_sheet(workbook: Path, target: Path, known: Collection[str]) -> None:
    """Takes the sheet that names most of the `known` columns, or else the first."""
    from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

    def named(sheet: CalamineSheet) -> int:
        cells = {folded(str(cell)) for row in sheet.to_python(nrows=_HEAD_ROWS) for cell in row}
        return len(cells & {*known})

    try:
        with workbook.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheet = max(map(book.get_sheet_by_name, book.sheet_names), key=named)
        write_csv(([_as_shown(cell) for cell in row] for row in sheet.to_python()), target)
    except CalamineError as error:
        raise BadInput(f"it is not a workbook that can be read: {error}") from None


def _as_shown(cell: object) -> object:
    # A workbook keeps every number as a float.
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
