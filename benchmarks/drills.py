"""Causes outages on real servers, and scores Tocsin's reports. See docs/accuracy.md."""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import click

from testsupport.drills.outages import run


@click.command()
@click.option("--quick", is_flag=True, help="Half a minute of calm and 10 s windows, as in CI.")
def main(quick):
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
    sys.exit(right < len(outages) - 1 or declined < len(quiet) or bystanders > 0)


if __name__ == "__main__":
    main()
