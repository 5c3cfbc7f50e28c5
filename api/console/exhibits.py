"""Findings with what can be drawn of them.

A fork may supply findings of any shape, so each drawing checks the fields that it reads. Data that
fits none is still shown as JSON.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from api.console.charts import Chart, Series, chart_of
from domain.findings import Finding
from domain.incidents import Incident
from evidence.warehouse.results import ALL, ROWS

Shape = TypeVar("Shape", bound=BaseModel)

_KINDS = {"fault": 0, "guidance": 1, "context": 2, "clean": 3}


class Source(BaseModel):
    table: str
    status: str
    loader: str | None = None
    file_rows: int | None = None
    table_rows: int | None = None


class Sources(BaseModel):
    sources: list[Source]


class Fault(BaseModel):
    kind: str
    rows: int
    explanation: str


class Comparison(Source):
    faults: list[Fault]
    files: list[str] = []
    file_totals: dict[str, FiniteFloat] = {}
    table_totals: dict[str, FiniteFloat] = {}

    @property
    def measures(self) -> list[tuple[str, float, float]]:
        """The rows, and each sum that differs: in the file, and in the table."""
        sums = [
            (f"sum of {column}", total, self.table_totals[column])
            for column, total in self.file_totals.items()
            if column != ROWS and abs(self.table_totals.get(column, total) - total) > 1e-6
        ]
        if self.file_rows is None or self.table_rows is None:
            return sums[:3]
        return [("rows", self.file_rows, self.table_rows), *sums[:3]]


class Edge(BaseModel):
    target_table: str
    source_table: str
    target_field: str | None = None
    source_field: str | None = None
    etl_job: str | None = None


class Lineage(BaseModel):
    lineage: Annotated[list[Edge], Field(min_length=1, max_length=100)]
    sources: list[Source] = []


class LogTemplate(BaseModel):
    count: int
    example: str


class Logs(BaseModel):
    templates: list[LogTemplate]


class Excerpt(BaseModel):
    """A tool's result, or a pod's last lines."""

    result: str | None = None
    lines: list[str] = []


@dataclass
class Table:
    """A table in the lineage, and those that feed it."""

    name: str
    fields: list[str]
    job: str | None
    source: Source | None
    inputs: list["Table"] = field(default_factory=list)

    @property
    def is_faulty(self) -> bool:
        own = self.source is not None and self.source.status == "faulty"
        return own or any(table.is_faulty for table in self.inputs)


@dataclass(frozen=True)
class Exhibit:
    number: int
    finding: Finding
    cited: bool
    chart: Chart | None
    lineage: list[Table]
    sources: list[Source]
    comparison: Comparison | None
    logs: Logs | None
    excerpt: str


def exhibits_of(incident: Incident) -> dict[str, Exhibit]:
    """By finding id. What the report cites comes first, then faults, those with a chart first."""
    cited = incident["report"]["citations"] if incident["report"] else []

    def rank(finding: Finding) -> tuple[int, int, bool]:
        place = cited.index(finding["id"]) if finding["id"] in cited else len(cited)
        return place, _KINDS.get(finding["kind"], len(_KINDS)), "series" not in finding["data"]

    exhibits: dict[str, Exhibit] = {}
    for number, finding in enumerate(sorted(incident["findings"], key=rank), 1):
        data = finding["data"]
        series, sources, excerpt = _read(Series, data), _read(Sources, data), _read(Excerpt, data)
        quoted = (excerpt.result or "\n".join(excerpt.lines)) if excerpt else ""
        # Every finding of the data check repeats the lineage.
        drawn = any(exhibit.lineage for exhibit in exhibits.values())
        lineage = None if drawn else _read(Lineage, data)
        exhibits[finding["id"]] = Exhibit(
            number=number,
            finding=finding,
            cited=finding["id"] in cited,
            chart=chart_of(series) if series else None,
            lineage=_trees(lineage) if lineage else [],
            sources=sources.sources if sources and not lineage else [],
            comparison=_read(Comparison, data),
            logs=_read(Logs, data),
            excerpt="" if quoted.strip() in finding["summary"] else quoted,
        )
    return exhibits


def _read(shape: type[Shape], data: dict[str, Any]) -> Shape | None:
    try:
        return shape.model_validate(data)
    except ValidationError:
        return None


def _trees(data: Lineage) -> list[Table]:
    """Each table's inputs are listed once, however many paths or cycles lead to it."""
    sources = {source.table: source for source in data.sources}
    expanded: set[str] = set()

    def tree(name: str) -> Table:
        inward = [edge for edge in data.lineage if edge.target_table == name]
        fields = [edge.target_field for edge in inward] or [
            edge.source_field for edge in data.lineage if edge.source_table == name
        ]
        named = [each for each in dict.fromkeys(fields) if each and each != ALL]
        table = Table(name, named, inward[0].etl_job if inward else None, sources.get(name))
        if name not in expanded:
            expanded.add(name)
            table.inputs = [tree(each) for each in dict.fromkeys(e.source_table for e in inward)]
        return table

    return [tree(edge.target_table) for edge in data.lineage if edge.target_table not in expanded]
