"""The exhibits of a data check's finding: one for each part that its `data` has."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from domain.exhibits import (
    BarPair,
    BarsExhibit,
    Exhibit,
    LineageExhibit,
    LineageNode,
    SeriesExhibit,
    TableExhibit,
    Tone,
)

Shape = TypeVar("Shape", bound=BaseModel)

# In place of a column's name: every field, or the count of rows.
_ALL = "*"
_TONES: dict[str, Tone] = {"faulty": "bad", "ok": "good"}


class _Series(BaseModel):
    series: list[list[float]]
    onset: float | None = None
    unit: str | None = None
    field: str | None = None
    table: str | None = None
    usual: float | None = None


class _Load(BaseModel):
    table: str
    status: str
    loader: str | None = None
    file_rows: int | None = None
    table_rows: int | None = None


class _Loads(BaseModel):
    sources: Annotated[list[_Load], Field(min_length=1)]


class _Fault(BaseModel):
    kind: str
    rows: int


class _Comparison(_Load):
    faults: list[_Fault]
    files: list[str] = []
    file_totals: dict[str, FiniteFloat] = {}
    table_totals: dict[str, FiniteFloat] = {}


class _Edge(BaseModel):
    target_table: str
    source_table: str
    etl_job: str | None = None


class _Lineage(BaseModel):
    lineage: Annotated[list[_Edge], Field(min_length=1, max_length=100)]
    sources: list[_Load] = []


def exhibits_of(data: dict[str, Any]) -> Iterator[Exhibit]:
    if series := _read(_Series, data):
        yield _series(series)
    if lineage := _read(_Lineage, data):
        yield _lineage(lineage)
    elif loads := _read(_Loads, data):
        yield TableExhibit(
            type="table",
            title="",
            columns=["Table", "Loader", "File rows", "Table rows", "Result"],
            rows=[[s.table, s.loader, s.file_rows, s.table_rows, s.status] for s in loads.sources],
        )
    if comparison := _read(_Comparison, data):
        yield from _compared(comparison)


def _read(shape: type[Shape], data: dict[str, Any]) -> Shape | None:
    try:
        return shape.model_validate(data)
    except ValidationError:
        return None


def _series(data: _Series) -> SeriesExhibit:
    title = f"{data.table} {'rows' if data.field == _ALL else data.field}"
    made = SeriesExhibit(
        type="series", title=title, points=data.series, unit=data.unit or "", onset=data.onset
    )
    if data.usual:
        made["reference"], made["reference_label"] = data.usual, "usual"
    return made


def _lineage(data: _Lineage) -> LineageExhibit:
    loads = {load.table: load for load in data.sources}
    names = (name for edge in data.lineage for name in (edge.target_table, edge.source_table))
    nodes = []
    for name in dict.fromkeys(names):
        inward = [edge for edge in data.lineage if edge.target_table == name]
        job = inward[0].etl_job if inward else None
        load = loads.get(name)
        nodes.append(
            LineageNode(
                name=name,
                note=_load_note(load) if load else f"by {job}" if job else "",
                tone=_TONES.get(load.status, "warn") if load else "plain",
                inputs=list(dict.fromkeys(edge.source_table for edge in inward)),
            )
        )
    return LineageExhibit(type="lineage", title="", nodes=nodes)


def _load_note(load: _Load) -> str:
    note = {"faulty": "differs from its file", "ok": "equal to its file"}.get(load.status)
    parts = [note or load.status]
    if load.file_rows is not None and load.table_rows not in (None, load.file_rows):
        parts.append(f"{load.table_rows:,} rows for the file's {load.file_rows:,}")
    return " · ".join([*parts, f"by {load.loader}"] if load.loader else parts)


def _compared(data: _Comparison) -> Iterator[Exhibit]:
    """The rows, and each sum that differs."""
    measures = [
        BarPair(label=f"sum of {column}", unit="", values=[total, data.table_totals[column]])
        for column, total in data.file_totals.items()
        if column != _ALL and abs(data.table_totals.get(column, total) - total) > 1e-6
    ][:3]
    if data.file_rows is not None and data.table_rows is not None:
        measures.insert(0, BarPair(label="rows", unit="", values=[data.file_rows, data.table_rows]))
    if measures:
        title = f"compared with {', '.join(data.files[:3])}" if data.files else ""
        yield BarsExhibit(type="bars", title=title, sides=["file", "table"], measures=measures)
    if data.faults:
        yield TableExhibit(
            type="table",
            title="",
            columns=["Fault", "Rows"],
            rows=[[fault.kind.replace("_", " "), fault.rows] for fault in data.faults],
        )
