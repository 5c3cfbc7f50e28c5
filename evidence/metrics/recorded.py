"""A bundle's `metrics.csv` and `topology.json`."""

import asyncio
import csv
import json
import math
import re
from collections.abc import Callable
from pathlib import Path

from domain.incidents import Subject
from domain.places import WIDER, are_apart, place_of
from evidence.bundle import Bundle
from evidence.findings import merged
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.exports import read_call_graph, read_export
from evidence.metrics.reading import MetricReader, Reading
from evidence.metrics.tools import table_tool
from evidence.prometheus.series import Table
from evidence.scope import AlertScope
from evidence.tools import Tool

# An exported series keeps its other labels in its name.
_LABEL = re.compile(r'([\w.]+)="([^"]*)"')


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
        return Reading(table, calls, scope.at, merged())


def write_reading(reading: Reading, folder: Path, mask: Callable[[str], str]) -> None:
    table = reading.table
    if table.metrics:
        with (folder / "metrics.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["time", *(mask(f"{m.service}::{m.name}") for m in table.metrics)])
            for moment, values in zip(table.times, table.values.T.tolist(), strict=True):
                writer.writerow([int(moment), *("" if math.isnan(v) else v for v in values)])
    if calls := [{"caller": one, "callee": other} for one, other in reading.calls.pairs()]:
        (folder / "topology.json").write_text(json.dumps(calls), encoding="utf-8")
