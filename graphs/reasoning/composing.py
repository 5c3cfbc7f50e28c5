"""Writes the report from a model's accepted answer and code's own."""

import re

from diagnosis.outline import steps_of
from domain.diagnosis import Diagnosis, Suspect
from domain.findings import Finding, current
from domain.reports import Report
from graphs.reasoning.drafts import ModelAnswer
from graphs.reasoning.grounds import Grounds
from graphs.reasoning.questions import is_opening
from graphs.recognising import asks_for_origin, names_a_thing
from graphs.state import ReasoningState

_NO_CAUSE = re.compile(r"no cause(?! for (?:alarm|concern|worry))", re.I)


def asks_back(draft: ModelAnswer, cited: list[Finding], state: ReasoningState) -> bool:
    return bool(state.get("question") and draft["question_back"] and not cited)


def _seeks_a_cause(cited: list[Finding], state: ReasoningState) -> bool:
    """True of a question that was measured like an alert, and that no runbook answers."""
    labels = state["subject"]["labels"]
    is_lineage = asks_for_origin(state["subject"]["title"], labels)
    is_measured = is_opening(state) and names_a_thing(labels) and not is_lineage
    return is_measured and not any(one["kind"] == "guidance" for one in cited)


def report_from(
    draft: ModelAnswer,
    cited: list[Finding],
    weighed: Report,
    grounds: Grounds,
    state: ReasoningState,
) -> Report:
    report = Report(
        summary=draft["summary"],
        cause=draft["cause"],
        basis="unknown",
        diagnosis=None,
        suspects=weighed["suspects"],
        citations=[],
        steps=[],
        unchecked=[],
        written_by=draft["written_by"],
    )
    if "hypotheses" in weighed:
        report["hypotheses"] = weighed["hypotheses"]
    if asks_back(draft, cited, state) and (question := draft["question_back"]):
        # Whatever else it said is uncited.
        return report | {"summary": question, "cause": None, "question_back": question}
    if grounds.quote:
        report["quote"] = grounds.quote
    is_first = not state.get("question") or is_opening(state)
    is_own = grounds.stance != "agreed"
    steps = draft["steps"]
    if is_own:
        report["basis"], report["diagnosis"] = "likely", grounds.diagnosis
        if not state.get("question"):
            symptom = next(
                (one for one in current(state.get("findings", [])) if "symptom" in one), None
            )
            report["summary"] += f" {symptom['symptom']['statement']}" if symptom else ""
        named = grounds.diagnosis["component"] if grounds.diagnosis else None
        report["suspects"] = [*_as_a_lead(weighed), *besides(named, weighed["suspects"])]
    elif weighed["cause"] and (draft["cause"] or is_opening(state)):
        report["cause"], report["basis"] = weighed["cause"], weighed["basis"]
        report["diagnosis"] = weighed["diagnosis"]
        if is_first and grounds.is_off_topic:
            report["summary"], report["written_by"], steps = weighed["summary"], "code", []
        elif is_first and weighed["summary"] not in draft["summary"]:
            measured = "Measured: " * (weighed["basis"] == "proved")
            report["summary"] = f"{measured}{weighed['summary']} The model adds: {draft['summary']}"
    elif not state.get("question") or _seeks_a_cause(cited, state):
        # A summary with no cause behind it must not read as a diagnosis.
        opening = "No cause was found. " * (not _NO_CAUSE.search(draft["summary"]))
        report["summary"] = opening + draft["summary"]
    if is_first:
        cited = [*cited, *_passed_over(cited, weighed, state, keeps_cause=not is_own)]
    report["citations"] = [finding["id"] for finding in cited]
    mending = [one for one in cited if not is_own or _mends(one, grounds.diagnosis)]
    report["steps"] = steps_of(mending, first=steps)
    return report


def _as_a_lead(weighed: Report) -> list[Suspect]:
    """Code's own diagnosis, if it had one."""
    if not (code := weighed.get("diagnosis")):
        return []
    reason, cited = f"Code's own guess: {weighed['cause']}", weighed["citations"][:1]
    return [Suspect(component=code["component"], kind=code["kind"], reason=reason, citations=cited)]


def besides(component: str | None, suspects: list[Suspect]) -> list[Suspect]:
    return [one for one in suspects if one["component"] != component]


def _mends(finding: Finding, diagnosis: Diagnosis | None) -> bool:
    """False of a finding whose steps are for another fault, such as the one that was overruled."""
    if diagnosis and (claim := finding.get("claim")):
        return (claim["component"], claim["kind"]) == (diagnosis["component"], diagnosis["kind"])
    if diagnosis and (change := finding.get("change")):
        return change["component"] == diagnosis["component"]
    return True


def _passed_over(
    cited: list[Finding], weighed: Report, state: ReasoningState, *, keeps_cause: bool
) -> list[Finding]:
    """The diagnosis's findings and the runbook, which a model may not talk out of a report."""
    by_id = {finding["id"]: finding for finding in state.get("findings", [])}
    keeps_cause = keeps_cause and bool(weighed["cause"])
    guided = {finding["source"] for finding in cited if finding["kind"] == "guidance"}
    return [
        finding
        for finding in (by_id[name] for name in weighed["citations"])
        if finding not in cited
        and (finding["source"] not in guided if finding["kind"] == "guidance" else keeps_cause)
    ]
