"""One entry for each request to a model, and the caps that entries are reserved against.

spend:<day>  hash  `held_nano` and `held_tokens` of one UTC day, counted from 1970, and in
                   `refused:<cap>:<its amount>` the incidents refused there; expires

The incident's hash has the same two fields, and the totals that `domain.usage.MEASURES` names.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NotRequired, cast
from uuid import uuid4

import orjson
from typing_extensions import TypedDict

from domain.errors import TocsinError
from domain.incidents import RiskLevel
from domain.reports import Route
from domain.usage import NANO
from infra.settings.models import BudgetSettings, Tier
from infra.store.database import Database
from infra.store.run import Run

# In the message of every `OverBudget`, and so in the report of every run that met a cap.
OVER_CAP = "would pass the cap"

CallState = Literal[
    "pending",
    "answered",
    "rejected",  # turned away or never delivered: it is free, and in no total
    "unanswered",  # timed out or garbled: its usage is unknown
    "lost",  # its worker died or was stopped: its usage is unknown
]


class OverBudget(TocsinError):
    """A call's worst case does not fit under a cap."""


class Purpose(TypedDict):
    """Whom a call is charged to."""

    node: str
    tier: Tier
    model: str
    variant: str | None
    # The incident's first route, which pays for its own escalations.
    route: Route
    risk: RiskLevel
    service: str | None


class CallOutcome(TypedDict):
    """A figure that is absent is unknown, which is not 0."""

    state: CallState
    ms: NotRequired[int]
    input_tokens: NotRequired[int]
    cached_tokens: NotRequired[int]
    output_tokens: NotRequired[int]
    cost_nano: NotRequired[int]
    error: NotRequired[str]


class Entry(Purpose, CallOutcome):
    id: str
    number: int
    at: int
    day: int
    worker: str
    fence: int
    reserved_nano: int
    reserved_tokens: int
    # The replay whose cap it was held against.
    replay: NotRequired[str]


@dataclass(frozen=True)
class WorstCase:
    """The most that a call can use. `nano` is None when the price is unknown."""

    tokens: int
    nano: int | None


async def check(run: Run, budget: BudgetSettings, risk: RiskLevel, worst: WorstCase) -> None:
    """Raise `OverBudget` if such a call would be refused now. Reserves nothing."""
    await _admit(run.call, budget, risk, worst, 1, None)


async def reserve(
    run: Run, budget: BudgetSettings, purpose: Purpose, worst: WorstCase, *, room_for: int = 1
) -> str:
    """Open an entry and return its id, provided that `room_for` such calls would fit."""
    entry = {**purpose, **_reservation(worst), "worker": run.worker, "fence": run.fence}
    await _admit(run.call, budget, purpose["risk"], worst, room_for, entry)
    return str(entry["id"])


async def settle(run: Run, call_id: str, outcome: CallOutcome) -> None:
    await run.call("ledger_settle", call=call_id, outcome=outcome)


async def reserve_for_judge(
    database: Database, budget: BudgetSettings, tier: Tier, model: str, worst: WorstCase
) -> str:
    """As `reserve`, for the judge of the replay under way."""
    entry = {"node": "judge", "route": "judge", "tier": tier, "model": model, **_reservation(worst)}
    await _admit(partial(database.call, id=None), budget, None, worst, 1, entry)
    return str(entry["id"])


async def settle_for_judge(database: Database, call_id: str, outcome: CallOutcome) -> None:
    await database.call("ledger_settle", id=None, call=call_id, outcome=outcome)


async def write_off(run: Run) -> None:
    """Mark every pending call as lost. Only for moments when this run has no call in flight."""
    await run.call("ledger_write_off")


async def read_ledger(database: Database, incident_id: str) -> list[Entry]:
    """The incident's calls, oldest first."""
    stored = await database.execute("HVALS", database.keys.incident(incident_id, "ledger"))
    entries = cast("list[Entry]", [orjson.loads(entry) for entry in stored])
    return sorted(entries, key=lambda entry: entry["number"])


def day_caps(budget: BudgetSettings, risk: RiskLevel | None) -> dict[str, int]:
    share = 1 if risk == "high" else 1 - budget.high_risk_share
    return {
        "day_nano": round(budget.per_day_usd * share * NANO),
        "day_tokens": round(budget.per_day_tokens * share),
    }


async def _admit(
    call: Callable[..., Awaitable[Any]],
    budget: BudgetSettings,
    risk: RiskLevel | None,
    worst: WorstCase,
    times: int,
    entry: dict[str, object] | None,
) -> None:
    """`risk` is None for a call that is no incident's."""
    caps = day_caps(budget, risk)
    caps |= {name.replace("day", "common"): cap for name, cap in day_caps(budget, None).items()}
    if risk:
        caps["incident_nano"] = round(budget.per_incident_usd * NANO)
        caps["incident_tokens"] = budget.per_incident_tokens
    need = {"tokens": worst.tokens * times}
    # A free model passes a spent cap. One of unknown price does not, nor a cap of 0.
    if worst.nano != 0:
        need["nano"] = (worst.nano or 1) * times
    if cap := await call("ledger_reserve", caps=caps, need=need, entry=entry):
        scope, unit = cap.decode().split("_")
        if scope == "replay":
            raise OverBudget(f"{OVER_CAP} of the replay")
        name = f"per_{scope}_{'usd' if unit == 'nano' else unit}"
        is_shared = scope == "day" and risk != "high" and budget.high_risk_share
        kept = ", less the share kept for high risk" if is_shared else ""
        raise OverBudget(f"{OVER_CAP} budget.{name} = {getattr(budget, name):,}{kept}")


def _reservation(worst: WorstCase) -> dict[str, object]:
    return {
        "id": uuid4().hex[:12],
        "reserved_nano": worst.nano or 0,
        "reserved_tokens": worst.tokens,
    }
