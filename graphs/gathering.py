"""The nodes that gather evidence from each source, and the ways on from them."""

import logging
import warnings
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, TypeVar, cast

from domain.errors import LeaseLost
from domain.findings import Evidence, Finding, Unchecked, current, is_looked_up
from domain.incidents import Subject
from evidence.confinement import refusal
from evidence.findings import not_checked
from evidence.source import EvidenceSource
from evidence.sources import SOURCES
from graphs.context import GatherContext, RunContext
from graphs.flow import Flow
from graphs.gather import data, runbooks
from graphs.state import GatherOutput, Look, State
from graphs.steps import Step, is_pause

log = logging.getLogger(__name__)

# It does have an effect: a subgraph with no checkpointer that inherits "sync" raises.
warnings.filterwarnings("ignore", "`durability` has no effect")

Result = TypeVar("Result")

# It is news when this ends, since a member has had no investigation of its own.
_IN_OUTAGE = "part of an outage"

# Each stands in for the `gather` of the source whose name it has.
SUBGRAPHS: dict[str, Flow] = {"runbooks": runbooks.flow, "data": data.flow}


async def from_source(
    source: EvidenceSource, context: GatherContext, read: Callable[[], Awaitable[Evidence]]
) -> Evidence:
    """A source that breaks costs the report its evidence, not the incident its report."""
    try:
        return await _through_outages(context, read)
    except Exception as error:
        if isinstance(error, LeaseLost) or is_pause(error):
            raise
        log.exception("gathering %s failed", source.name)
        reason = f"gathering failed: {context.settings.mask.error(error)}"
        gap = Unchecked(id=f"{source.name}-failed", source=source.name, reason=reason[:300])
        return Evidence(findings=[], unchecked=[gap])


def dated(evidence: Evidence, look: int) -> GatherOutput:
    """As a node's update, with each finding marked as that look's."""
    update = GatherOutput()
    if findings := evidence.get("findings"):
        update["findings"] = [one | {"look": look} for one in findings] if look else findings
    if unchecked := evidence.get("unchecked"):
        update["unchecked"] = unchecked
    if dependencies := evidence.get("dependencies"):
        update["dependencies"] = dependencies
    return update


async def _through_outages(context: GatherContext, read: Callable[[], Awaitable[Result]]) -> Result:
    """A source that reads Tocsin's own Redis waits for it, as the run itself must."""
    return await (
        context.run.retry_while_unavailable(read) if isinstance(context, RunContext) else read()
    )


async def _through(flow: Flow, subject: Subject, context: GatherContext) -> Evidence:
    given = {"subject": subject}
    pauses = any(node in flow.steps for node in context.settings.review.pause_before)
    # The search is quick and free of effects, so after a crash it is run again from the top.
    if flow is runbooks.flow and not pauses:
        return cast(Evidence, await flow.run(given, context))
    durability: Literal["sync", "exit"] = "sync" if isinstance(context, RunContext) else "exit"
    return cast(Evidence, await flow.graph.ainvoke(given, context=context, durability=durability))


def _gatherer(kind: type[EvidenceSource]) -> Step:
    steps = partial(_through, SUBGRAPHS[kind.name]) if kind.name in SUBGRAPHS else None

    async def gather(state: Look, context: GatherContext) -> GatherOutput:
        # A worker that takes an incident over may have other settings.
        if (source := context.sources.get(kind)) is None:
            return {}
        subject = state["subject"]
        if reason := refusal(source, subject):
            return dated(not_checked(source.name, "limit", reason), state.get("look", 0))
        read = partial(steps, subject, context) if steps else partial(source.gather, subject)
        return dated(await from_source(source, context, read), state.get("look", 0))

    return gather


GATHERERS: dict[str, Step] = {kind.name: _gatherer(kind) for kind in SOURCES}


async def plan_for(subject: Subject, context: GatherContext) -> list[str]:
    return [
        source.name
        for source in context.sources.gathering
        if await _through_outages(context, partial(source.applies, subject))
    ]


def to_gatherers(state: State) -> list[str]:
    if state["turn"]["kind"] == "propose_again":
        return ["draft"]
    if state["plan"]:
        return state["plan"]
    is_stale = state.get("findings") and state["turn"]["kind"] != "message"
    return ["weigh" if is_stale else after_weighing(state)]


def after_weighing(state: State) -> Literal["route_model", "compare"]:
    second_look = state["turn"]["kind"] == "second_look" and "report" in state
    return "compare" if second_look else "route_model"


async def compare(state: State, context: GatherContext) -> State:
    """A second look that finds nothing new keeps the report, and costs no model call."""
    context.record("second_look", {"new_findings": len(_news(state))})
    return {"answer": None}


def after_comparing(state: State) -> Literal["route_model", "draft"]:
    return "route_model" if _news(state) else "draft"


def _news(state: State) -> set[str]:
    """What has been found, and what is no longer so."""
    news = set(facts_of(state)) ^ set(state.get("known", []))
    return news - {_IN_OUTAGE} if state.get("part_of") else news


def facts_of(state: State) -> list[str]:
    def fact(finding: Finding) -> str:
        claimed = f" {finding['claim']['kind']}" if "claim" in finding else ""
        return f"{finding['id']} {finding['kind']} {finding['conclusive']}{claimed}"

    membership = [_IN_OUTAGE] if state.get("part_of") else []
    return membership + [
        fact(one)
        for one in current(state.get("findings", []))
        if one["kind"] != "clean" and one["source"] != "incidents" and not is_looked_up(one)
    ]
