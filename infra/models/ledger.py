"""Where a run's model calls are charged: in Redis, or under the same caps in memory."""

from collections import Counter
from dataclasses import dataclass, field
from uuid import uuid4

from domain.incidents import RiskLevel
from domain.usage import NANO, Usage, usage_of
from infra.settings.models import BudgetSettings
from infra.store import ledger
from infra.store.ledger import OVER_CAP, CallOutcome, OverBudget, Purpose, WorstCase
from infra.store.run import Run


@dataclass
class Allowance:
    """What is left under a pair of caps."""

    usd_name: str
    usd: float
    tokens_name: str
    tokens: int
    held_nano: int = 0
    held_tokens: int = 0
    # Whether it has turned a call away.
    reached: bool = field(default=False, init=False)

    @classmethod
    def of_a_day(cls, budget: BudgetSettings) -> "Allowance":
        tokens = budget.per_day_tokens
        return cls("budget.per_day_usd", budget.per_day_usd, "budget.per_day_tokens", tokens)

    def admit(self, worst: WorstCase, times: int) -> None:
        # A free model passes a spent cap. One of unknown price does not, nor a cap of 0.
        if worst.nano != 0 and self.held_nano + (worst.nano or 1) * times > self.usd * NANO:
            self.reached = True
            raise OverBudget(f"{OVER_CAP} {self.usd_name} = {self.usd:,}")
        if self.held_tokens + worst.tokens * times > self.tokens:
            self.reached = True
            raise OverBudget(f"{OVER_CAP} {self.tokens_name} = {self.tokens:,}")


class MemoryLedger:
    """One incident's calls. `shared` bounds them together with those of other incidents."""

    def __init__(self, budget: BudgetSettings, shared: Allowance) -> None:
        own = Allowance(
            "budget.per_incident_usd",
            budget.per_incident_usd,
            "budget.per_incident_tokens",
            budget.per_incident_tokens,
        )
        self._allowances = own, shared
        self._pending: dict[str, WorstCase] = {}
        self._totals: Counter[str] = Counter()

    @property
    def usage(self) -> Usage:
        return usage_of(self._totals)

    async def check(self, risk: RiskLevel, worst: WorstCase, room_for: int = 1) -> None:
        for allowance in self._allowances:
            allowance.admit(worst, room_for)

    async def reserve(self, purpose: Purpose, worst: WorstCase, room_for: int) -> str:
        await self.check(purpose["risk"], worst, room_for)
        self._pending[call_id := uuid4().hex] = worst
        self._hold(worst.nano or 0, worst.tokens)
        return call_id

    async def settle(self, call_id: str, outcome: CallOutcome) -> None:
        worst = self._pending.pop(call_id)
        self._hold(-(worst.nano or 0), -worst.tokens)
        if outcome["state"] == "rejected":
            return
        sent, written = outcome.get("input_tokens", 0), outcome.get("output_tokens", 0)
        # What is unknown may have been billed, so its reservation stays held.
        self._hold(outcome.get("cost_nano", worst.nano or 0), sent + written or worst.tokens)
        self._totals.update(
            model_calls=1,
            input_tokens=sent,
            output_tokens=written,
            cost_nano=outcome.get("cost_nano", 0),
            unpriced_calls="cost_nano" not in outcome,
        )

    def _hold(self, nano: int, tokens: int) -> None:
        for allowance in self._allowances:
            allowance.held_nano += nano
            allowance.held_tokens += tokens


@dataclass(frozen=True)
class StoredLedger:
    """One incident's calls, in Redis and under its lease."""

    run: Run
    budget: BudgetSettings

    async def check(self, risk: RiskLevel, worst: WorstCase) -> None:
        await ledger.check(self.run, self.budget, risk, worst)

    async def reserve(self, purpose: Purpose, worst: WorstCase, room_for: int) -> str:
        return await ledger.reserve(self.run, self.budget, purpose, worst, room_for=room_for)

    async def settle(self, call_id: str, outcome: CallOutcome) -> None:
        await ledger.settle(self.run, call_id, outcome)
