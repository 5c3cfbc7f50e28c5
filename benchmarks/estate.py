"""Causes outages on the second estate, one at a time, and scores Tocsin's reports."""

import json
import tempfile
import time
from contextlib import contextmanager
from dataclasses import asdict
from multiprocessing import forkserver
from pathlib import Path

import click

from cli.bundles.scoring import CASES, Truth
from cli.local.children import CannotStart, signals_as_interrupts
from testsupport import forks
from testsupport.drills.estate import running
from testsupport.drills.estate.outages import OUTAGES, QUIET
from testsupport.drills.estate.set_aside import SET_ASIDE
from testsupport.drills.estate.site import Estate

PARTS = {"open": OUTAGES, "quiet": QUIET, "aside": SET_ASIDE}
DRILLS = {drill.name: drill for part in PARTS.values() for drill in part}
_PAGE = "page.json"
_USEFUL = 0.85

_calm = click.option(
    "--calm",
    default=25,
    type=click.IntRange(5),
    show_default=True,
    help="Seconds of history.",
)


@click.command("estate")
@click.argument("names", nargs=-1, type=click.Choice([*PARTS, *DRILLS]), metavar="[NAME]...")
@click.option("--reports", is_flag=True, help="Print each report.")
@click.option("--keep", type=click.Path(path_type=Path), help="Where to keep the bundles.")
@click.option("--list", "listing", is_flag=True, help="Only list the drills.")
@_calm
def estate(names, reports, keep, listing, calm):
    """Real middleware, one outage at a time. NAME is a drill, or open, quiet or aside."""
    chosen = [d for name in names or PARTS for d in PARTS.get(name) or [DRILLS[name]]]
    if listing:
        print("\n".join(drill.name for drill in chosen))
    elif not score_estate(chosen, calm, reports, keep):
        raise SystemExit(1)


@click.command()
@click.argument("name", type=click.Choice(list(DRILLS)), metavar="NAME")
@click.option("--minutes", default=15.0, show_default=True, help="How long to hold it.")
@_calm
def hold(name, minutes, calm):
    """Cause one outage of the second estate and hold it, for `ask`. A CPU hog ends after 90 s."""
    drill = DRILLS[name]
    with (
        _estate() as site,
        running.watched(site, calm) as watch,
        running.paged(site, drill, watch) as message,
    ):
        settings = watch.settings
        truths = [asdict(truth) for truth in running.truths_of(drill, site)]
        page = {"name": name, "settings": settings, "message": message, "truths": truths}
        (site.folder / _PAGE).write_text(json.dumps(page, indent=2))
        print(f"{drill.alert['alertname']} fires. Prometheus: {settings['prometheus']['url']}")
        print(f"Logs: {site.logs}\nAsk: python -m benchmarks.drills ask {site.folder}", flush=True)
        time.sleep(minutes * 60)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def ask(folder):
    """Ask the code as it is now about the outage that `hold` holds in FOLDER."""
    if not (folder / _PAGE).exists():
        raise click.ClickException(f"{folder} holds no outage; `hold` prints the folder")
    page, bundle = json.loads((folder / _PAGE).read_text()), folder.absolute() / "asked.tar.gz"
    forks.enable(__name__)
    with signals_as_interrupts(), running.new_tocsin(page["settings"]) as tocsin:
        report = running.ask(tocsin, page["message"], bundle)
    truths = [Truth(**truth) for truth in page["truths"]]
    _print(running.Result(DRILLS[page["name"]], truths, report, running.replay(bundle)), True)
    print(f"Bundle: {bundle}")


def score_estate(chosen, calm, reports=False, keep=None):
    """Runs the drills and prints their scores. Returns whether they meet the targets."""
    forks.enable(__name__)
    forkserver.ensure_running()  # loads Tocsin while the estate starts
    results, not_run = [], 0
    with _estate() as site:
        bundles = (keep or site.folder / "bundles").absolute()
        bundles.mkdir(parents=True, exist_ok=True)
        for drill in chosen:
            try:
                results.append(running.run(site, drill, calm, bundles / f"{drill.name}.tar.gz"))
            except running.NoAlert as error:
                print(f"{'NOT RUN':<10}{drill.name}: {error}", flush=True)
                not_run += 1
                continue
            _print(results[-1], reports)
            (bundles / CASES).write_text(json.dumps(list(map(_case, results)), indent=1))
    print()
    parts = {name: [r for r in results if r.drill in part] for name, part in PARTS.items()}
    met = [_summarise(name, part) for name, part in parts.items() if part]
    return all(met) and not not_run


@contextmanager
def _estate():
    try:
        with (
            signals_as_interrupts(),
            tempfile.TemporaryDirectory(prefix="estate-") as folder,
            Estate(Path(folder)) as site,
        ):
            print("Starting the estate ...", flush=True)
            site.start()
            yield site
    except (CannotStart, running.NoAlert) as error:
        raise click.ClickException(str(error)) from None


def _case(result):
    case = {"bundle": f"{result.drill.name}.tar.gz", **asdict(result.truths[0])}
    # A row has room for one kind, or for any.
    if len(result.truths) > 1:
        del case["kind"]
    return case


def _print(result, in_full):
    judgement, report = result.judgement, result.report
    verdicts = {"useful": "useful", "right": "no fact", "component_right": "bad kind"}
    verdicts["confidently_wrong"] = "WRONG"
    verdict = next((word for key, word in verdicts.items() if judgement[key]), "declined")
    line = f"{verdict if report else 'FAILED':<10}{result.drill.name}"
    # What Tocsin said of a set-aside outage would give it away.
    if in_full or result.drill not in SET_ASIDE:
        line += f": {_said(report)}"
        line += "" if result.replays_alike else f"; REPLAYED AS {_said(result.replayed)}"
    print(line, flush=True)
    if in_full and report:
        truth = result.truths[0]
        leads = [f"{one['component']} {one['kind']}: {one['reason']}" for one in report["suspects"]]
        rows = {
            "truth": [f"{truth.component} {truth.kind}, with one of {list(truth.fact)}"],
            "summary": [report["summary"]],
            "cause": filter(None, [report["cause"]]),
            "suspect": leads,
            "step": report["steps"],
            "unchecked": report["unchecked"],
        }
        for label, texts in rows.items():
            for text in texts:
                print(f"    {label:<10}{text}", flush=True)


def _said(report):
    return " ".join(map(str, running.conclusion(report)))


def _summarise(name, results):
    useful, wrong = (sum(r.judgement[k] for r in results) for k in ("useful", "confidently_wrong"))
    alike, count = sum(result.replays_alike for result in results), len(results)
    good = "with no diagnosis" if name == "quiet" else "useful"
    print(
        f"{name}: {useful} of {count} {good} ({useful / count:.2f}), {wrong} confidently wrong,"
        f" {alike} replayed alike."
    )
    return useful >= _USEFUL * count and not wrong and alike == count
