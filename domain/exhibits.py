"""What can be drawn of a finding. The console draws each by its `type`, whatever its source."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

Tone = Literal["good", "warn", "bad", "plain"]


class SeriesExhibit(TypedDict):
    type: Literal["series"]
    title: str
    # At most 60 pairs of Unix seconds and a finite value.
    points: list[list[float]]
    unit: str
    onset: float | None
    # A level to draw across it, such as a limit or the usual value.
    reference: NotRequired[float]
    reference_label: NotRequired[str]


class TableExhibit(TypedDict):
    type: Literal["table"]
    title: str
    columns: list[str]
    rows: list[list[str | int | float | None]]


class BarPair(TypedDict):
    label: str
    unit: str
    values: list[float]


class BarsExhibit(TypedDict):
    """Measures side by side: before and after, or in the file and in the table."""

    type: Literal["bars"]
    title: str
    # What each of a measure's values stands for. The first is the one to compare with.
    sides: list[str]
    measures: list[BarPair]


class LineageNode(TypedDict):
    name: str
    note: str
    tone: Tone
    # The names of the nodes that this one depends on.
    inputs: list[str]


class LineageExhibit(TypedDict):
    """The way from what was alerted on, the first node, to what is broken."""

    type: Literal["lineage"]
    title: str
    nodes: list[LineageNode]


class TextExhibit(TypedDict):
    type: Literal["text"]
    title: str
    lines: list[str]


class FieldChange(TypedDict):
    field: str
    # None where the field was, or is, absent.
    before: str | None
    after: str | None


class DiffExhibit(TypedDict):
    type: Literal["diff"]
    title: str
    changes: list[FieldChange]


class LinkExhibit(TypedDict):
    type: Literal["link"]
    title: str
    url: str


Exhibit = (
    SeriesExhibit
    | TableExhibit
    | BarsExhibit
    | LineageExhibit
    | TextExhibit
    | DiffExhibit
    | LinkExhibit
)
