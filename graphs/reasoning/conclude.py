"""The `none` route: a report written by code, from the findings alone."""

from diagnosis.outline import report_of
from domain.findings import Finding, current
from domain.reports import Report
from graphs.context import GatherContext
from graphs.reasoning.questions import (
    QUESTION_BACK,
    bearing_on,
    is_ambiguous,
    is_opening,
    is_vague,
    names_nothing,
    subject_words,
    which_one,
)
from graphs.recognising import names_a_thing
from graphs.state import ReasoningState
from graphs.summary import from_findings

_MOST_QUOTED = 3


async def conclude(state: ReasoningState, context: GatherContext) -> ReasoningState:
    if is_ambiguous(state) or (is_vague(state) and not state.get("looked_into")):
        back = which_one(state) if is_ambiguous(state) else QUESTION_BACK
        return {"draft": {**report_of(back, []), "question_back": back}}
    report = from_findings(state, context.settings)
    if not (question := state.get("question")):
        return {"draft": dict(report)}
    if answer := _answer(question, state, report):
        return {"draft": dict(answer)}

    known = f"What is known of the incident: {report['summary']} " if report["citations"] else ""
    report["summary"] = f"{known}No runbook and no finding answers this question."
    if is_opening(state) and not names_a_thing(state["subject"]["labels"]):
        report["summary"] += (
            " It names no service or table that Tocsin knows, so none was measured."
        )
    return {"draft": dict(report), "needs_human": "Nothing that was found answers the question."}


def _answer(question: str, state: ReasoningState, whole: Report) -> Report | None:
    findings = current(state.get("findings", []))
    opening = is_opening(state)
    looked_up = [finding for finding in findings if finding["id"] in state.get("looked_into", [])]
    measured = [one for one in findings if one["kind"] != "guidance" and one not in looked_up]
    if opening and (whole["cause"] or (measured and not state.get("answering"))):
        summary = " ".join([whole["summary"], *(one["summary"] for one in looked_up)])
        return whole | {"summary": summary, "citations": whole["citations"] + _ids(looked_up)}
    if names_nothing(question) and whole["citations"] and not looked_up:
        return whole
    runbooks = [finding for finding in findings if finding["id"] in state.get("answering", [])]
    bearing = [] if opening else bearing_on(question, findings)[:_MOST_QUOTED]
    if not (used := [*(looked_up or bearing), *runbooks[:1]]):
        # "Which loaders are at fault?" shares only a word with the answer.
        is_related = subject_words(question) & subject_words(whole["cause"] or "")
        return whole if is_related and not opening else None
    report = report_of(" ".join(finding["summary"] for finding in used), used)
    if used[0]["kind"] == "fault" and used[0]["id"] in whole["citations"]:
        report |= {"cause": whole["cause"], "basis": whole["basis"]}
        report["diagnosis"] = whole["diagnosis"]
    return report


def _ids(findings: list[Finding]) -> list[str]:
    return [finding["id"] for finding in findings]
