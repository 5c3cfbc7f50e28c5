"""`tocsin evaluate`: how often Tocsin is right, on bundles whose cause is known."""

import asyncio
import math
import random
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cli import printing
from cli.bundles.scoring import Case, Named, Result, Score, Tally, judged, read_cases, score
from cli.investigate import outcome_of
from cli.options import as_json
from domain.errors import BadInput
from domain.reports import ROUTES, Route
from domain.wording import counted
from incidents.offline import OfflineRunner
from infra.models.ledger import Allowance
from infra.settings import Settings, load_settings
from observability.figures import money

_SHARES = ("component", "and kind", "useful", "top 3")
_HEADINGS = ("cases", *_SHARES, "proved", "likely", "declined", "seconds")


@click.command("evaluate")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--route",
    "asked",
    multiple=True,
    type=click.Choice([*ROUTES, "all"]),
    help="Compare this route with no model. May be repeated.",
)
@click.option("--cap", type=float, metavar="USD", help="[default: experiments.replay_cap_usd]")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Only N cases, at random.")
@click.option("--seed", type=int, default=0, show_default=True, help="For --sample.")
@as_json
def command(
    folder: Path,
    asked: tuple[str, ...],
    cap: float | None,
    sample: int | None,
    seed: int,
    as_json: bool,
) -> None:
    """Score the bundles that FOLDER's cases.json labels, or those of its subfolders.

    cases.json is a list of {"bundle": "a.tar.gz", "component": "cart", "kind": "oom"}.
    A row may add "also", other components that count as right, and "fact", phrases one of which
    a useful report holds. A null kind means that nothing was wrong.
    No model is called without --route.
    """
    settings, cases = load_settings(), read_cases(folder)
    if sample and sample < len(cases):
        cases = [cases[at] for at in sorted(random.Random(seed).sample(range(len(cases)), sample))]
    routes = _routes(settings, asked)
    allowance = _allowance(settings, cap)
    if routes == ["none"]:
        settings = settings.model_copy(
            update={"models": settings.models.model_copy(update={"enabled": False})}
        )
    else:
        _say(
            f"{counted(len(cases), 'case')} by {', '.join(routes)}. Models may spend at most "
            f"${allowance.usd:,.2f} and {allowance.tokens:,} tokens in all."
        )
    results = asyncio.run(_evaluate(settings, cases, routes, allowance))
    scores = _scores(results)
    if as_json:
        printing.print_json({"sets": scores, "cases": results})
    else:
        _print(scores, results)
    if any(result["error"] for result in results):
        sys.exit(2)


def _routes(settings: Settings, asked: Sequence[str]) -> list[Route]:
    configured = settings.models.configured
    wanted = {*asked, *configured} if "all" in asked else set(asked)
    if missing := sorted(wanted - {"none", "all", *configured}):
        raise BadInput(f"--route {missing[0]}: the settings have no {missing[0]} model")
    return [route for route in ROUTES if route == "none" or route in wanted]


def _allowance(settings: Settings, cap: float | None) -> Allowance:
    cap = settings.experiments.replay_cap_usd if cap is None else cap
    if not (math.isfinite(cap) and 0 <= cap <= 1e6):
        raise BadInput("--cap is in dollars, from 0 to 1,000,000")
    return replace(Allowance.of_a_day(settings.budget), usd_name="--cap", usd=cap)


async def _evaluate(
    settings: Settings, cases: Sequence[Case], routes: Sequence[Route], allowance: Allowance
) -> list[Result]:
    results: list[Result] = []
    async with aclosing(OfflineRunner(settings, allowance)) as runner:
        for number, case in enumerate(cases, 1):
            of_case = []
            for route in routes:
                began = time.perf_counter()
                outcome = await outcome_of(runner, settings, case.path, route)
                of_case.append(result := judged(case, route, outcome, time.perf_counter() - began))
                by = f" ({route})" if len(routes) > 1 else ""
                _say(f"[{number}/{len(cases)}] {case.set}/{case.bundle}{by}: {_verdict(result)}")
            # Routes are compared on the same cases, so one that the cap cut short counts for none.
            if allowance.reached:
                _say(f"The cap was reached: {number - 1} of {len(cases)} cases are scored.")
                break
            results += of_case
    if not results:
        raise BadInput("the cap does not cover one case; raise --cap")
    return results


def _verdict(result: Result) -> str:
    if result["error"]:
        return result["error"]
    said = f"{result['basis']} {_named(found)}" if (found := result["diagnosis"]) else "declined"
    if not result["right"]:
        return f"{said}; it was {_named(result['expected'])}"
    return f"right, {said}" + ("" if result["useful"] else ", but without the fact")


def _named(named: Named) -> str:
    return " ".join(filter(None, (named["component"], named["kind"]))) or "nothing"


def _scores(results: Sequence[Result]) -> list[dict[str, Any]]:
    scores = []
    for name, route in dict.fromkeys((one["set"], one["route"]) for one in results):
        run = [one for one in results if (one["set"], one["route"]) == (name, route)]
        kinds: dict[str, list[Result]] = {}
        for one in run:
            kinds.setdefault(one["expected"]["kind"] or "none", []).append(one)
        by_kind = {kind: score(kinds[kind]) for kind in sorted(kinds)}
        scores.append({"set": name, "route": route, **score(run), "by_kind": by_kind})
    return scores


def _print(scores: Sequence[Any], results: Sequence[Result]) -> None:
    console = printing.terminal()
    for each in scores:
        by = "no model" if each["route"] == "none" else f"the {each['route']} model"
        console.print(printing.one_line(f"{each['set']}, with {by}", "bold"))
        spending = ("tokens", "cost") if each["route"] != "none" else ()
        rows = [_row(kind, part) for kind, part in (*each["by_kind"].items(), ("all", each))]
        headings = ("kind", *_HEADINGS, *spending)
        printing.print_table(
            console, headings, (map(printing.one_line, row[: len(headings)]) for row in rows)
        )
        if each["route"] != "none":
            console.print(_changes([one for one in results if one["set"] == each["set"]], each))
        console.print()
    console.print("useful: right in component and kind, and with the case's fact if it has one.")
    console.print("proved, likely: right in component and kind, of those given. seconds: median.")


def _row(kind: str, part: Score) -> list[str]:
    def right_of(tally: Tally) -> str:
        return f"{tally['right']}/{tally['cases']}" if tally["cases"] else "-"

    counts = (part["component_right"], part["right"], part["useful"], part["in_top_3"])
    return [
        kind,
        str(part["cases"]),
        *(f"{count / part['cases']:.2f}" for count in counts),
        *map(right_of, part["by_basis"].values()),
        f"{part['declined'] / part['cases']:.2f}",
        f"{part['median_seconds']:.2f}",
        f"{part['tokens']:,}",
        "unknown" if part["cost_usd"] is None else money(part["cost_usd"]),
    ]


def _changes(results: Iterable[Result], scored: Any) -> str:
    right = {(one["bundle"], one["route"]): one["right"] for one in results}
    pairs = [
        (right[name, "none"], now) for (name, by), now in right.items() if by == scored["route"]
    ]
    return (
        f"The model's answer was used in {scored['answered_by_model']} of {scored['cases']}. "
        f"Beside no model, {pairs.count((False, True))} became right "
        f"and {pairs.count((True, False))} wrong."
    )


def _say(text: str) -> None:
    printing.terminal(stderr=True).print(printing.one_line(text), soft_wrap=True)
