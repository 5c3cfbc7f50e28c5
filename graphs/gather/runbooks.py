"""Finds the runbook: by URL or name, else by a search that is reworded until one fits."""

from typing import Any, Literal

from domain.errors import SourceUnavailable
from domain.incidents import Subject
from evidence.runbooks.findings import unchecked
from evidence.runbooks.query import Query, query_for
from evidence.runbooks.source import RunbookSource
from graphs.context import GatherContext
from graphs.flow import START, Flow, add_step
from graphs.state import GatherInput, GatherOutput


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


flow = Flow("runbooks", RunbookState, is_subgraph=True)
add_step(flow, "runbooks_look_up", look_up)
add_step(flow, "runbooks_search", search)
add_step(flow, "runbooks_rewrite", rewrite)
flow.add_edge(START, "runbooks_look_up")
flow.add_conditional_edges("runbooks_look_up", _search_or_end)
flow.add_conditional_edges("runbooks_search", _rewrite_or_end)
flow.add_conditional_edges("runbooks_rewrite", _search_or_end)
