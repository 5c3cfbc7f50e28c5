"""Finds the runbook: by URL or name, else by a search that is reworded until one fits."""

from typing import Any, Literal

from langgraph.graph import START, StateGraph

from domain.errors import SourceUnavailable
from domain.incidents import Subject
from evidence.runbooks.findings import unchecked
from evidence.runbooks.query import Query, query_for
from evidence.runbooks.source import RunbookSource
from graphs.context import GatherContext
from graphs.state import GatherInput, GatherOutput
from graphs.steps import add_step


class RunbookState(GatherOutput, total=False):
    subject: Subject
    # The wording to search for next; None once the matter is settled.
    query: Query | None
    # The wordings that found nothing. Its length is what bounds the cycle.
    tried: list[Query]


async def look_up(state: GatherInput, context: GatherContext) -> dict[str, Any]:
    try:
        evidence = await context.sources[RunbookSource].library.pointed_to(state["subject"])
    except SourceUnavailable as error:
        return _unreadable(error)
    return {**evidence} if evidence else {"query": query_for(state["subject"]), "tried": []}


async def search(state: RunbookState, context: GatherContext) -> dict[str, Any]:
    query = state["query"]
    assert query
    try:
        evidence = await context.sources[RunbookSource].library.search(query)
    except SourceUnavailable as error:
        return _unreadable(error)
    return {**evidence, "query": None} if evidence else {"tried": [*state["tried"], query]}


async def rewrite(state: RunbookState, context: GatherContext) -> dict[str, Any]:
    runbooks = context.sources[RunbookSource].library
    if query := await runbooks.rewrite(state["tried"]):
        return {"query": query}
    return {**await runbooks.nothing_fits(state["subject"], state["tried"]), "query": None}


def _unreadable(error: SourceUnavailable) -> dict[str, Any]:
    return {"unchecked": [unchecked("unreadable", str(error))], "query": None}


def _search_or_end(state: RunbookState) -> Literal["runbooks_search", "__end__"]:
    return "runbooks_search" if state.get("query") else "__end__"


def _rewrite_or_end(state: RunbookState) -> Literal["runbooks_rewrite", "__end__"]:
    return "runbooks_rewrite" if state.get("query") else "__end__"


_builder = StateGraph(
    RunbookState, GatherContext, input_schema=GatherInput, output_schema=GatherOutput
)
add_step(_builder, "runbooks_look_up", look_up)
add_step(_builder, "runbooks_search", search)
add_step(_builder, "runbooks_rewrite", rewrite)
_builder.add_edge(START, "runbooks_look_up")
_builder.add_conditional_edges("runbooks_look_up", _search_or_end)
_builder.add_conditional_edges("runbooks_search", _rewrite_or_end)
_builder.add_conditional_edges("runbooks_rewrite", _search_or_end)

# Cheap and free of effects, so it is run again after a crash rather than checkpointed.
graph = _builder.compile(checkpointer=False, name="runbooks")
