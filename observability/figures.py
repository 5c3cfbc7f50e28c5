"""Turns the sums of a roll-up's row into the figures that people read."""

import math
from collections import Counter

from typing_extensions import TypedDict

from domain.reports import STANCES, Route, Stance
from domain.usage import Usage, usage_of
from infra.store.rollups import GROWTH


class Results(Usage):
    """A rate or a percentile of nothing is None."""

    incidents: int
    cost_per_incident_usd: float | None
    # From an incident's arrival to its first report.
    p50_seconds: float | None
    p95_seconds: float | None
    # To the strong model, and to a person.
    escalated: int
    escalation_rate: float | None
    handed_to_human: int
    failed: int
    # Kept from a model by a spending cap.
    capped: int
    marked_right: int
    marked_wrong: int
    share_right: float | None
    # By outcome, whatever the feedback.
    borne_out: int
    refuted: int
    unclear: int
    # Right causes that a model added or put in place of code's, less the wrong replacements.
    more_right: int
    cost_per_more_right_usd: float | None


class StanceRow(TypedDict):
    """Whether the report was right, where the model stood so to code."""

    route: Route
    stance: Stance
    incidents: int
    marked_right: int
    marked_wrong: int
    borne_out: int
    refuted: int
    unclear: int


def stances_of(route: Route, row: Counter[str]) -> list[StanceRow]:
    return [
        StanceRow(
            route=route,
            stance=stance,
            incidents=row[f"{stance}:incidents"],
            marked_right=row[f"{stance}:right"],
            marked_wrong=row[f"{stance}:wrong"],
            borne_out=row[f"{stance}:borne_out"],
            refuted=row[f"{stance}:refuted"],
            unclear=row[f"{stance}:unclear"],
        )
        for stance in STANCES
        if row[f"{stance}:incidents"]
    ]


def results_of(row: Counter[str]) -> Results:
    usage, millis = usage_of(row), histogram(row, "ms")
    # Judged by feedback, or else by outcome. A wrong replacement is taken to have cost a right one.
    more = row["added:judged_right"] + row["replaced:judged_right"] - row["replaced:judged_wrong"]
    return Results(
        incidents=row["incidents"],
        **usage,
        cost_per_incident_usd=ratio(usage["cost_usd"], row["incidents"]),
        p50_seconds=_seconds(percentile(millis, 0.5)),
        p95_seconds=_seconds(percentile(millis, 0.95)),
        escalated=row["escalated"],
        escalation_rate=ratio(row["escalated"], row["incidents"]),
        handed_to_human=row["to_human"],
        failed=row["failed"],
        capped=row["capped"],
        marked_right=row["right"],
        marked_wrong=row["wrong"],
        share_right=ratio(row["right"], row["right"] + row["wrong"]),
        borne_out=row["borne_out"],
        refuted=row["refuted"],
        unclear=row["unclear"],
        more_right=more,
        cost_per_more_right_usd=ratio(usage["cost_usd"], max(more, 0)),
    )


def ratio(part: float | None, whole: float) -> float | None:
    return part / whole if part is not None and whole else None


def histogram(row: Counter[str], unit: str) -> Counter[float]:
    """Counts by the middle of their bucket, which is within 5% of every value in it."""
    counts: Counter[float] = Counter()
    for measure, count in row.items():
        name, _, bucket = measure.partition(":")
        if name == unit:
            counts[0 if int(bucket) < 0 else GROWTH ** (int(bucket) + 0.5)] = count
    return counts


def percentile(counts: Counter[float], share: float) -> float | None:
    """By nearest rank."""
    rank = math.ceil(share * counts.total())
    for value in sorted(counts):
        rank -= counts[value]
        if rank <= 0:
            return value
    return None


def money(amount: float | None) -> str:
    """To three digits, since what one incident costs is often far below a cent."""
    if amount is None:
        return "unpriced"
    if amount == 0 or amount >= 1:
        return f"${amount:,.2f}"
    digits = f"{amount:.{2 - math.floor(math.log10(amount))}f}".rstrip("0")
    return f"${digits:0<4}"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def _seconds(millis: float | None) -> float | None:
    return None if millis is None else float(f"{millis / 1000:.3g}")
