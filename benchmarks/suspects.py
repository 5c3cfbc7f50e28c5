"""Accuracy and speed of the ranking: `python -m benchmarks.suspects [FOLDER]`.

FOLDER holds one folder for each data set, with cases.json, topology.json and
<case>/metrics.csv.gz. Without it, only simulated systems and speed are measured.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from benchmarks import simulation
from domain.errors import BadInput
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.exports import read_call_graph, read_export, table_of
from evidence.metrics.ranking import Suspect, rank
from evidence.metrics.series import Metric, Table

# A window counts as fault-free if no labelled fault began in it or this many seconds before it.
SETTLING = 300
WINDOW = 3
LEAST_HISTORY = 15
# The ranking was developed on seeds below 120.
SEEDS = range(1000, 1100)


def accused(table: Table, at: float, graph: CallGraph, alerted: str | None) -> list[Suspect]:
    try:
        return rank(table, at, graph, alerted).suspects
    except BadInput:
        return []


def fault_free_windows(table: Table, case: dict[str, Any], faults: list[int]) -> Iterator[Table]:
    """The table, cut off at each point of its past where no labelled fault was at work."""
    past = int(np.searchsorted(table.times, case.get("splice_time", case["alert_time"])))
    for end in range(LEAST_HISTORY + WINDOW, past + 1):
        since, until = table.times[end - WINDOW] - SETTLING, table.times[end - 1]
        if "splice_time" in case or not any(since <= fault <= until for fault in faults):
            yield Table(table.metrics, table.times[:end], table.values[:, :end])


class Tally:
    def __init__(self) -> None:
        self._places: defaultdict[str, list[float]] = defaultdict(list)
        self._silent = 0
        self._false_alarms: list[tuple[bool, bool]] = []

    def incident(
        self, table: Table, at: float, graph: CallGraph, alerted: str | None, cause: str, kind: str
    ) -> None:
        for groups, calls in ((("all", kind), graph), (("no call graph",), CallGraph())):
            names = [suspect.service for suspect in accused(table, at, calls, alerted)]
            self._silent += calls is graph and not names
            for group in groups:
                self._places[group].append(names.index(cause) + 1 if cause in names else np.inf)

    def calm(self, table: Table, at: float, graph: CallGraph, alerted: str | None) -> None:
        found = accused(table, at, graph, alerted)
        self._false_alarms.append((bool(found), bool(found and not found[0].is_weak)))

    def show(self, name: str) -> None:
        print(f"{name}: names nobody in {self._silent} of {len(self._places['all'])} incidents")
        for group, ranks in sorted(self._places.items()):
            top1, top3 = (np.mean(np.array(ranks) <= most) for most in (1, 3))
            print(f"  {group:<16} {len(ranks):>3} cases  top-1 {top1:.2f}  top-3 {top3:.2f}")
        at_all, clearly = np.mean(self._false_alarms, axis=0)
        print(
            f"  of {len(self._false_alarms)} fault-free windows, names a service in {at_all:.2f}, "
            f"and as more than a weak lead in {clearly:.2f}"
        )


def labelled(folder: Path) -> Tally:
    cases = json.loads((folder / "cases.json").read_text())
    graph = read_call_graph(folder / "topology.json")
    faults = [case["alert_time"] for case in cases]
    tally, seen = Tally(), set()
    for case in cases:
        table = read_export(folder / case["case"] / "metrics.csv.gz").table
        cause, at, alerted = case["root_cause_service"], case["alert_time"], case["alerted_service"]
        tally.incident(table, at, graph, alerted, cause, case["fault_type"])
        for window in fault_free_windows(table, case, faults):
            # Cases share their past, so a window is known by its samples, and is counted once.
            if (key := np.nansum(window.values[:, -WINDOW:]).round(3)) not in seen:
                seen.add(key)
                tally.calm(window, window.times[-WINDOW], graph, alerted)
    return tally


def simulated(seeds: range) -> Tally:
    tally = Tally()
    for fault in (*simulation.FAULTS, None):
        for case in (simulation.incident(seed, fault) for seed in seeds):
            table = table_of([*case.columns], case.times, np.array([*case.columns.values()]))
            seen = table, case.at, CallGraph(case.calls), case.alerted
            if fault:
                tally.incident(*seen, case.cause, fault)
            else:
                tally.calm(*seen)
    return tally


def speed(services: int = 1000, each: int = 10, samples: int = 140) -> None:
    metrics = [
        Metric(f"s{service}", f"latency_{number}", "latency")
        for service in range(services)
        for number in range(each)
    ]
    graph = CallGraph((f"s{(callee - 1) // 3}", f"s{callee}") for callee in range(1, services))
    times = np.arange(samples) * 30.0
    for name, slowed in (("one service slow", each), ("every service slow", len(metrics))):
        values = np.random.default_rng(0).lognormal(0, 0.1, (len(metrics), samples))
        values[-slowed:, -20:] += 5
        began = time.perf_counter()
        assert rank(Table(metrics, times, values), times[-20], graph).suspects
        took = time.perf_counter() - began
        print(f"{len(metrics):,} series of {samples} samples, {name}: {took:.2f} s")

    with TemporaryDirectory() as scratch:
        path = Path(scratch, "metrics.csv")
        header = ",".join(["time", *(f"{metric.service}::{metric.name}" for metric in metrics)])
        np.savetxt(path, np.vstack([times, values]).T, "%.6g", ",", header=header, comments="")
        command = [sys.executable, "-m", "cli", "suspects", path, "--at", str(times[-20])]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        print(f"the same as a file, by `tocsin suspects`: {time.perf_counter() - began:.2f} s")


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, path_type=Path))
def main(folder: Path | None) -> None:
    for cases in sorted(folder.glob("*/cases.json")) if folder else []:
        labelled(cases.parent).show(cases.parent.name)
    simulated(SEEDS).show("simulated")
    speed()


if __name__ == "__main__":
    main()
