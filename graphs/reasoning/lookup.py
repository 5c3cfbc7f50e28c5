"""Finds the runbook that answers a person's question."""

from domain.errors import SourceUnavailable
from domain.findings import Evidence, Finding, current
from domain.incidents import Subject
from evidence.runbooks import Runbooks
from evidence.runbooks.query import Query, question
from evidence.runbooks.source import RunbookSource
from graphs.context import GatherContext
from graphs.reasoning.questions import is_opening, names_nothing
from graphs.state import ReasoningState


async def runbooks_for(state: ReasoningState, context: GatherContext) -> ReasoningState:
    text = state.get("question")
    if not text or context.settings.runbooks.dir is None:
        return {"answering": []}
    if is_opening(state):
        gathered = current(state.get("findings", []))
        return {"answering": [f["id"] for f in gathered if f["source"] == "runbooks"]}
    if names_nothing(text):
        return {"answering": []}

    text = context.settings.mask(text)
    try:
        evidence = await _search(context.sources[RunbookSource].library, state["subject"], text)
    except SourceUnavailable as error:
        return {"answering": [], "setbacks": [f"runbooks: {error}"]}
    if not evidence:
        return {"answering": []}
    finding = _as_answer(evidence["findings"][0], text, len(state.get("decisions", [])) + 1)
    return {"answering": [finding["id"]], "findings": [finding]}


async def _search(runbooks: Runbooks, subject: Subject, text: str) -> Evidence | None:
    asked = subject | {"title": text, "description": "", "labels": {}, "alerts": [], "asked": True}
    evidence = await runbooks.pointed_to(asked)
    tried: list[Query] = []
    query: Query | None = question(text)
    while query and not evidence:
        tried.append(query)
        evidence = await runbooks.search(query)
        query = None if evidence else await runbooks.rewrite(tried)
    return evidence


def _as_answer(finding: Finding, text: str, number: int) -> Finding:
    """Apart from the incident's own runbook: it replaces nothing cited, and proposes no action."""
    data = {name: value for name, value in finding["data"].items() if name != "action"}
    return finding | {"id": f"{finding['id']}-q{number}", "data": data | {"question": text[:300]}}
