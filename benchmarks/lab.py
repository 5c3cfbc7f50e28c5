"""Breaks workloads on a real Kubernetes node, scores the reports and runs their first steps."""

import json
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from cli.bundles.scoring import CASES
from cli.local.children import CannotStart, signals_as_interrupts
from cli.local.programs import fetch, find
from cli.local.redis import REDIS
from testsupport.lab import chart, guest, images, schedule
from testsupport.lab.cluster import cluster
from testsupport.lab.scenario import scenarios
from testsupport.programs import ETCD, HELM, KUBECTL

_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)
_DEBIAN = {"qemu-system-x86_64": "qemu-system-x86", "ip": "iproute2", "depmod": "kmod"}
_DEBIAN |= {"mkfs.ext4": "e2fsprogs", "openssl": "openssl", "unshare": "util-linux"}
_PARTS = ("open", "set-aside", "chart")


@click.command()
@click.argument("names", nargs=-1)
@click.option("--part", "parts", multiple=True, type=click.Choice(_PARTS), help="By default, all.")
@click.option("--at-once", default=12, help="Scenarios side by side. Fewer suit a busy machine.")
@click.option("--ripen", default=90, help="Seconds from when a fault shows to its alert.")
@click.option("--patience", default=120, help="Seconds of the node's time that a cure may take.")
@click.option("--known-cures", is_flag=True, help="Where no step was run, try the scenario's own.")
@click.option("--show-set-aside", is_flag=True, help="Print those reports too, which spends them.")
@click.option("--record", type=_FOLDER, help="Write bundles in its folders open and set-aside.")
@click.option("--keep", type=_FOLDER, help="A new folder for the logs, and each report as JSON.")
@click.option("--isolated", is_flag=True, hidden=True)
def main(names, parts, show_set_aside, record, keep, isolated, **pace):
    """Run the scenarios with one of NAMES in their name, or all of them and the chart."""
    parts = parts or (_PARTS[:2] if names else _PARTS)
    chosen = [
        one
        for one in scenarios()
        if _part(one) in parts and any(name in one.name for name in names or [""])
    ]
    if names and not chosen:
        raise click.UsageError(f"no scenario is named for {' or '.join(names)}")
    if keep and keep.exists():
        raise click.UsageError(f"{keep} exists already")
    if not isolated:
        _prepare("chart" in parts)
        _isolate()
    failed, began = False, time.monotonic()

    def finished(trial):
        _save(trial, folder)
        name = trial.scenario.name if not trial.scenario.set_aside else "one that is set aside"
        print(f"{time.monotonic() - began:4.0f} s: {name}", flush=True)

    def recordings(scenario):
        return record and _made(record / _part(scenario))

    with signals_as_interrupts(), tempfile.TemporaryDirectory(prefix="tocsin-lab-") as scratch:
        folder = keep or Path(scratch)
        if chosen:
            with cluster(_made(folder / "scenarios"), images.programs()) as plane:
                trials = schedule.run(
                    plane, chosen, recordings=recordings, finished=finished, **pace
                )
            failed = _report(trials, show_set_aside, record)
        if "chart" in parts:
            # A new node is up sooner than the scenarios' pods would be gone.
            with cluster(_made(folder / "chart"), chart.programs(), chart.layers(folder)) as plane:
                failed |= not chart.check(plane)
    print(f"\nThe lab ran for {time.monotonic() - began:.0f} s.")
    sys.exit(failed)


def _part(scenario):
    return "set-aside" if scenario.set_aside else "open"


def _made(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _prepare(with_chart):
    """Fetch and build all that is not cached, while there is still a network."""
    lacking = [package for program, package in _DEBIAN.items() if not shutil.which(program)]
    if lacking or os.geteuid():
        raise CannotStart(f"the lab needs root on Debian, with {' '.join(_DEBIAN.values())}")
    find(ETCD), find(REDIS), guest.build(), images.base(), images.programs()
    os.environ["PATH"] = f"{fetch(KUBECTL).parent}:{os.environ['PATH']}"
    if with_chart:
        find(HELM), chart.programs()


def _isolate():
    """Start again in a new network namespace."""
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    again = [sys.executable, "-m", "benchmarks.lab", "--isolated", *sys.argv[1:]]
    sys.stdout.flush()
    os.execvpe("unshare", ["unshare", "--net", *again], environment)


def _save(trial, folder):
    kept = {key: getattr(trial, key) for key in ("report", "outcome", "output", "harm")}
    file = _made(folder / _part(trial.scenario)) / f"{trial.scenario.name}.json"
    file.write_text(json.dumps(kept, indent=2))


def _report(trials, show_set_aside, record):
    """True if a scenario could not be run, a step did harm, or a known cure failed."""
    for trial in trials:
        if show_set_aside or not trial.scenario.set_aside:
            _print_trial(trial)
    for part in _PARTS:
        if some := [one for one in trials if _part(one.scenario) == part]:
            _print_figures(part, some)
            if record:
                _write_cases(_made(record / part))
    return any(one.error or one.harm or one.known_cure_works is False for one in trials)


def _print_trial(trial):
    verdict = "useful" if trial.judgement["useful"] else "NOT USEFUL"
    print(f"\n{trial.scenario.name}: {trial.error or f'{verdict}, {trial.outcome}'}")
    if trial.report:
        found = trial.report.get("diagnosis") or {}
        print(f"  {found.get('component')}, {found.get('kind')}, {trial.report['basis']}")
        print(f"  {trial.report['summary']}\n  First step: {trial.step or 'none'}")
    for line in trial.output if trial.outcome == "no cure" else ():
        print(f"  kubectl: {line.strip()}")
    for harm in trial.harm:
        print(f"  HARMED: {harm}")


def _print_figures(part, trials):
    judged = [one.judgement for one in trials]
    faults = Counter(one.outcome for one in trials if not one.scenario.expected.is_quiet)
    commands = faults["cured"] + faults["no cure"] + faults["only looks"]
    print(
        f"\n{part}: useful {sum(one['useful'] for one in judged)} of {len(trials)}, "
        f"cured {faults['cured']} of {commands} commands, "
        f"harmed {sum(bool(one.harm) for one in trials)}.\n"
        f"  Reports that blame the wrong thing: {sum(one['confidently_wrong'] for one in judged)}. "
        f"Commands that only look: {faults['only looks']}.\n"
        f"  Not counted as commands: {faults['advice']} with no command, {faults['blank']} with a "
        f"blank, {faults['untested']} for a played controller.\n"
        f"  Scenarios that could not be run: {sum(bool(one.error) for one in trials)}."
    )
    if tried := [one for one in trials if one.known_cure_works is not None]:
        failed = [one.scenario.namespace for one in tried if not one.known_cure_works]
        print(f"  Known cures tried: {len(tried)}. Failed: {', '.join(failed) or 'none'}.")


def _write_cases(folder):
    rows = [{"bundle": f"{one.name}.tar.gz", **one.truth} for one in scenarios()]
    lines = [json.dumps(row) for row in rows if (folder / row["bundle"]).exists()]
    (folder / CASES).write_text("[\n  " + ",\n  ".join(lines) + "\n]\n")


if __name__ == "__main__":
    try:
        main()
    except (CannotStart, TimeoutError) as error:
        sys.exit(f"lab: {error}")
