"""`tocsin replay`: variants compared on the same stored incidents."""

import asyncio
import math
import sys
from collections.abc import Sequence
from typing import Any

import click
from rich.text import Text

from cli import printing
from cli.connecting import connected_settings
from cli.options import as_json, labels
from domain.errors import BadInput, Conflict
from domain.incidents import Incident
from graphs.variants import settings_for
from incidents.replay import Answer, Plan, Replay, check_variants, find_cases
from incidents.stores import IncidentStores, open_stores
from infra.models.exchange import Tokens
from infra.settings import Settings
from infra.settings.experiments import CONTROL
from infra.store.terms import label_term
from observability.experiments import ReplayResult, Standing
from observability.figures import money, percent
from observability.moments import FORMS, read_period
from observability.prices import cost_nano


@click.command("replay")
@click.argument("variants", nargs=-1)
@click.option("--incident", "ids", multiple=True, metavar="ID", help="Replay just these.")
@labels("Those with a label.")
@click.option("--since", metavar="TIME", help=f"Those opened from then on: {FORMS}.")
@click.option("--until", metavar="TIME", help="Those opened before then.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="The newest.")
@click.option("--cap", type=float, metavar="USD", help="[default: experiments.replay_cap_usd]")
@click.option("--judge", is_flag=True, help="Let a model score; needs no feedback.")
@click.option(
    "--parallel",
    type=click.IntRange(1, 64),
    default=4,
    show_default=True,
    help="Incidents at a time.",
)
@click.option("-y", "--yes", is_flag=True, help="At a terminal, do not ask before spending.")
@as_json
def command(variants: tuple[str, ...], cap: float | None, as_json: bool, **options: Any) -> None:
    """Run stored incidents through VARIANTS, from the evidence that was gathered then.

    A variant is one from [experiments.variants], or control (the settings as they are), or none,
    cheap or strong (always that route). One alone is compared with control. By default, all the
    configured ones are, or else the routes. No action runs and nobody is notified.
    """
    settings = connected_settings()
    cap = settings.experiments.replay_cap_usd if cap is None else cap
    if not (math.isfinite(cap) and 0 <= cap <= 1e6):
        raise BadInput("--cap is in dollars, from 0 to 1,000,000")
    names = _chosen(settings, variants)
    check_variants(settings, names, judged=options["judge"])

    cases = asyncio.run(_cases(settings, options))
    plan = Plan(cases, names, cap, options["judge"], options["parallel"])
    _state(settings, plan)
    if sys.stdin.isatty() and not options["yes"]:
        click.confirm("Go on?", default=True, abort=True, err=True)
    result, answers = asyncio.run(_replay(settings, plan))
    if as_json:
        printing.print_json({**result, "answers": answers})
    else:
        _print(result)
    if not answers:
        sys.exit(1)


def _chosen(settings: Settings, asked: Sequence[str]) -> list[str]:
    usual = [*settings.experiments.variants] or ["none", *settings.models.configured]
    names = [name for given in asked for name in given.split(",") if name] or usual
    if not asked or len(set(names)) == 1:
        names = [CONTROL, *names]
    return list(dict.fromkeys(names))


async def _cases(settings: Settings, options: dict[str, Any]) -> list[Incident]:
    period = read_period(options["since"], options["until"])
    terms = [label_term(name, value) for name, value in options["labels"].items()]
    async with open_stores(settings) as stores:
        if options["ids"]:
            return [await _named(stores, each) for each in dict.fromkeys(options["ids"])]
        labelled = not options["judge"]
        if cases := await find_cases(stores, terms, period, options["limit"], labelled=labelled):
            return cases
    raise BadInput(
        "no stored incident that fits has a known cause: mark reports right, or wrong with the "
        "true cause, or let a model score with --judge"
        if labelled
        else "no stored incident that fits has a report"
    )


async def _named(stores: IncidentStores, incident_id: str) -> Incident:
    incident = await stores.incidents.get(incident_id)
    if not incident["route"]:
        raise Conflict(f"incident {incident_id} has not gathered its evidence")
    if incident["forked_from"]:
        origin = incident["forked_from"]["incident_id"]
        raise BadInput(f"incident {incident_id} is a fork: replay its origin, {origin}")
    return incident


def _state(settings: Settings, plan: Plan) -> None:
    count = len(plan.cases)
    click.echo(
        f"Replaying {count:,} incident{'' if count == 1 else 's'} through "
        f"{', '.join(plan.variants)}. Spending cap: {money(plan.cap_usd)}, "
        "which also counts against the daily budget.",
        err=True,
    )
    unpriced = {
        model.model
        for name in (CONTROL, *plan.variants)
        for model in settings_for(settings, name).models.configured.values()
        if cost_nano(model, Tokens(1, 1)) is None
    }
    for model in sorted(unpriced):
        click.echo(f"The price of {model} is unknown, so only the token caps bound it.", err=True)


async def _replay(settings: Settings, plan: Plan) -> tuple[ReplayResult, list[Answer]]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(length=len(plan.cases), file=sys.stderr, hidden=hidden) as bar:
        async with open_stores(settings) as stores:
            replay = Replay(stores, plan, lambda: bar.update(1))
            return await replay.run(), replay.answers


def _print(result: ReplayResult) -> None:
    console = printing.terminal()
    headings = ("variant", "right", "share (95%)", "tokens", "p50", "cost per incident (95%)")
    if result["variants"][0]["incidents"]:
        printing.print_table(console, headings, map(_cells, result["variants"]))
    judge = result["judge"]
    scorer = f"model-judged by {judge}" if judge else "word-matched against feedback"
    lines = [
        "",
        result["summary"],
        *(f"Left out for every variant: {n}, as {why}." for why, n in result["left_out"].items()),
        f"Scores are {scorer}. Spent {money(result['spent_usd'])} of {money(result['cap_usd'])}.",
    ]
    if unpriced := result.get("unpriced_calls"):
        lines.append(f"That leaves out {unpriced:,} calls to a model whose price is not known.")
    for line in lines:
        console.print(printing.one_line(line), soft_wrap=True)


def _cells(standing: Standing) -> list[Text]:
    share, cost = standing["share_right"], standing["cost_per_incident_usd"]
    paid = money(cost["value"] if cost else None)
    if cost and standing["incidents"] > 1:
        paid += f" ({money(cost['low'])} to {money(cost['high'])})"
    if cost and standing["unpriced_calls"]:
        paid += f" and {standing['unpriced_calls']} unpriced"
    cells = [
        standing["variant"],
        f"{standing['right']} of {standing['scored']}"
        + (
            f", {unscored} unscored"
            if (unscored := standing["incidents"] - standing["scored"])
            else ""
        ),
        f"{percent(share['value'])} ({percent(share['low'])} to {percent(share['high'])})"
        if share
        else "–",
        f"{standing['tokens_per_incident']:,.0f}",
        f"{standing['p50_seconds']:.1f} s",
        paid,
    ]
    return [printing.one_line(cell) for cell in cells]
