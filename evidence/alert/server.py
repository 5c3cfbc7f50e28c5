"""What the analysis asks of Prometheus: live, noted for a bundle, or answered from one."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import orjson
from pydantic import BaseModel, Field

from domain.errors import SourceUnavailable
from domain.masking import Masker
from evidence.discovery.estate import Estate
from evidence.prometheus.client import Grid, Prometheus, RuleDefinition, Sample, Series


class Server(Protocol):
    """Every method raises SourceUnavailable."""

    async def rules(self) -> list[RuleDefinition]: ...
    async def interval(self, at: float) -> int: ...
    async def instant(self, query: str, at: float) -> list[Sample]: ...
    async def range(self, query: str, grid: Grid) -> list[Series]: ...
    async def scrape_errors(self, job: str) -> dict[str, str]: ...


class _StoredSeries(BaseModel):
    labels: dict[str, str]
    values: list[float | None]


class Recording(BaseModel):
    """A bundle's alert.json: the answers, by their questions."""

    now: float
    baseline: float
    interval: int = 30
    rules: list[RuleDefinition] = []
    instants: dict[str, list[Sample]] = {}
    ranges: dict[str, list[_StoredSeries]] = {}
    scrape_errors: dict[str, dict[str, str]] = {}
    # The targets and hosts that discovery had found.
    estate: Estate = Field(default_factory=Estate)

    def write(self, file: Path, mask: Masker) -> None:
        fields = self.model_dump()
        # Their keys are queries, which may hold a secret but name none.
        answers = {
            part: {mask(query): mask.within(answer) for query, answer in fields.pop(part).items()}
            for part in ("instants", "ranges", "scrape_errors")
        }
        file.write_bytes(orjson.dumps(mask.within(fields) | answers))


class LiveServer:
    """For one look at one alert. Its queries share a deadline, and go into `notes` if given."""

    def __init__(self, prometheus: Prometheus, notes: Recording | None = None) -> None:
        self._prometheus = prometheus
        self._notes = notes
        self._deadline = prometheus.deadline()

    async def rules(self) -> list[RuleDefinition]:
        try:
            rules = await self._prometheus.rules()
        finally:
            self._deadline = self._prometheus.deadline()
        if self._notes:
            self._notes.rules = rules
        return rules

    async def interval(self, at: float) -> int:
        interval = await self._prometheus.interval(at, self._deadline)
        if self._notes:
            self._notes.interval = interval
        return interval

    async def instant(self, query: str, at: float) -> list[Sample]:
        samples = await self._prometheus.instant(query, at, self._deadline)
        if self._notes:
            self._notes.instants[_instant_key(query, at)] = samples
        return samples

    async def range(self, query: str, grid: Grid) -> list[Series]:
        found = await self._prometheus.range(query, grid, self._deadline)
        if self._notes:
            stored = [_StoredSeries(labels=s.labels, values=s.values.tolist()) for s in found]
            self._notes.ranges[_range_key(query, grid)] = stored
        return found

    async def scrape_errors(self, job: str) -> dict[str, str]:
        errors = await self._prometheus.scrape_errors(job, self._deadline)
        if self._notes:
            self._notes.scrape_errors[job] = errors
        return errors


class RecordedServer:
    def __init__(self, recording: Recording, mask: Callable[[str], str]) -> None:
        self._recording = recording
        self._mask = mask

    async def rules(self) -> list[RuleDefinition]:
        return self._recording.rules

    async def interval(self, at: float) -> int:
        return max(self._recording.interval, 1)

    async def instant(self, query: str, at: float) -> list[Sample]:
        samples = self._recording.instants.get(self._mask(_instant_key(query, at)))
        if samples is None:
            raise SourceUnavailable("the bundle has no answer to one of the queries")
        return [sample for sample in samples if math.isfinite(sample["value"])]

    async def range(self, query: str, grid: Grid) -> list[Series]:
        stored = self._recording.ranges.get(self._mask(_range_key(query, grid)))
        if stored is None or any(len(one.values) != grid.steps + 1 for one in stored):
            raise SourceUnavailable("the bundle has no answer to one of the queries")
        return [Series(one.labels, np.array(one.values, dtype=np.float64)) for one in stored]

    async def scrape_errors(self, job: str) -> dict[str, str]:
        return self._recording.scrape_errors.get(job, {})


def _instant_key(query: str, at: float) -> str:
    return f"{query} at {at:.0f}"


def _range_key(query: str, grid: Grid) -> str:
    return f"{query} from {grid.start} to {grid.end} by {grid.step}"
