"""`python -m benchmarks.chaos`: exits 1 if any promise was broken."""

import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import click
import pytest

from testsupport.chaos.driver import Plan, run
from testsupport.chaos.faults import KINDS

_BACKENDS = ("core", "modules")
_EXAMPLES = 5


@click.command()
@click.option("--incidents", type=click.IntRange(1), default=Plan.incidents, show_default=True)
@click.option("--seed", default=Plan.seed, show_default=True)
@click.option("--backend", "backends", type=click.Choice(_BACKENDS), multiple=True)
@click.option("--fault", "faults", type=click.Choice(KINDS), multiple=True)
def main(incidents, seed, backends, faults):
    """Break Tocsin under load. By default with every fault, on each checkpointer in turn."""
    plans = [Plan(incidents, seed, backend, faults or KINDS) for backend in backends or _BACKENDS]
    kept = [_kept_its_promises(plan) for plan in plans]
    sys.exit(0 if all(kept) else 1)


def _kept_its_promises(plan):
    folder, began = Path(tempfile.mkdtemp(prefix="tocsin-chaos-")), time.monotonic()
    print(f"{plan.incidents} incidents, seed {plan.seed}, {plan.backend} checkpointer, in {folder}")
    try:
        verdict = run(plan, folder, lambda text: _say(text, began))
    except pytest.skip.Exception as missing:
        raise click.ClickException(missing.msg) from None
    print("faults:", ", ".join(f"{n} {kind}" for kind, n in sorted(verdict.faults.items())))
    for name, count in verdict.counts.items():
        print(f"{count:8,} {name}")
    for promise, breaches in verdict.breaches.items():
        print(f"  BROKEN {promise}: {len(breaches)} times" if breaches else f"    held {promise}")
        for breach in breaches[:_EXAMPLES]:
            print(f"           {breach}")
    if verdict.broken:
        print(f"The logs and Redis's data are in {folder}")
    else:
        shutil.rmtree(folder)
    return not verdict.broken


def _say(text, began):
    print(f"{time.monotonic() - began:6.0f} s {text}", flush=True)


if __name__ == "__main__":
    # The servers are in sessions of their own, and end only if this process unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
