"""The `none` route: a report written by code, from the findings alone."""

import re

from diagnosis.outline import report_of
from domain.findings import Finding, current
from domain.reports import Report
from graphs.answers import as_an_answer, gaps_told
from graphs.context import GatherContext
from graphs.reasoning.questions import (
    QUESTION_BACK,
    asks_about_now,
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
_OF_UNDOING = re.compile(r"(?i)\b(?:roll(?:ing)?(?: \w+)?[ -]?back|revert|undo)(?: command)?\b")
_OF_CHANGES = re.compile(
    r"(?i)\b(?:(?:recent|last|latest) )?(?:change[ds]?|deploy(?:s|ed|ments?)?|release[ds]?"
    r"|rollouts?|rolled out|shipped|pushed)(?: recently| lately)?\b"
)


async def conclude(state: ReasoningState, context: GatherContext) -> ReasoningState:
    if is_ambiguous(state) or (is_vague(state) and not state.get("looked_into")):
        back = which_one(state) if is_ambiguous(state) else QUESTION_BACK
        return {"draft": {**report_of(back, []), "question_back": back}}
    report = from_findings(state, context.settings)
    if not (question := state.get("question")):
        return {"draft": dict(report)}
    if not is_opening(state) and "report" in state and "edited_by" in state["report"]:
        report = state["report"].copy()
    elif is_opening(state):
        report = as_an_answer(report, state)
    if answer := _answer(question, state, report):
        return {"draft": dict(answer)}

    known = f"What is known of the incident: {report['summary']} " if report["citations"] else ""
    report["summary"] = f"{known}No runbook and no finding answers this question."
    labels = state["subject"]["labels"]
    if is_opening(state) and (names_a_thing(labels) or "namespace" in labels):
        report["summary"] += gaps_told(state.get("unchecked", []))
    elif is_opening(state):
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
        blamed = diagnosis["component"] if (diagnosis := whole.get("diagnosis")) else None
        looked_up = [one for one in looked_up if not blamed or _blamed_by(one) != blamed]
        summary = " ".join([whole["summary"], *(one["summary"] for one in looked_up)])
        return whole | {"summary": summary, "citations": whole["citations"] + _ids(looked_up)}
    if not (opening or looked_up) and (told := _of_changes(question, state, whole)):
        return told
    if names_nothing(question) and whole["citations"] and not looked_up:
        return whole
    runbooks = [finding for finding in findings if finding["id"] in state.get("answering", [])]
    if looked_up and asks_about_now(question, names_it=True):
        runbooks = []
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


def _blamed_by(finding: Finding) -> str | None:
    return (finding["data"].get("diagnosis") or {}).get("component")


def _of_changes(question: str, state: ReasoningState, whole: Report) -> Report | None:
    """The answer to "what changed?", "who deployed it?" and "how do I roll back?"."""
    findings = current(state.get("findings", []))
    changes = [one for one in findings if "change" in one]
    changes = [one for one in changes if one["id"] in whole["citations"]] or changes
    said = [*state["subject"]["labels"].values(), *(one["summary"] for one in changes)]
    rest = _OF_CHANGES.sub(" ", _OF_UNDOING.sub(" ", question))
    if rest == question or not subject_words(rest) <= subject_words(" ".join(said)):
        return None
    report = report_of(" ".join(one["summary"] for one in changes[:_MOST_QUOTED]), changes)
    if _OF_UNDOING.search(question):
        report["steps"] = [
            step for step in whole["steps"] if step in report["steps"] or _OF_UNDOING.search(step)
        ]
        report["summary"] = report["summary"] or whole["summary"]
        report["citations"] = report["citations"] or whole["citations"]
        return report if report["steps"] else None
    if not changes:
        return report_of("No deploy or other change was recorded shortly before this began.", [])
    if re.search(r"(?i)\bwho\b", question) and ", by " not in report["summary"]:
        report["summary"] += " Who made it was not recorded."
    return report | {"steps": []}


def _ids(findings: list[Finding]) -> list[str]:
    return [finding["id"] for finding in findings]
