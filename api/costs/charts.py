"""Where things go in the dashboard's charts. The templates draw them as SVG.

Places are percentages of the plot, so that a chart takes any width and its text keeps its size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from api.console.charts import round_levels
from domain.reports import ROUTES
from observability.costs import Costs, Point
from observability.experiments import Interval, VariantComparison
from observability.figures import money

Measure = Literal["cost_usd", "tokens", "incidents"]

_CENT = 0.01
_SHADES = 5
_TIME_LABELS = 4
_MOST_DAYS = 100
_STEPS = {1: "hour", 24: "day", 168: "week"}
# How near two points of a scatter may be before their labels would touch.
_LABEL_WIDTH, _LABEL_HEIGHT = 22, 8


class Tick(NamedTuple):
    at: float
    label: str


class Block(NamedTuple):
    route: str
    y: float
    height: float


class Column(NamedTuple):
    x: float
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Bars:
    step: str
    width: float
    columns: list[Column]
    times: list[Tick]
    amounts: list[Tick]


class Mark(NamedTuple):
    """A variant: its place, and the ends of its two intervals."""

    name: str
    x: float
    left: float
    right: float
    y: float
    top: float
    bottom: float
    label_y: float


@dataclass(frozen=True)
class Scatter:
    marks: list[Mark]
    costs: list[Tick]
    shares: list[Tick]


def shade(count: int, most: int) -> int:
    """For a heat map. By the square root, so that a rare outcome still shows."""
    return math.ceil(_SHADES * math.sqrt(count / most)) if count else 0


def bars(costs: Costs, measure: Measure) -> Bars:
    """Routes stacked over time."""
    points, hours = costs["series"], costs["step_seconds"] // 3600
    each = 7 if hours == 24 and len(points) > _MOST_DAYS else 1
    # Counted from the end, so that the latest week is a whole one.
    groups = [points[max(end - each, 0) : end] for end in range(len(points), 0, -each)][::-1]
    series, hourly = [group[0] for group in groups], hours == 1
    stacks = [_amounts(group, measure) for group in groups]
    highest = max((sum(stack.values()) for stack in stacks), default=0)
    marks = round_levels([highest or _CENT] if measure == "cost_usd" else [highest, 4])
    text = money if measure == "cost_usd" else "{:,.0f}".format
    slot = 100 / max(len(series), 1)
    width = min(slot * 0.8, 8)
    columns = []
    for place, (point, stack) in enumerate(zip(series, stacks, strict=True)):
        blocks, top = [], 100.0
        for route, amount in stack.items():
            height = 100 * amount / marks[-1]
            top -= height
            blocks.append(Block(route, round(top, 2), round(height, 2)))
        if blocks:
            parts = ", ".join(f"{route} {text(amount)}" for route, amount in stack.items())
            x = round(slot * (place + 0.5) - width / 2, 3)
            days = len(groups[place]) * hours // 24
            last = datetime.fromisoformat(point["since"]) + timedelta(days=days - 1)
            until = f" to {last.day} {last:%b}" if days > 1 else ""
            columns.append(Column(x, f"{_when(point, hourly)}{until}: {parts}", blocks))
    every = math.ceil(len(series) / _TIME_LABELS) or 1
    return Bars(
        step=_STEPS.get(hours * each, f"{hours // 24} days"),
        width=round(width, 3),
        columns=columns,
        times=[
            Tick(round(slot * (place + 0.5), 2), _when(series[place], hourly))
            for place in range(every // 2, len(series) - every // 3, every)
        ],
        amounts=[Tick(round(100 - 100 * mark / marks[-1], 2), text(mark)) for mark in marks],
    )


def scatter(comparison: VariantComparison) -> Scatter:
    """Cost to the right and quality upwards, for the variants that have both."""
    plotted: list[tuple[str, Interval, Interval]] = [
        (each["variant"], cost, share)
        for each in comparison["variants"]
        if (cost := each["cost_per_incident_usd"]) and (share := each["share_right"])
    ]
    scale = round_levels([max((cost["high"] for _, cost, _ in plotted), default=0) or _CENT])
    marks: list[Mark] = []
    for name, cost, share in plotted:
        x, left, right = (100 * at / scale[-1] for at in (cost["value"], cost["low"], cost["high"]))
        y, top, bottom = (100 - 100 * at for at in (share["value"], share["high"], share["low"]))
        marks.append(Mark(name, x, left, right, y, top, bottom, _free_line(marks, x, y)))
    return Scatter(
        marks=marks,
        costs=[Tick(100 * mark / scale[-1], money(mark)) for mark in scale],
        shares=[Tick(100 - share, f"{share}%") for share in range(0, 101, 25)],
    )


def _free_line(placed: Sequence[Mark], x: float, y: float) -> float:
    step = _LABEL_HEIGHT if y < 50 else -_LABEL_HEIGHT
    near = [mark.label_y for mark in placed if abs(mark.x - x) < _LABEL_WIDTH]
    while any(abs(taken - y) < _LABEL_HEIGHT - 0.01 for taken in near):
        y += step
    return y


def _amounts(points: Sequence[Point], measure: Measure) -> dict[str, float]:
    amounts: dict[str, float] = dict.fromkeys(ROUTES, 0)
    for row in (row for point in points for row in point["routes"]):
        amount = row["input_tokens"] + row["output_tokens"] if measure == "tokens" else row[measure]
        amounts[row["route"]] += amount or 0
    return {route: amount for route, amount in amounts.items() if amount}


def _when(point: Point, hourly: bool) -> str:
    moment = datetime.fromisoformat(point["since"])
    return f"{moment:%a %H:%M}" if hourly else f"{moment.day} {moment:%b}"
