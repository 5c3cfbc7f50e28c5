"""Causes outages on real servers, and scores Tocsin's reports. See docs/accuracy.md."""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import click

from benchmarks import estate
from testsupport.drills.outages import run


@click.group(invoke_without_command=True, commands=[estate.estate, estate.hold, estate.ask])
@click.option("--quick", is_flag=True, help="Half a minute of calm and 10 s windows, as in CI.")
@click.pass_context
def main(context, quick):
    """With no command, both estates; with --quick, only the first."""
    if not context.invoked_subcommand:
        has_passed = _first_estate(quick)
        if not quick:
            context.invoke(estate.estate)
        sys.exit(not has_passed)


def _first_estate(quick):
    calm, window, interval = (30, "10s", "1s") if quick else (300, "1m", "5s")
    print(f"Recording {calm} s of ordinary traffic, then breaking everything at once ...")
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        results = run(Path(folder), calm, window, interval)
    for one in results:
        verdict = "right" if one.is_right and not one.mentions_bystander else "WRONG"
        print(f"\n{verdict}  {one.drill.name}: {one.blamed}, {one.report['basis']}")
        print(f"  {one.report['summary']}")
    outages = [one for one in results if one.drill.component]
    quiet = [one for one in results if not one.drill.component]
    right, declined = (sum(one.is_right for one in some) for some in (outages, quiet))
    bystanders = sum(one.mentions_bystander for one in results)
    print(
        f"\n{right} of {len(outages)} outages right, {declined} of {len(quiet)} quiet drills with"
        f" no diagnosis, and the bystander in {bystanders} summaries."
    )
    return right >= len(outages) - 1 and declined == len(quiet) and not bystanders


if __name__ == "__main__":
    main()
