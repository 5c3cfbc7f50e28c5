"""The first half of a turn: assess the incident and gather evidence. Gatherers are added here."""

import logging
import warnings
from typing import Any, Literal

from langgraph.errors import GraphBubbleUp
from langgraph.graph.state import CompiledStateGraph

from domain.clock import stamp
from domain.errors import LeaseLost
from domain.findings import Unchecked
from domain.incidents import Message, Subject
from graphs.context import RunContext
from graphs.gather import data, history, runbooks, services
from graphs.risk import assess_risk
from graphs.state import GatherInput, GatherOutput, State
from graphs.steps import Step, keep_routes_on_the_loop

log = logging.getLogger(__name__)

# It does have an effect: a subgraph with no checkpointer that inherits "sync" raises.
warnings.filterwarnings("ignore", "`durability` has no effect")


def _subgraph(graph: CompiledStateGraph[Any, Any, Any, Any]) -> Step:
    keep_routes_on_the_loop(graph.builder)
    checkpointed = graph.copy({"checkpointer": None})

    async def run(state: GatherInput, context: RunContext) -> Any:
        # A quick subgraph may go without checkpoints, unless it has to go on from a pause.
        pauses = any(node in graph.nodes for node in context.settings.review.pause_before)
        if graph.checkpointer is False and not pauses:
            return await graph.ainvoke(state, context=context, durability="exit")
        return await checkpointed.ainvoke(state, context=context, durability="sync")

    return run


def _gatherer(source: str, step: Step) -> Step:
    """A gatherer that breaks costs the report its evidence, not the incident its report."""

    async def gather(state: GatherInput, context: RunContext) -> Any:
        try:
            return await step(state, context)
        except (GraphBubbleUp, LeaseLost):
            raise
        except Exception as error:
            log.exception("gathering %s failed", source)
            reason = f"gathering failed: {context.settings.mask.error(error)}"
            gap = Unchecked(id=f"{source}-failed", source=source, reason=reason[:300])
            return GatherOutput(unchecked=[gap])

    return gather


SUBGRAPHS = (runbooks.graph, data.graph, services.graph)
GATHERERS: dict[str, Step] = {
    "runbooks": _gatherer("runbooks", _subgraph(runbooks.graph)),
    "data": _gatherer("warehouse", _subgraph(data.graph)),
    "services": _gatherer("metrics", _subgraph(services.graph)),
    "changes": _gatherer("changes", services.recent_changes),
    "history": _gatherer("history", history.recall),
}


async def _plan(subject: Subject, context: RunContext) -> list[str]:
    applies = {
        "runbooks": runbooks.applies(subject, context),
        "data": data.applies(subject, context),
        "services": services.applies(subject, context),
        "changes": services.changes_apply(subject, context),
        "history": await history.applies(subject, context),
    }
    return [name for name in GATHERERS if applies[name]]


async def assess(state: State, context: RunContext) -> dict[str, Any]:
    subject, turn = state["subject"], state["turn"]
    risk = assess_risk(context.settings.rules, subject["severity"], subject["labels"])
    if turn["kind"] == "message":
        text, by = turn["text"], turn["by"]
        asked = Message(id=f"turn-{turn['number']}", role="user", text=text, by=by, at=stamp())
        return {"risk": risk, "plan": [], "question": text, "messages": [asked]}

    update: dict[str, Any] = {
        "risk": risk,
        "plan": await _plan(subject, context),
        "question": subject["title"] if subject["asked"] else None,
    }
    if turn["number"] > 0:
        update |= {"known": _facts(state), "unchecked": {"__overwrite__": []}}
    return update


def to_gatherers(state: State) -> list[str]:
    return state["plan"] or [after_gathering(state)]


def after_gathering(state: State) -> Literal["route_model", "compare"]:
    second_look = state["turn"]["kind"] == "second_look" and "report" in state
    return "compare" if second_look else "route_model"


async def compare(state: State, context: RunContext) -> State:
    """A second look that finds nothing new keeps the report, and costs no model call."""
    context.record("second_look", {"new_findings": len(_news(state))})
    return {"answer": None}


def after_comparing(state: State) -> Literal["route_model", "draft"]:
    return "route_model" if _news(state) else "draft"


def _news(state: State) -> set[str]:
    return set(_facts(state)) - set(state.get("known", []))


def _facts(state: State) -> list[str]:
    return [
        f"{finding['id']} {finding['kind']} {finding['conclusive']}"
        for finding in state.get("findings", [])
        if finding["kind"] != "clean" and finding["source"] != "incidents"
    ]
