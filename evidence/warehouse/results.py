"""The plain data that passes between a worker and its comparison processes."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

FaultKind = Literal[
    "missing_rows",
    "extra_rows",
    "duplicate_rows",
    "truncated",
    "rounded",
    "scaled",
    "time_shift",
    "nulled",
    "misaligned",
    "changed",
    "schema_change",
    "missing_file",
    "empty_file",
    "stale_feed",
    "lost_history",
]
SUPPLIER_FAULTS: tuple[FaultKind, ...] = ("missing_file", "empty_file", "stale_feed")
Mode = Literal["append", "snapshot", "upsert", "history"]

# In `effect` and in totals, the count of rows stands beside the sums of columns under this name.
ROWS = "*"
# In lineage and as the label `table`: every field, every source.
ALL = "*"


class Fault(TypedDict):
    kind: FaultKind
    column: str | None
    rows: int
    explanation: str
    # Table minus file: what the fault did to the day's row count and to each numeric column's sum.
    effect: dict[str, float]
    examples: list[dict[str, Any]]
    # What the loader did, as it follows "the loader", where the kind alone says too little.
    phrase: NotRequired[str]
    # Where the difference looks intended, the line of the table's settings that allows it.
    setting: NotRequired[str]


class Volume(TypedDict):
    """The file's size against the table's earlier days."""

    usual_rows: float
    days: int
    verdict: Literal["usual", "short", "long"]
    usual_totals: dict[str, float]


class Comparison(TypedDict):
    table: str
    date: str
    loader: str | None
    status: Literal["ok", "faulty", "unchecked"]
    file_rows: int | None
    table_rows: int | None
    faults: list[Fault]
    # Why all or part of it could not be checked.
    reason: NotRequired[str]
    schema_note: NotRequired[str]
    files: NotRequired[list[str]]
    # The columns compared; none when only the rows were counted.
    compared: NotRequired[list[str]]
    inferred: NotRequired[dict[str, Any]]
    file_totals: NotRequired[dict[str, float]]
    table_totals: NotRequired[dict[str, float]]
    volume: NotRequired[Volume]
    # What is worth knowing, and is no fault.
    notes: NotRequired[list[str]]
    # Set when the newest file is older than the feed's own history would suggest.
    silent_since: NotRequired[str]


class Edge(TypedDict):
    target_table: str
    target_field: str
    source_table: str
    source_field: str
    transform: str
    etl_job: str


class Source(TypedDict):
    table: str
    file_dirs: list[str]
    loader: str | None
    schema_note: str
    # That of a dbt seed, or of a source that names its file.
    file_pattern: NotRequired[str]


class Repeats(TypedDict):
    """Values of a field that should be unique and are not."""

    field: str
    values: int
    example: str
    # The furthest table upstream that has them already.
    first_table: str


class Plan(TypedDict):
    """What to compare. A table of `ALL` stands for every registered source."""

    table: str
    date: str
    field: str | None
    edges: list[Edge]
    sources: list[str]


class Figure(TypedDict):
    """A field's value on a day, against the days before."""

    table: str
    field: str
    date: str
    value: float | None
    usual: float | None
    unusual: bool
    series: list[tuple[int, float]]
    onset: int
    # Of the field that the alert says is not unique.
    repeats: NotRequired[Repeats]


class Recomputed(TypedDict):
    """A derived field against the same sum or count over its inputs."""

    table: str
    field: str
    job: str
    formula: str
    stored: float | None
    expected: float
    verdict: Literal["agrees", "differs", "unknown"]
    reason: NotRequired[str]
    # The name of the dbt model, if the job is one.
    model: NotRequired[str]
    # Set when no lineage gives the formula, and every earlier day follows this one.
    learnt_from: NotRequired[list[Edge]]


def not_compared(table: str, date: str, reason: str, loader: str | None = None) -> Comparison:
    return Comparison(
        table=table,
        date=date,
        loader=loader,
        status="unchecked",
        file_rows=None,
        table_rows=None,
        faults=[],
        reason=reason,
    )


def fault(
    kind: FaultKind,
    column: str | None,
    rows: int,
    explanation: str,
    effect: dict[str, float] | None = None,
    examples: list[dict[str, Any]] | None = None,
    *,
    setting: str | None = None,
    phrase: str | None = None,
) -> Fault:
    made = Fault(
        kind=kind,
        column=column,
        rows=rows,
        explanation=explanation,
        effect={name: round(change, 6) for name, change in (effect or {}).items()},
        examples=examples or [],
    )
    if setting:
        made["setting"] = setting
    if phrase:
        made["phrase"] = phrase
    return made
