"""`python -m benchmarks.speed [ROW ...]`."""

import os
import platform
import signal
import time
from dataclasses import dataclass

import click
import pytest

from benchmarks.speed.capacity import backlog, in_flight, soak
from benchmarks.speed.comparison import intake, throughput
from benchmarks.speed.crowds import limits, reserved, streams
from benchmarks.speed.diagnosis import diagnosis
from benchmarks.speed.features import features
from benchmarks.speed.systems import CORES
from benchmarks.speed.takeover import takeover

_ALL = (
    throughput,
    intake,
    in_flight,
    backlog,
    reserved,
    streams,
    limits,
    diagnosis,
    features,
    takeover,
    soak,
)
ROWS = {row.__name__: row for row in _ALL}


@dataclass(frozen=True)
class Options:
    repeats: int
    soak: float
    release: str


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
@click.option("--soak", default=30.0, show_default=True, help="Seconds that the soak lasts.")
@click.option("--release", default="69ff53b", show_default=True, help="Whose graph stock runs.")
def main(rows, repeats, soak, release):
    """Measure the given rows, or all. Figures are medians, with their range in brackets."""
    print(f"{platform.platform()}, Python {platform.python_version()}, {CORES} workers")
    for name in rows or ROWS:
        began = time.monotonic()
        print(f"\n{name}: {ROWS[name].__doc__} (load before: {os.getloadavg()[0]:.1f})", flush=True)
        try:
            for figure in ROWS[name](Options(repeats, soak, release)):
                print(figure, flush=True)
        except pytest.skip.Exception as missing:
            raise click.ClickException(missing.msg) from None
        print(f"  took {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    # The servers are in sessions of their own, and end only if this process unwinds.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()
