"""A bundle's `metrics.csv`, `topology.json` and `estate.json`."""

import asyncio
import csv
import json
import math
import re
from pathlib import Path

from pydantic import BaseModel, Field

from domain.incidents import Subject
from domain.masking import Masker
from domain.places import WIDER, are_apart, place_of
from evidence.bundle import Bundle, read_model
from evidence.discovery.estate import Estate
from evidence.findings import merged
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.exports import read_call_graph, read_export
from evidence.metrics.faults import Fault
from evidence.metrics.reading import MetricReader, Reading
from evidence.metrics.tools import table_tool
from evidence.prometheus.series import Metric, Table
from evidence.scope import AlertScope
from evidence.tools import Tool
from infra.settings.services import Signal

_ESTATE = "estate.json"
# An exported series keeps its other labels in its name.
_LABEL = re.compile(r'([\w.]+)="([^"]*)"')


class _Kept(BaseModel):
    """What a live reading has beside its series and its calls."""

    at: float
    # The signal and the unit of each metric, which its name may not tell.
    measures: dict[str, tuple[Signal, str]] = {}
    estate: Estate = Field(default_factory=Estate)
    faults: list[Fault] = []

    def described(self, table: Table) -> Table:
        metrics = [
            Metric(one.service, one.name, *self.measures.get(one.name, (one.signal, one.unit)))
            for one in table.metrics
        ]
        return Table(metrics, table.times, table.values)


class RecordedMetrics(MetricReader):
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    async def read(self, subject: Subject, scope: AlertScope) -> Reading:
        return await asyncio.to_thread(self._read, scope)

    def tools(self, scope: AlertScope) -> list[Tool]:
        # An export does not say which namespace a series is from.
        return [] if scope.limit else [table_tool(lambda: self._read(scope).table, scope)]

    def _read(self, scope: AlertScope) -> Reading:
        topology = self._bundle.part("topology.json")
        calls = read_call_graph(topology) if topology else CallGraph()
        export = read_export(self._bundle.folder / "metrics.csv", calls.services)
        table = export.table
        places = (place_of(dict(_LABEL.findall(metric.name))) for metric in table.metrics)
        rows = [n for n, place in enumerate(places) if not are_apart(place, scope.place, WIDER)]
        table = Table([table.metrics[n] for n in rows], table.times, table.values[rows])
        if not (file := self._bundle.part(_ESTATE)):
            return Reading(table, calls, scope.at, merged())
        kept = read_model(_Kept, file)
        return Reading(kept.described(table), calls, kept.at, merged(), kept.estate, kept.faults)


def write_reading(reading: Reading, folder: Path, mask: Masker) -> None:
    table = reading.table
    measures = {metric.name: (metric.signal, metric.unit) for metric in table.metrics}
    kept = _Kept(at=reading.at, measures=measures, estate=reading.estate, faults=reading.faults)
    (folder / _ESTATE).write_text(json.dumps(mask.within(kept.model_dump(mode="json"))), "utf-8")
    if table.metrics:
        with (folder / "metrics.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["time", *(mask(f"{m.service}::{m.name}") for m in table.metrics)])
            for moment, values in zip(table.times, table.values.T.tolist(), strict=True):
                writer.writerow([int(moment), *("" if math.isnan(v) else v for v in values)])
    if calls := [{"caller": one, "callee": other} for one, other in reading.calls.pairs()]:
        (folder / "topology.json").write_text(json.dumps(calls), encoding="utf-8")
