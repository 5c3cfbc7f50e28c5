"""Accuracy and speed of the ranking: `python -m benchmarks.suspects [FOLDER...]`.

Each FOLDER is a data set: cases.json beside either bundles, or topology.json and
<case>/metrics.csv.gz. Without any, only simulated systems and speed are measured.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from benchmarks import simulation
from cli.bundles.reading import open_bundle
from domain.clock import seconds_of_stamp
from domain.errors import BadInput
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.exports import read_call_graph, read_export, table_of
from evidence.metrics.ranking import Suspect, rank
from evidence.metrics.troubles import Parameters
from evidence.prometheus.series import Metric, Table
from evidence.traces.recorded import read_spans
from evidence.traces.requests import calls_in

# A window counts as fault-free if no labelled fault began in it or this many seconds before it.
SETTLING = 300
WINDOW = 3
LEAST_HISTORY = 15
# The ranking was developed on seeds below 120.
SEEDS = range(1000, 1100)
GRID = [Parameters(*one) for one in product((15, 30, 60), (0.2, 0.3, 0.45), (0.15, 0.25, 0.4))]


@dataclass(frozen=True)
class Case:
    table: Table
    at: float
    graph: CallGraph
    alerted: str | None
    # None for a fault-free window.
    cause: str | None = None
    kind: str = ""


def accused(case: Case, tuning: Parameters = Parameters()) -> list[Suspect]:  # noqa: B008
    try:
        return rank(case.table, case.at, case.graph, case.alerted, tuning).suspects
    except BadInput:
        return []


def fault_free_windows(table: Table, case: dict[str, Any], faults: list[int]) -> Iterator[Table]:
    """The table, cut off at each point of its past where no labelled fault was at work."""
    past = int(np.searchsorted(table.times, case.get("splice_time", case["alert_time"])))
    for end in range(LEAST_HISTORY + WINDOW, past + 1):
        since, until = table.times[end - WINDOW] - SETTLING, table.times[end - 1]
        if "splice_time" in case or not any(since <= fault <= until for fault in faults):
            yield Table(table.metrics, table.times[:end], table.values[:, :end])


def labelled(folder: Path) -> Iterator[Case]:
    cases = json.loads((folder / "cases.json").read_text())
    if "bundle" in cases[0]:
        yield from filter(None, (bundled(folder, case) for case in cases))
        return
    graph, seen = read_call_graph(folder / "topology.json"), set()
    faults = [case["alert_time"] for case in cases]
    for case in cases:
        table = read_export(folder / case["case"] / "metrics.csv.gz").table
        cause, at, alerted = case["root_cause_service"], case["alert_time"], case["alerted_service"]
        yield Case(table, at, graph, alerted, cause, case["fault_type"])
        for window in fault_free_windows(table, case, faults):
            # Cases share their past, so a window is known by its samples, and is counted once.
            if (key := np.nansum(window.values[:, -WINDOW:]).round(3)) not in seen:
                seen.add(key)
                yield Case(window, window.times[-WINDOW], graph, alerted)


def bundled(folder: Path, case: dict[str, Any]) -> Case | None:
    """Its metrics alone, with the call graph that its spans show."""
    with open_bundle(folder / case["bundle"]) as (subject, bundle):
        if not (metrics := bundle.part("metrics.csv")):
            return None
        topology, spans = bundle.part("topology.json"), bundle.part("spans.json")
        graph = CallGraph(calls_in(read_spans(spans)) if spans else ())
        graph = read_call_graph(topology) if topology else graph
        at = seconds_of_stamp(subject["started_at"])
        return Case(read_export(metrics).table, at, graph, None, case["component"], case["label"])


def simulated(seeds: range) -> Iterator[Case]:
    for fault, seed in product((*simulation.FAULTS, None), seeds):
        case = simulation.incident(seed, fault)
        table = table_of([*case.columns], case.times, np.array([*case.columns.values()]))
        cause = case.cause if fault else None
        yield Case(table, case.at, CallGraph(case.calls), case.alerted, cause, fault or "")


def place(case: Case, found: list[Suspect]) -> float:
    names = [suspect.service for suspect in found]
    return names.index(case.cause) + 1 if case.cause in names else np.inf


def show(name: str, cases: list[Case]) -> None:
    places, named, false_alarms = defaultdict(list), [], []
    for case in cases:
        found = accused(case)
        is_named = bool(found) and not found[0].is_weak
        if case.cause is None:
            false_alarms.append((bool(found), is_named))
            continue
        named += [found[0].service == case.cause] * is_named if found else []
        places["all"].append(place(case, found))
        places[case.kind].append(place(case, found))
        places["no call graph"].append(place(case, accused(replace(case, graph=CallGraph()))))
    print(f"{name}: names a cause in {len(named)} of {len(places['all'])}, {sum(named)} rightly")
    for group, ranks in sorted(places.items()):
        top1, top3 = (np.mean(np.array(ranks) <= most) for most in (1, 3))
        print(f"  {group:<18} {len(ranks):>3} cases  top-1 {top1:.2f}  top-3 {top3:.2f}")
    if false_alarms:
        lead, cause = np.mean(false_alarms, axis=0)
        print(
            f"  {len(false_alarms)} fault-free windows: a lead in {lead:.3f}, a cause in "
            f"{cause:.3f}"
        )


def left_out(sets: dict[str, list[Case]]) -> None:
    """Choose the parameters on the other systems, and score them on this one."""
    top1 = {
        name: np.array(
            [
                np.mean([place(c, accused(c, tuning)) == 1 for c in cases if c.cause])
                for tuning in GRID
            ]
        )
        for name, cases in sets.items()
    }
    services = {n: {m.service for m in cases[0].table.metrics} for n, cases in sets.items()}
    for name, own in top1.items():
        # Two recordings of one system share their services.
        if others := [top1[other] for other in sets if services[other].isdisjoint(services[name])]:
            best = int(np.mean(others, axis=0).argmax())
            spread = f"{own.min():.2f} to {own.max():.2f} over the grid"
            print(f"{name}, its system left out: top-1 {own[best]:.2f} ({spread}), {GRID[best]}")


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
@click.argument("folders", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(folders: tuple[Path, ...]) -> None:
    files = [file for folder in folders for file in sorted(folder.rglob("cases.json"))]
    sets = {file.parent.name: list(labelled(file.parent)) for file in files}
    for name, cases in sets.items():
        show(name, cases)
    left_out(sets)
    show("simulated", list(simulated(SEEDS)))
    speed()


if __name__ == "__main__":
    main()
