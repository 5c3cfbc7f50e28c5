"""Takes a claimed incident through the graph, from where it stands to where it rests."""

from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import RunControl
from langgraph.types import Command, Interrupt

from domain.clock import stamp_of_seconds
from domain.incidents import Turn
from domain.reviews import Review
from evidence.sources import Sources
from graphs.compiling import Graph
from graphs.context import RunContext
from graphs.flow import Flow
from graphs.variants import assign, settings_for
from infra.checkpoints.bodies import Bodies
from infra.checkpoints.saver import saver_for
from infra.models import Models
from infra.settings import Settings
from infra.store.leases import Claim, Outcome
from workers.bundles import BundleKeeper
from workers.run_publisher import RunPublisher


@dataclass(frozen=True)
class WorkerDependencies:
    """What all the attempts of one process share."""

    settings: Settings
    flow: Flow
    graph: Graph
    bodies: Bodies
    sources: Sources
    models: Models
    bundles: BundleKeeper | None


class GraphDriver:
    def __init__(
        self, dependencies: WorkerDependencies, claim: Claim, publisher: RunPublisher
    ) -> None:
        self._settings = dependencies.settings
        self._claim, self._record, self._publisher = claim, claim.record, publisher
        self.control = RunControl()
        self.variant = self._variant()
        self._context = RunContext(
            settings=settings_for(self._settings, self.variant),
            sources=dependencies.sources,
            record=publisher.record_event,
            run=claim.run,
            models=dependencies.models,
        )
        saver = saver_for(dependencies.bodies, claim.journal, publisher.beside_checkpoint)
        self._graph = dependencies.graph.copy({"checkpointer": saver})
        self._flow = dependencies.flow
        self._config: RunnableConfig = {
            "configurable": {"thread_id": claim.record.id},
            "recursion_limit": self._settings.workers.max_steps,
        }

    async def run(self) -> Outcome:
        """Until a person is asked, or every turn that the claim found has been taken."""
        given = await self._first_input()
        while True:
            state = await self._graph.ainvoke(
                given, self._config, context=self._context, durability="sync", control=self.control
            )
            number = state["turn"]["number"]
            if questions := state.get("__interrupt__"):
                return Outcome("waiting", self._review_for(questions[0]), number)
            await self._publisher.end_turn(state)
            if not (waiting := self._claim.turns[number:]):
                return Outcome("completed")
            given = {"turn": waiting[0], "subject": self._record.subject()}

    def _variant(self) -> str | None:
        """Drawn once, so that a change of the shares moves no incident to another group."""
        if self._record.json("turn"):
            return cast("str | None", self._record.json("variant"))
        if seed := self._record.json("seed"):
            return cast("str | None", seed["values"].get("variant"))
        return assign(self._settings, self._record.id)

    async def _first_input(self) -> Any:
        if self._claim.journal.head(""):
            # Keyed by interrupt id, an answer reaches its own question and no other (G6). LangGraph
            # forgets one if its node is cut short, so all are sent on every resume.
            reviews = self._claim.reviews.values()
            answers = {one["id"]: one["decision"] for one in reviews if "decision" in one}
            return Command(resume=answers) if answers else None

        subject, published = self._record.subject(), self._record.published()
        if "turn" in published:  # the checkpoints were shed; what readers see is enough
            turn = next(iter(self._claim.turns[published["turn"]["number"] :]), published["turn"])
            quiet = self._record.count("quiet")
            return {**published, "turn": turn, "subject": subject, "effects": not quiet}
        if not (seed := self._record.json("seed")):
            return {
                "turn": Turn(number=0, kind="open"),
                "subject": subject,
                "variant": self.variant,
                **({"effects": False} if self._record.count("quiet") else {}),
            }
        values = seed["values"]
        values["subject"]["incident_id"] = self._record.id
        if seed["after"] is None:
            return values
        # Only with a step for each node is there an edge out of every node.
        graph = self._flow.graph.copy({"checkpointer": self._graph.checkpointer})
        await graph.aupdate_state(self._config, values, as_node=seed["after"])
        return None

    def _review_for(self, question: Interrupt) -> Review:
        now, lasts = self._claim.now(), self._settings.review.expires_after
        times = {"asked_at": stamp_of_seconds(now), "expires_at": stamp_of_seconds(now + lasts)}
        return cast(Review, {**question.value, "id": question.id, **times})
