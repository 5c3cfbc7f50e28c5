"""One claim of one incident. Starts, resumes, retries and recoveries all take this path."""

import asyncio
import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any, Literal, cast

import orjson
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained, GraphRecursionError
from langgraph.runtime import RunControl
from langgraph.types import Command, Interrupt

from domain.clock import stamp
from domain.errors import LeaseLost
from domain.incidents import NoticeKind, Turn
from domain.reviews import Review
from evidence.sources import Sources
from graphs.context import RunContext
from graphs.investigation import Graph
from graphs.reasoning.conclude import from_findings
from graphs.state import merge_by_id
from graphs.variants import assign, settings_for
from infra.checkpoints.bodies import Bodies
from infra.checkpoints.saver import saver_for
from infra.models import Models
from infra.settings import Settings
from infra.store import database
from infra.store.intents import calls_made
from infra.store.leases import Claim, Outcome
from infra.store.ledger import write_off
from infra.store.outbox import announce
from infra.store.publishing import progress, publication
from infra.store.rollups import count_event, count_incident

log = logging.getLogger(__name__)

Stop = Literal["lost", "cancel", "drain"]


@dataclass(frozen=True)
class Equipment:
    """What all the attempts of one process share."""

    settings: Settings
    graph: Graph
    bodies: Bodies
    sources: Sources
    models: Models


class Attempt:
    def __init__(self, equipment: Equipment, claim: Claim) -> None:
        self.claim = claim
        self.control = RunControl()
        self._settings = equipment.settings
        self._record, self._run = claim.record, claim.run
        self._state = claim.record.published()
        self._stopped: Stop | None = None
        self._steps: asyncio.Task[Outcome] | None = None

        seed = claim.record.json("seed")
        known = self._state if "turn" in self._state or not seed else seed["values"]
        self.variant = known.get("variant") if known else assign(self._settings, claim.record.id)
        self._context = RunContext(
            settings=settings_for(self._settings, self.variant),
            sources=equipment.sources,
            record=self._record_event,
            run=claim.run,
            models=equipment.models,
        )
        saver = saver_for(equipment.bodies, claim.journal, self._beside_checkpoint)
        self._graph = equipment.graph.copy({"checkpointer": saver})
        self._config: RunnableConfig = {
            "configurable": {"thread_id": claim.record.id},
            "recursion_limit": self._settings.workers.max_steps,
        }

    def stop(self, why: Stop) -> None:
        """Cut the step in flight short."""
        if self._stopped is None:
            self._stopped = why
            if self._steps:
                self._steps.cancel()

    async def run(self) -> Outcome:
        """Take the incident as far as it goes. Raises `LeaseLost` if another worker has it."""
        outcome = await self._guarded()
        if self._stopped == "lost":
            raise LeaseLost("the lease ran out")
        if outcome.status not in ("completed", "waiting"):
            await write_off(self._run)
        if outcome.status in ("failed", "cancelled"):
            await self._report_calls()
        if outcome.status == "failed":
            self._report_failure(outcome.error or "")
        if outcome.status in ("failed", "waiting"):
            key = outcome.review["id"] if outcome.review else str(self._run.fence)
            await self._conclude("review" if outcome.review else "failed", key, outcome)
        elif outcome.status == "cancelled":
            await count_incident(self._run, self._state, None, outcome.status)
        return outcome

    async def _guarded(self) -> Outcome:
        """The graph under its caps (G7)."""
        limits, record = self._settings.workers, self._record
        if record.count("cancel") or self._stopped:
            return Outcome("cancelled" if record.count("cancel") else "queued")
        if (crashes := record.count("crashes")) >= limits.max_crashes:
            return Outcome("failed", error=f"its worker died {crashes} times at the same step")
        if self._run.fence > 1:
            await write_off(self._run)

        deadline = asyncio.timeout(limits.max_running_time - record.count("running_ms") / 1000)
        self._steps = asyncio.create_task(self._take_turns())
        try:
            async with deadline:
                return await self._steps
        except asyncio.CancelledError:
            if self._stopped is None:
                raise
            return Outcome("cancelled" if self._stopped == "cancel" else "queued")
        except GraphDrained:
            return Outcome("queued")
        except GraphRecursionError:
            return Outcome("failed", error=f"it reached workers.max_steps ({limits.max_steps})")
        except LeaseLost:
            raise
        except Exception as error:
            if deadline.expired():
                seconds = limits.max_running_time
                return Outcome(
                    "failed", error=f"it ran for workers.max_running_time ({seconds:g} s)"
                )
            log.exception("a step failed")
            text = self._settings.mask(f"{type(error).__name__}: {error}")[:500]
            errors = record.count("errors") + 1
            if errors >= limits.max_attempts:
                return Outcome("failed", error=text)
            return Outcome("queued", error=text, delay=min(2 ** (errors - 1), 60))

    async def _take_turns(self) -> Outcome:
        given = await self._first_input()
        while True:
            result = await self._graph.ainvoke(
                given, self._config, context=self._context, durability="sync", control=self.control
            )
            turn: Turn = result["turn"]
            if questions := result.get("__interrupt__"):
                return Outcome("waiting", self._review_for(questions[0]), turn["number"])
            if turn["kind"] == "message":
                await self._conclude("answer", str(turn["number"]), Outcome("completed"))
            else:
                await self._conclude("report", _digest(result), Outcome("completed"))
            if not (waiting := self.claim.turns[turn["number"] :]):
                return Outcome("completed")
            given = {"turn": waiting[0], "subject": self._record.subject()}

    async def _first_input(self) -> Any:
        if self.claim.journal.head(""):
            # Keyed by interrupt id, an answer reaches its own question and no other (G6). LangGraph
            # forgets one if its node is cut short, so all are sent on every resume.
            reviews = self.claim.reviews.values()
            answers = {one["id"]: one["decision"] for one in reviews if "decision" in one}
            return Command(resume=answers) if answers else None

        subject = self._record.subject()
        if "turn" in self._state:  # the checkpoints were shed; what readers see is enough
            done = self._state["turn"]["number"]
            turn = next(iter(self.claim.turns[done:]), self._state["turn"])
            quiet = self._record.count("quiet")
            return {**self._state, "turn": turn, "subject": subject, "effects": not quiet}
        if not (seed := self._record.json("seed")):
            return {
                "turn": Turn(number=0, kind="open"),
                "subject": subject,
                "variant": self.variant,
            }
        values = seed["values"]
        values["subject"]["incident_id"] = self._record.id
        if seed["after"] is None:
            return values
        await self._graph.aupdate_state(self._config, values, as_node=seed["after"])
        return None

    def _review_for(self, question: Interrupt) -> Review:
        lifetime = timedelta(seconds=self._settings.review.expires_after)
        asked = question.value
        ends = stamp(datetime.now(UTC) + lifetime)
        return cast(Review, {**asked, "id": question.id, "asked_at": stamp(), "expires_at": ends})

    async def _conclude(self, kind: NoticeKind, key: str, outcome: Outcome) -> None:
        """Tell people and count the incident. Both may be repeated after a crash, to no effect."""
        if not self._record.count("quiet"):
            announce(self._run, self._settings, kind, key)
        seconds = max(0.0, time.time() - self._record.count("created_at") / 1000)
        await count_incident(self._run, self._state, seconds, outcome.status)

    async def _report_calls(self) -> None:
        """An action's step may never be stored now, yet readers must know that a call went out."""
        if called := await calls_made(self._run):
            actions = merge_by_id(self._state.get("actions", []), called)
            self._run.stage(*publication(self._run, {"actions": actions}))

    def _report_failure(self, error: str) -> None:
        """A failed incident still shows what it had found."""
        report = self._state.get("report") or from_findings(self._state)  # type: ignore[arg-type]
        report["unchecked"] = [*report["unchecked"], f"the investigation failed: {error}"]
        self._run.stage(*publication(self._run, {"report": report}))

    def _beside_checkpoint(self, namespace: str, changed: Any) -> list[database.Command]:
        commands = [progress(self._run)] if self._record.count("crashes") else []
        if namespace == "":
            self._state |= changed
            commands += publication(self._run, changed)
        return commands

    def _record_event(self, kind: str, fields: dict[str, Any]) -> None:
        self._run.record(kind, fields)
        count_event(self._run, kind, fields)


def _digest(state: dict[str, Any]) -> str:
    """The same for a second look that changed nothing."""
    told = [state["report"], state.get("actions", []), state["risk"]["level"]]
    return blake2b(orjson.dumps(told, option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()
