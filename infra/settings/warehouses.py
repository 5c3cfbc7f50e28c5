"""Warehouses, their source files and the checks scheduled on them."""

import codecs
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PositiveInt, SecretStr

from domain.alerts import Severity
from infra.settings.section import LocalPath, OneOrMany, Period, Seconds, Section, Zone


@cache
def _file_pattern(pattern: str) -> str:
    if "{date" not in pattern:
        raise ValueError('must hold {date} or a spelling of it, as in "orders_{date:%Y%m%d}*.csv"')
    return pattern


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError('not an encoding; give a name such as "cp1251"') from None


def _cron(line: str) -> str:
    from croniter import CroniterError, croniter

    try:
        croniter(line).get_next()
    except CroniterError:
        raise ValueError('not a cron line that ever fires; "0 7 * * *" is 07:00 daily') from None
    return line


FilePattern = Annotated[str, AfterValidator(_file_pattern)]
Weekday = Annotated[
    Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"],
    BeforeValidator(lambda name: str(name).lower()[:3]),
]


class TableSettings(Section):
    """Overrides what is registered or inferred. With `file_dir`, it registers a source."""

    file_dir: str | None = None
    loader: str | None = None
    schema_note: str | None = None
    # With no {date} in it, it names a file that each load replaces.
    file_pattern: Annotated[str, Field(min_length=1)] | None = None
    mode: Literal["append", "snapshot", "upsert", "history"] | None = None
    # An empty list compares the rows as a multiset.
    key: Annotated[list[str], OneOrMany] | None = None
    # An empty name says that the table has none.
    date_column: str | None = None
    # A file's column to the table's.
    columns: dict[str, str] = Field(default_factory=dict)
    ignore_columns: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    format: Literal["csv", "json", "parquet", "lines", "xlsx"] | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    timezone: Zone | None = None
    ready_after: Seconds | None = None
    # What orders the versions of a row in an upsert, and what ends one in a history.
    version_column: str | None = None
    valid_to: str | None = None

    # What the loader does on purpose. The filter is a condition in SQL on the file's columns.
    row_filter: str | None = None
    null_tokens: Annotated[list[str], OneOrMany] = Field(default_factory=list)
    # By the table's column.
    tolerance: dict[str, Annotated[FiniteFloat, Field(ge=0)]] = Field(default_factory=dict)
    scale: dict[str, FiniteFloat] = Field(default_factory=dict)
    delivery_days: Annotated[list[Weekday], OneOrMany] | None = None
    keep_files: Period | None = None
    fresh_within: Period | None = None


class LineageSettings(Section):
    target_table: str
    target_field: str = "*"
    source_table: str
    source_field: str = "*"
    transform: str = ""
    etl_job: str = ""


class WarehouseSettings(Section):
    url: SecretStr
    # What a relative database path counts from; with PostgreSQL, a relative `file_dir` too.
    base_dir: LocalPath = Field(default=Path(), validate_default=True)
    timezone: Zone = "UTC"
    # The zone of times that are written without one. By default, `timezone`.
    stored_timezone: Zone | None = None
    # How long after a day's end its load may still be running.
    ready_after: Seconds = 2 * 3600
    file_pattern: FilePattern | None = None
    dbt_manifest: LocalPath | None = None
    lineage: list[LineageSettings] = Field(default_factory=list)
    tables: dict[str, TableSettings] = Field(default_factory=dict)

    # Of one comparison, and how many a process runs at once.
    timeout: Period = 900
    memory_mb: Annotated[int, Field(ge=128)] = 2000
    max_comparisons: PositiveInt = 2
    # Of the investigator's SQL.
    query_timeout: Period = 15
    query_rows: PositiveInt = 50


class ScheduleSettings(Section):
    cron: Annotated[str, AfterValidator(_cron)]
    timezone: Zone = "UTC"
    # By default, every warehouse and every source.
    warehouse: str | None = None
    table: str | None = None
    # Of the incidents that it opens.
    severity: Severity = "medium"
    labels: dict[str, str] = Field(default_factory=dict)
