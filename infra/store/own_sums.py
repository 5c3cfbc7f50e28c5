"""The sums that the roll-ups hold for all teams, worked out for one from its kept incidents."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ulid import ULID

from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from infra.store.ledger import Entry, read_ledger
from infra.store.periods import Period, Sums
from infra.store.records import Record
from infra.store.rollups import GROWTH
from infra.store.terms import LISTED

_PAGE = 100
_FACTS = ("escalated", "to_human", "failed", "capped", "strong_missed")

# The minute at which it counts, its row as "<kind>|<name>", and its measures.
Share = tuple[int, str, dict[str, int]]


async def read_shares(database: Database, reader: IncidentReader, period: Period) -> list[Share]:
    """Of the incidents that the reader sees, and that opened in the period."""
    shares: list[Share] = []
    # An id begins with its time.
    cursor: str | None = str(ULID.from_timestamp(float(period.until * 60)))
    while cursor and ULID.from_str(cursor).timestamp >= period.since * 60:
        ids, cursor = await reader.search([LISTED], _PAGE, cursor)
        records = await reader.records(ids)
        ledgers = await asyncio.gather(*(read_ledger(database, one.id) for one in records))
        for record, calls in zip(records, ledgers, strict=True):
            shares += _shares_of(record, calls)
    return shares


def sums_within(shares: Sequence[Share], period: Period) -> Sums:
    sums: Sums = defaultdict(lambda: defaultdict(Counter))
    for minute, row, measures in shares:
        if period.since <= minute < period.until:
            kind, _, name = row.partition("|")
            sums[kind][name].update({key: amount for key, amount in measures.items() if amount})
    return sums


def _shares_of(record: Record, calls: Sequence[Entry]) -> Iterator[Share]:
    """As lua/_tally.lua and lua/_rollups.lua count them, less the experiments and the steps."""
    opened, facts = record.count("created_at") // 60_000, record.json("tally")
    if facts:
        measures: dict[str, Any] = {"incidents": 1, **{name: facts.get(name) for name in _FACTS}}
        measures |= dict.fromkeys(_quality_of(facts), 1)
        if (ms := facts.get("ms")) is not None:
            measures[f"ms:{math.floor(math.log(ms, GROWTH)) if ms >= 1 else -1}"] = 1
        yield opened, f"route|{facts['route']}", measures
        yield opened, facts["service"], {"incidents": 1}
        if risk := facts.get("risk"):
            yield opened, f"risk|{risk}", {facts["route"]: 1}
    for call in calls:
        if call["state"] in ("pending", "rejected"):
            continue
        used = {
            "model_calls": 1,
            "input_tokens": call.get("input_tokens", 0),
            "output_tokens": call.get("output_tokens", 0),
            "cost_nano": call.get("cost_nano", 0),
            "unpriced_calls": int("cost_nano" not in call),
            "lost_calls": int(call["state"] == "lost"),
            "unmetered_calls": int("input_tokens" not in call),
        }
        for row in (
            f"route|{call['route']}",
            f"model|{call['tier']}|{call['model']}",
            f"node|{call['node']}",
            f"service|{call.get('service') or '(none)'}",
        ):
            yield call["at"] // 60_000, row, used


def _quality_of(facts: dict[str, Any]) -> list[str]:
    verdict, outcome = facts.get("verdict"), facts.get("outcome", "")
    names = list(filter(None, (verdict, outcome)))
    if not (stance := facts.get("stance")):
        return names
    judged = verdict or {"borne_out": "right", "refuted": "wrong"}.get(outcome)
    own = ["incidents", *names, *([f"judged_{judged}"] if judged else [])]
    return [*names, *(f"{stance}:{name}" for name in own)]
