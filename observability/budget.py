"""How the day's spending stands to its caps."""

from collections.abc import Iterator
from typing import Literal

from typing_extensions import TypedDict

from domain.clock import stamp_of_millis
from domain.incidents import RISK_LEVELS, RiskLevel
from domain.usage import NANO
from infra.models.dialect import Dialect
from infra.models.exchange import Tokens
from infra.settings import Settings
from infra.settings.models import ModelSettings, Tier
from infra.store.ledger import day_caps
from infra.store.periods import DAY, Today
from observability.prices import cost_nano

# What a short prompt reserves, which is its size in bytes.
_SHORT_PROMPT = 2000


class ReachedCap(TypedDict):
    cap: Literal["per_day_usd", "per_day_tokens"]
    risks: list[RiskLevel]
    incidents: int
    # The models whose calls are small enough to fit all the same.
    still_answering: list[Tier]


class Budget(TypedDict):
    """Of the present UTC day, whatever the period. Calls of unknown usage count at their worst."""

    day: str
    held_usd: float
    cap_usd: float
    held_tokens: int
    cap_tokens: int
    high_risk_share: float
    # The caps at which calls are being refused, and when they start anew.
    reached: list[ReachedCap]
    resets_at: str
    # Incidents that were refused a call today, also where there is room again.
    refusals: int


def budget_of(settings: Settings, today: Today) -> Budget:
    return Budget(
        day=stamp_of_millis(today.now * 60_000)[:10],
        held_usd=today.held_nano / NANO,
        cap_usd=settings.budget.per_day_usd,
        held_tokens=today.held_tokens,
        cap_tokens=settings.budget.per_day_tokens,
        high_risk_share=settings.budget.high_risk_share,
        reached=list(_reached(settings, today)),
        resets_at=stamp_of_millis((today.now - today.now % DAY + DAY) * 60_000),
        refusals=sum(n for name, n in today.refused.items() if not name.endswith(":need")),
    )


def _reached(settings: Settings, today: Today) -> Iterator[ReachedCap]:
    """Those under which the call that was last refused would still not fit.

    Calls in flight hold their worst case, so a storm may fill a cap only for a moment.
    """
    held = {"day_nano": today.held_nano, "day_tokens": today.held_tokens}
    for name, amount in held.items():
        limits = {risk: day_caps(settings.budget, risk)[name] for risk in RISK_LEVELS}
        needs = {limit: today.refused.get(f"{name}:{limit}:need", 1) for limit in limits.values()}
        highest = max((limit for limit, need in needs.items() if amount + need > limit), default=-1)
        if risks := [risk for risk, limit in limits.items() if limit <= highest]:
            yield ReachedCap(
                cap="per_day_usd" if name == "day_nano" else "per_day_tokens",
                risks=risks,
                incidents=sum(today.refused.get(f"{name}:{limit}", 0) for limit in needs),
                still_answering=[
                    tier
                    for tier, model in settings.models.configured.items()
                    if (need := _small_call(model)[name]) is None or amount + need <= highest
                ],
            )


def _small_call(model: ModelSettings) -> dict[str, int | None]:
    """What it reserves of each cap. A model of unknown price passes the one on dollars."""
    tokens = Tokens(_SHORT_PROMPT, Dialect.first_guess(model).output_tokens)
    return {"day_nano": cost_nano(model, tokens), "day_tokens": tokens.input + tokens.output}
