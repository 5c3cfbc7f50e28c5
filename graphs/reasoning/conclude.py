"""The `none` route: a report written by code, from the findings alone."""

from collections.abc import Iterable

from domain.findings import Finding
from domain.reports import Report
from graphs.context import RunContext
from graphs.reasoning.questions import (
    QUESTION_BACK,
    bearing_on,
    is_opening,
    is_vague,
    names_nothing,
)
from graphs.state import ReasoningState

_MOST_QUOTED = 3
_MOST_STEPS = 30


async def conclude(state: ReasoningState, context: RunContext) -> ReasoningState:
    if is_vague(state):
        report = _report(QUESTION_BACK, [])
        report["question_back"] = QUESTION_BACK
        return {"draft": dict(report)}
    if not (question := state.get("question")):
        return {"draft": dict(from_findings(state))}
    if answer := _answer(question, state):
        return {"draft": dict(answer)}

    report = from_findings(state)
    known = f" What is known of the incident: {report['summary']}" if report["citations"] else ""
    report["summary"] = f"No runbook and no finding answers this question.{known}"
    return {"draft": dict(report), "needs_human": "Nothing that was found answers the question."}


def from_findings(state: ReasoningState) -> Report:
    """Opens with the proof, else with the first fault, else says that no cause was found."""
    findings = state.get("findings", [])
    proofs = [finding for finding in findings if finding["conclusive"]]
    faults = proofs or [finding for finding in findings if finding["kind"] == "fault"]
    guidance = _best_guidance(findings)
    if faults:
        quoted = faults[:_MOST_QUOTED]
        sentences = [finding["summary"] for finding in quoted]
        if len(faults) > len(quoted):
            sentences.append(f"The findings hold {len(faults) - len(quoted)} more.")
        report = _report(" ".join(sentences), [*quoted, *guidance])
        report["cause"] = quoted[0]["summary"]
        report["basis"] = "proved" if proofs else "likely"
        return report

    clean = [finding for finding in findings if finding["kind"] == "clean"][:_MOST_QUOTED]
    sentences = ["No cause was found.", *(finding["summary"] for finding in (*guidance, *clean))]
    if any(gap["id"] == "runbooks-none" for gap in state.get("unchecked", [])):
        sentences.append("No runbook fits.")
    return _report(" ".join(sentences), [*guidance, *clean])


def steps_of(findings: Iterable[Finding], first: Iterable[str] = ()) -> list[str]:
    steps = [*first, *(step for finding in findings for step in finding.get("steps", []))]
    return list({step.casefold().rstrip("."): step for step in steps}.values())[:_MOST_STEPS]


def _answer(question: str, state: ReasoningState) -> Report | None:
    findings = state.get("findings", [])
    whole = from_findings(state)
    opening = is_opening(state)
    if (opening and whole["cause"]) or (names_nothing(question) and whole["citations"]):
        return whole
    runbooks = [finding for finding in findings if finding["id"] in state.get("answering", [])]
    used = [*([] if opening else bearing_on(question, findings)[:_MOST_QUOTED]), *runbooks[:1]]
    if not used:
        return None
    report = _report(" ".join(finding["summary"] for finding in used), used)
    if used[0]["kind"] == "fault":
        report["cause"] = used[0]["summary"]
        report["basis"] = "proved" if used[0]["conclusive"] else "likely"
    return report


def _best_guidance(findings: list[Finding]) -> list[Finding]:
    """The first of each source: the steps of two runbooks in one list would mislead."""
    best: dict[str, Finding] = {}
    for finding in findings:
        if finding["kind"] == "guidance" and "question" not in finding["data"]:
            best.setdefault(finding["source"], finding)
    return list(best.values())


def _report(summary: str, used: list[Finding]) -> Report:
    return Report(
        summary=summary,
        cause=None,
        basis="unknown",
        citations=[finding["id"] for finding in used],
        steps=steps_of(used),
        unchecked=[],
        written_by="code",
    )
