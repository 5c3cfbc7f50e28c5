"""The `none` route: a report written by code, from the findings alone."""

from domain.findings import current
from domain.reports import Report
from graphs.context import GatherContext
from graphs.reasoning.questions import (
    QUESTION_BACK,
    bearing_on,
    is_opening,
    is_vague,
    names_nothing,
)
from graphs.state import ReasoningState
from graphs.summary import from_findings, report_of

_MOST_QUOTED = 3


async def conclude(state: ReasoningState, context: GatherContext) -> ReasoningState:
    if is_vague(state):
        report = report_of(QUESTION_BACK, [])
        report["question_back"] = QUESTION_BACK
        return {"draft": dict(report)}
    report = from_findings(state, context.settings)
    if not (question := state.get("question")):
        return {"draft": dict(report)}
    if answer := _answer(question, state, report):
        return {"draft": dict(answer)}

    known = f" What is known of the incident: {report['summary']}" if report["citations"] else ""
    report["summary"] = f"No runbook and no finding answers this question.{known}"
    return {"draft": dict(report), "needs_human": "Nothing that was found answers the question."}


def _answer(question: str, state: ReasoningState, whole: Report) -> Report | None:
    findings = current(state.get("findings", []))
    opening = is_opening(state)
    if (opening and whole["cause"]) or (names_nothing(question) and whole["citations"]):
        return whole
    runbooks = [finding for finding in findings if finding["id"] in state.get("answering", [])]
    used = [*([] if opening else bearing_on(question, findings)[:_MOST_QUOTED]), *runbooks[:1]]
    if not used:
        return None
    report = report_of(" ".join(finding["summary"] for finding in used), used)
    if used[0]["kind"] == "fault" and used[0]["id"] in whole["citations"]:
        report |= {"cause": whole["cause"], "basis": whole["basis"]}
        report["diagnosis"] = whole["diagnosis"]
    return report
