"""Time and memory to reduce a large log: `python -m benchmarks.logs [--lines N]`."""

import asyncio
import random
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from domain.clock import stamp_of_millis
from evidence.logs.reader import Logs
from evidence.scope import AlertScope
from infra.settings import settings_from

SPAN = 4200
FAULT = "ERROR cannot reach the ledger at 10.2.{}.{}: connection refused"
ROUTINE = (
    "INFO served order {} in {} ms",
    'INFO 10.0.{}.7 "GET /cart/{} HTTP/1.1" 200 512',
    "DEBUG cache hit for user {} after {} probes",
    "WARN retrying upload {} of batch {}",
)


def write(path: Path, lines: int, end: float, with_ids: bool) -> None:
    """With ids, no two lines share a shape, so each one goes through the template tree."""
    chance = random.Random(0)
    with path.open("w") as log:
        for number in range(lines):
            moment = end - SPAN + SPAN * number / lines
            is_fault = moment > end - 600 and chance.random() < 0.02
            text = FAULT if is_fault else chance.choice(ROUTINE)
            trace = f" trace={chance.getrandbits(64):016x}" if with_ids else ""
            text = text.format(chance.randrange(250), chance.randrange(250))
            log.write(f"{stamp_of_millis(int(moment * 1000))} {text}{trace}\n")


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


@click.command()
@click.option("--lines", default=1_000_000)
def main(lines: int) -> None:
    for with_ids in (False, True):
        with TemporaryDirectory() as folder:
            path, end = Path(folder, "app.log"), time.time()
            write(path, lines, end, with_ids)
            limits = {"files": {"app": path}, "timeout": 600, "max_bytes": 10**10}
            logs = Logs(settings_from({"logs": limits}), None)
            before, began = peak_megabytes(), time.perf_counter()
            evidence = asyncio.run(
                logs.read(AlertScope("app", {}, end - SPAN, end - 600, end, end), "app")
            )
            took, size = time.perf_counter() - began, path.stat().st_size / 1e6
        print(
            f"{lines:,} lines, {size:.0f} MB, {'with' if with_ids else 'without'} trace ids: "
            f"{took:.1f} s, peak memory {before:.0f} -> {peak_megabytes():.0f} MB"
        )
        print(f"  {evidence['findings'][0]['summary']}")


if __name__ == "__main__":
    main()
