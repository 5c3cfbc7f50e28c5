"""The cost dashboard's figures for a period."""

import asyncio
from collections import Counter
from typing import Literal

from typing_extensions import TypedDict

from domain.clock import stamp_of_millis
from domain.incidents import RISK_LEVELS, RiskLevel
from domain.limits import Limit
from domain.reports import ROUTES, Route
from domain.usage import MEASURES, NANO, Usage, usage_of
from infra.models.exchange import Tokens
from infra.settings import Settings
from infra.settings.models import ModelSettings
from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from infra.store.own_sums import Share, read_shares, sums_within
from infra.store.periods import DAY, Period, Sums, read_series, read_sums, read_today
from observability.budget import Budget, budget_of
from observability.experiments import VariantComparison, compare_groups
from observability.figures import Results, StanceRow, results_of, stances_of
from observability.prices import cost_nano

_SERIES = ("incidents", *MEASURES)


class RouteRow(Results):
    route: Route


class ModelRow(Usage):
    model: str
    tier: str


class NodeRow(Usage):
    node: str


class ServiceRow(Usage):
    service: str
    incidents: int


class PointRow(Usage):
    route: Route
    incidents: int


class Point(TypedDict):
    since: str
    routes: list[PointRow]


class AlwaysStrong(TypedDict):
    estimate: Literal[True]
    # None when there is nothing to base it on; `method` then says why.
    cost_usd: float | None
    method: str


class RiskRow(TypedDict):
    risk: RiskLevel
    none: int
    cheap: int
    strong: int


class StepRow(TypedDict):
    node: str
    finished: int
    failed: int
    paused: int
    # Started, and stopped with its worker or its run.
    cut_off: int


class Costs(TypedDict):
    # The period as it was read, which may be wider than the one asked for.
    since: str
    until: str
    models_configured: bool
    routes: list[RouteRow]
    total: Results
    stances: list[StanceRow]
    models: list[ModelRow]
    nodes: list[NodeRow]
    services: list[ServiceRow]
    # Replays and their judge, which are in no other figure but the budget.
    replays: Usage
    budget: Budget
    always_strong: AlwaysStrong
    risk_by_route: list[RiskRow]
    node_by_outcome: list[StepRow]
    experiment: VariantComparison | None
    step_seconds: int
    series: list[Point]


async def read_costs(
    database: Database,
    settings: Settings,
    since: int | None = None,
    until: int | None = None,
    limit: Limit | None = None,
) -> Costs:
    """`since` and `until` are minutes from 1970. Under a limit, only kept incidents count."""
    today = await read_today(database)
    period = Period.around(since, until, today)
    recorded = period.recorded(today)
    # The chart shows the quiet days that were asked for, but not decades of them.
    drawn = Period(max(period.since, min(recorded.since, today.now - 366 * DAY)), recorded.until)
    step = drawn.step(today.now)
    if limit is None:
        sums, series = await asyncio.gather(
            read_sums(database, recorded), _read_points(database, drawn, step)
        )
    else:
        shares = await read_shares(database, IncidentReader(database, limit), recorded)
        sums = sums_within(shares, recorded)
        series = await asyncio.to_thread(_points_of, shares, drawn, step)
    total: Counter[str] = sum((sums["route"][route] for route in ROUTES), Counter())
    return Costs(
        since=_stamp(period.since),
        until=_stamp(period.until),
        models_configured=_has_models(settings),
        routes=[RouteRow(route=route, **results_of(sums["route"][route])) for route in ROUTES],
        total=results_of(total),
        stances=[row for route in ROUTES for row in stances_of(route, sums["route"][route])],
        models=[
            ModelRow(model=name.partition("|")[2], tier=name.partition("|")[0], **usage_of(row))
            for name, row in _dearest_first(sums, "model")
        ],
        nodes=[NodeRow(node=name, **usage_of(row)) for name, row in _dearest_first(sums, "node")],
        services=[
            ServiceRow(service=name, incidents=row["incidents"], **usage_of(row))
            for name, row in _dearest_first(sums, "service")
        ],
        replays=usage_of(sums["replays"]["all"]),
        # The first look at the price library takes a good part of a second.
        budget=await asyncio.to_thread(budget_of, settings, today),
        always_strong=await asyncio.to_thread(_always_strong, settings, sums, total),
        risk_by_route=[_risk_row(level, sums["risk"][level]) for level in reversed(RISK_LEVELS)],
        node_by_outcome=_step_rows(sums),
        experiment=compare_groups(sums["variant"], settings.experiments.min_cases),
        step_seconds=step * 60,
        series=series,
    )


async def _read_points(database: Database, period: Period, step: int) -> list[Point]:
    if period.since >= period.until:
        return []
    steps = period.split(step)
    fields = {route: {name: f"route|{route}|{name}" for name in _SERIES} for route in ROUTES}
    wanted = [field for names in fields.values() for field in names.values()]

    def row(route: Route, amounts: Counter[str]) -> PointRow:
        own = Counter({name: amounts[field] for name, field in fields[route].items()})
        return PointRow(route=route, incidents=own["incidents"], **usage_of(own))

    return [
        Point(since=_stamp(each.since), routes=[row(route, amounts) for route in ROUTES])
        for each, amounts in zip(steps, await read_series(database, steps, wanted), strict=True)
    ]


def _points_of(shares: list[Share], period: Period, step: int) -> list[Point]:
    shares = [share for share in shares if share[1].startswith("route|")]
    points = []
    for each in period.split(step) if period.since < period.until else ():
        sums = sums_within(shares, each)["route"]
        rows = [
            PointRow(route=r, incidents=sums[r]["incidents"], **usage_of(sums[r])) for r in ROUTES
        ]
        points.append(Point(since=_stamp(each.since), routes=rows))
    return points


def _always_strong(settings: Settings, sums: Sums, total: Counter[str]) -> AlwaysStrong:
    def unknown(why: str) -> AlwaysStrong:
        return AlwaysStrong(estimate=True, cost_usd=None, method=f"No estimate: {why}.")

    if not (strong := settings.models.configured.get("strong")):
        return unknown("no strong model is configured")
    # A tool loop's requests grow with each round, so single calls are the better measure.
    sample = sums["node"].get("diagnose")
    sample = sample if sample and sample["input_tokens"] else total
    if not (measured := sample["model_calls"] - sample["unmetered_calls"]):
        return unknown("no model call was measured in this period")
    mean = Tokens(*(round(sample[name] / measured) for name in ("input_tokens", "output_tokens")))
    if (each := cost_nano(strong, mean)) is None:
        return unknown(f"the price of {strong.model} is not known")

    rows = [row for name, row in sums["model"].items() if name.startswith("strong|")]
    paid = sum(
        row["cost_nano"] + row["unpriced_calls"] * _mean_call(strong, row, each) for row in rows
    )
    routed = sums["route"]["strong"]
    others = total["incidents"] - routed["incidents"] - (total["escalated"] - routed["escalated"])
    others += sum(row["strong_missed"] for row in sums["route"].values())
    method = (
        f"What the strong model did cost, plus one call to {strong.model} for each incident that "
        f"did not reach it ({others:,}), at the mean size measured: {mean.input:,} tokens in and "
        f"{mean.output:,} out. It assumes no tool use, so the true cost would likely be higher."
    )
    if unpriced := sum(row["unpriced_calls"] for row in rows):
        method += f" Its calls of unknown cost ({unpriced:,}) count at their mean size too."
    return AlwaysStrong(estimate=True, cost_usd=(paid + others * each) / NANO, method=method)


def _mean_call(model: ModelSettings, row: Counter[str], otherwise: int) -> int:
    """What one of the row's calls would cost at the model's present price."""
    if not (measured := row["model_calls"] - row["unmetered_calls"]):
        return otherwise
    mean = Tokens(round(row["input_tokens"] / measured), round(row["output_tokens"] / measured))
    return cost_nano(model, mean) or 0


def _has_models(settings: Settings) -> bool:
    varied = (each.models for each in settings.experiments.variants.values())
    own = settings.models.enabled and any(models.cheap or models.strong for models in varied)
    return own or bool(settings.models.configured)


def _risk_row(level: RiskLevel, row: Counter[str]) -> RiskRow:
    return RiskRow(risk=level, none=row["none"], cheap=row["cheap"], strong=row["strong"])


def _step_rows(sums: Sums) -> list[StepRow]:
    return [
        StepRow(
            node=node,
            finished=row["finished"],
            failed=row["failed"],
            paused=row["paused"],
            cut_off=row["cut_off"],
        )
        for node, row in sorted(sums["step"].items(), key=lambda at: (-at[1].total(), at[0]))
    ]


def _dearest_first(sums: Sums, kind: str) -> list[tuple[str, Counter[str]]]:
    def weight(item: tuple[str, Counter[str]]) -> tuple[int, int, int, str]:
        name, row = item
        return -row["cost_nano"], -row["input_tokens"], -row["incidents"], name

    return sorted(sums[kind].items(), key=weight)


def _stamp(minute: int) -> str:
    return stamp_of_millis(minute * 60_000)
