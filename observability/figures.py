"""Turns the sums of a roll-up's row into the figures that people read."""

import math
from collections import Counter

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


def results_of(row: Counter[str]) -> Results:
    usage, millis = usage_of(row), histogram(row, "ms")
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
