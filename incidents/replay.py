"""Runs stored incidents through several variants, and ranks the variants."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from difflib import get_close_matches

from typing_extensions import TypedDict

from domain.clock import stamp
from domain.errors import BadInput, Conflict, NotFound
from domain.incidents import Incident
from domain.usage import NANO
from graphs.variants import settings_for
from incidents.archive import stored_incidents
from incidents.feedback import known_cause
from incidents.judge import Judge, NoVerdict
from incidents.scoring import is_right
from incidents.stores import IncidentStores
from incidents.trials import CAPPED, Trial, run_trial
from infra.settings import Settings
from infra.store.ledger import OverBudget
from infra.store.presence import roll_call
from infra.store.replays import HOLD_SECONDS, ReplayHold, save_result
from observability.experiments import ReplayResult, Score, compare_trials

_WITHOUT_WORKERS = 60


@dataclass(frozen=True)
class Plan:
    cases: Sequence[Incident]
    variants: Sequence[str]
    cap_usd: float
    judged: bool = False
    # Incidents at a time; each runs all its variants at once.
    parallel: int = 4


class Answer(TypedDict):
    """What one variant made of one incident."""

    incident_id: str
    variant: str
    trial_id: str
    known_cause: str | None
    cause: str | None
    right: bool | None
    cost_usd: float | None


def check_variants(settings: Settings, names: Sequence[str], *, judged: bool) -> None:
    known = settings.experiments.known
    for name in names:
        if name not in known:
            near = get_close_matches(name, known, n=1)
            hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(known)}"
            raise BadInput(f"there is no variant {name[:40]!r}; {hint}")
        route = known[name].route
        if route not in (None, "none", *settings_for(settings, name).models.configured):
            raise BadInput(f"the variant {name} needs [models.{route}], which is not configured")
    if judged and (tier := settings.experiments.judge) not in settings.models.configured:
        raise BadInput(f"the judge is [models.{tier}], which is not configured")


async def find_cases(
    stores: IncidentStores,
    terms: Sequence[str],
    period: tuple[float | None, float | None],
    limit: int,
    *,
    labelled: bool,
) -> list[Incident]:
    """The newest that have a report. A fork would count its origin's evidence twice."""
    cases: list[Incident] = []
    async for incident in stored_incidents(stores.incidents, terms, *period):
        usable = incident["route"] and incident["report"] and not incident["forked_from"]
        if usable and (known_cause(incident) or not labelled):
            cases.append(incident)
            if len(cases) == limit:
                break
    return cases


class Replay:
    """Every variant is scored on the same incidents: one unfair trial drops its case for all."""

    def __init__(self, stores: IncidentStores, plan: Plan, on_case: Callable[[], None]) -> None:
        self.answers: list[Answer] = []
        self._stores, self._plan, self._on_case = stores, plan, on_case
        self._hold = ReplayHold(stores.database, plan.cap_usd)
        self._judge: Judge | None = None
        self._scores: dict[str, list[Score]] = {name: [] for name in plan.variants}
        self._left_out: Counter[str] = Counter()
        self._spent, self._unpriced = 0.0, 0
        self._waiting = iter(plan.cases)

    async def run(self) -> ReplayResult:
        if not await self._has_workers():
            raise Conflict("no worker is running: start one with `tocsin worker` or `tocsin up`")
        async with AsyncExitStack() as stack:
            if self._plan.judged:
                self._judge = await asyncio.to_thread(Judge, self._stores)
                stack.push_async_callback(self._judge.aclose)
            await self._hold.take()
            stack.push_async_callback(self._hold.release)
            try:
                await self._run_cases()
            except ExceptionGroup as group:
                raise _first_of(group) from None
        result = self._result()
        if any(self._scores.values()) or result["spent_usd"] or self._unpriced:
            await save_result(self._stores.database, result)
        return result

    async def _run_cases(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            keeper = tasks.create_task(self._keep_hold())
            lanes = min(self._plan.parallel, len(self._plan.cases))
            await asyncio.wait([tasks.create_task(self._take_cases()) for _ in range(lanes or 1)])
            keeper.cancel()

    async def _keep_hold(self) -> None:
        seen = time.monotonic()
        while time.monotonic() - seen < _WITHOUT_WORKERS:
            await asyncio.sleep(HOLD_SECONDS / 5)
            await self._hold.take()
            if await self._has_workers():
                seen = time.monotonic()
        raise Conflict(f"the replay was given up: no worker has run for {_WITHOUT_WORKERS} s")

    async def _has_workers(self) -> bool:
        return any((await roll_call(self._stores.database)).values())

    async def _take_cases(self) -> None:
        for case in self._waiting:
            if reason := CAPPED if self._left_out[CAPPED] else await self._try(case):
                self._left_out[reason] += 1
            self._on_case()

    async def _try(self, case: Incident) -> str | None:
        """Returns why the case is left out, if it is."""
        async with asyncio.TaskGroup() as tasks:
            begun = {name: tasks.create_task(self._trial(case, name)) for name in self._scores}
        trials = {name: trial for name, task in begun.items() if (trial := task.result())}
        if len(trials) < len(begun):
            return "it expired meanwhile"
        if reasons := [trial.unfair for trial in trials.values() if trial.unfair]:
            return CAPPED if CAPPED in reasons else reasons[0]
        try:
            verdicts = await self._verdicts(case, trials)
        except OverBudget:
            return CAPPED
        except NoVerdict as error:
            return str(error)
        for name, trial in trials.items():
            self._scores[name].append(trial.score(verdicts[name]))
            self.answers.append(_answer(case, name, trial.incident, verdicts[name]))
        return None

    async def _trial(self, case: Incident, variant: str) -> Trial | None:
        try:
            trial = await run_trial(self._stores, case["id"], variant)
        except NotFound:
            return None
        self._spent += trial.incident["usage"]["cost_usd"] or 0
        self._unpriced += trial.incident["usage"]["unpriced_calls"]
        return trial

    async def _verdicts(self, case: Incident, trials: dict[str, Trial]) -> dict[str, bool | None]:
        reports = {name: told for name, each in trials.items() if (told := each.incident["report"])}
        if not self._judge:
            return {name: is_right(case, report) for name, report in reports.items()}
        # The same words are judged once, so that the judge's whims cannot tell them apart.
        judged: dict[tuple[str | None, str], bool] = {}
        for report in reports.values():
            if (words := (report["cause"], report["summary"])) not in judged:
                judged[words] = await self._judge.is_right(case, report)
        return {name: judged[told["cause"], told["summary"]] for name, told in reports.items()}

    def _result(self) -> ReplayResult:
        judge, least = self._judge, self._stores.settings.experiments.min_cases
        return ReplayResult(
            id=self._hold.id,
            at=stamp(),
            **compare_trials(self._scores, "model-judged" if judge else "word-matched", least),
            judge=judge.model.model if judge else None,
            cap_usd=self._plan.cap_usd,
            spent_usd=round(self._spent + (judge.spent_nano / NANO if judge else 0), 9),
            unpriced_calls=self._unpriced,
            left_out=dict(self._left_out),
        )


def _answer(case: Incident, variant: str, trial: Incident, right: bool | None) -> Answer:
    return Answer(
        incident_id=case["id"],
        variant=variant,
        trial_id=trial["id"],
        known_cause=known_cause(case),
        cause=trial["report"]["cause"] if trial["report"] else None,
        right=right,
        cost_usd=trial["usage"]["cost_usd"],
    )


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
