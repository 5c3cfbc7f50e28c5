"""Judges a route's draft, and escalates what cannot be believed: cheap, strong, then a person."""

import re
from typing import cast

from diagnosis.outline import steps_of
from domain.findings import Finding, current, note_of
from domain.reports import Report, Route
from graphs.context import ReasoningContext
from graphs.reasoning.drafts import ModelAnswer
from graphs.reasoning.grounds import Grounds, grounds_of
from graphs.reasoning.policy import is_proved
from graphs.reasoning.questions import is_opening
from graphs.reasoning.router import choose, decide
from graphs.recognising import asks_for_origin, names_a_thing
from graphs.state import ReasoningState
from graphs.summary import from_findings, weighing_of

_NO_CAUSE = re.compile(r"no cause(?! for (?:alarm|concern|worry))", re.I)


async def verify(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
    decision = state["decisions"][-1]
    if decision["route"] not in ("cheap", "strong"):
        return _accept_findings(state, context)
    if (written := state.get("draft")) is None:
        return await _fall_back(state, context)

    draft = cast("ModelAnswer", written)
    cited, invented = _resolve(draft["citations"], current(state.get("findings", [])))
    weighed, grounds = from_findings(state, context.settings), Grounds()
    if draft["cause"] and not _asks_back(draft, cited, state):
        weighing = weighing_of(state, context.settings)
        binding = not state.get("question") or is_opening(state)
        grounds = grounds_of(draft, cited, weighing, binding=binding)
        if grounds.objection and _is_from_a_runbook(cited, state):
            # "How do I ...?" is answered all the same, and needs no cause.
            draft, grounds = draft | {"cause": None}, Grounds()
        elif not (binding or grounds.objection):
            own = [one for one in cited if "question" not in one["data"]]
            grounds = grounds_of(draft, own, weighing, binding=False)
            if grounds.objection:
                # It is the cause of something else that was asked about, not of this incident.
                draft, grounds = draft | {"cause": None}, Grounds()
    if objection := _objection(draft, cited, invented, weighed, state) or grounds.objection:
        reason = f"the {decision['route']} model's answer was refused: {objection}"
        return await _escalate(state, context, reason)
    suggestion = draft["suggestion"]
    declared = cited and suggestion and suggestion["name"] in context.settings.actions
    return {
        "answer": _finished(_report(draft, cited, weighed, grounds, state), state),
        "suggestion": suggestion if declared else None,
        "draft": None,
    }


def _resolve(citations: list[str], findings: list[Finding]) -> tuple[list[Finding], bool]:
    """The findings cited, and whether any citation names none. A failed check is no finding."""
    by_id = {f["id"].casefold(): f for f in findings} | {f["id"]: f for f in findings}
    cited: dict[str, Finding] = {}
    invented = False
    for citation in citations:
        bracketed = re.findall(r"\[([^\[\]]+)\]", citation)
        for name in [citation] if citation in by_id else bracketed or citation.split(","):
            name = name.strip(" `'\"")
            if finding := by_id.get(name) or by_id.get(name.casefold()):
                cited[finding["id"]] = finding
            else:
                invented = True
    return list(cited.values()), invented


def _objection(
    draft: ModelAnswer, cited: list[Finding], invented: bool, weighed: Report, state: ReasoningState
) -> str | None:
    if _asks_back(draft, cited, state):
        return None
    if draft["cause"] or state.get("question"):
        if invented:
            return "it cites something that is not a finding"
        if not cited:
            return "it cites no finding"
    elif is_proved(state):
        return "it names no cause, though a finding proves one"
    elif weighed["cause"]:
        return "it names no cause, though the evidence points to one"
    return "the model was unsure" if draft["unsure"] else None


def _asks_back(draft: ModelAnswer, cited: list[Finding], state: ReasoningState) -> bool:
    return bool(state.get("question") and draft["question_back"] and not cited)


def _is_from_a_runbook(cited: list[Finding], state: ReasoningState) -> bool:
    return bool(state.get("question")) and all(one["kind"] == "guidance" for one in cited)


def _seeks_a_cause(cited: list[Finding], state: ReasoningState) -> bool:
    """True of a question that was measured like an alert, and that no runbook answers."""
    labels = state["subject"]["labels"]
    is_lineage = asks_for_origin(state["subject"]["title"], labels)
    is_measured = is_opening(state) and names_a_thing(labels) and not is_lineage
    return is_measured and not any(one["kind"] == "guidance" for one in cited)


def _report(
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
    if _asks_back(draft, cited, state) and (question := draft["question_back"]):
        # Whatever else it said is uncited.
        return report | {"summary": question, "cause": None, "question_back": question}
    alerted = not state.get("question")
    if grounds.is_weighed or (is_opening(state) and weighed["cause"]):
        report["cause"], report["basis"] = weighed["cause"], weighed["basis"]
        report["diagnosis"] = weighed["diagnosis"]
        if grounds.dissent:
            report["suspects"] = [grounds.dissent, *weighed["suspects"]]
        if (alerted or is_opening(state)) and weighed["summary"] not in draft["summary"]:
            # What was measured comes first, whatever the model made of it.
            adds = "doubts this" if grounds.dissent else "adds"
            report["summary"] = (
                f"Measured: {weighed['summary']} The model {adds}: {draft['summary']}"
            )
    elif draft["cause"]:
        report["basis"], report["diagnosis"] = "likely", grounds.diagnosis
        named = grounds.diagnosis and grounds.diagnosis["component"]
        report["suspects"] = [one for one in weighed["suspects"] if one["component"] != named]
    elif (alerted or _seeks_a_cause(cited, state)) and not _NO_CAUSE.search(draft["summary"]):
        # A summary with no cause behind it must not read as a diagnosis.
        report["summary"] = f"No cause was found. {draft['summary']}"
    if alerted or is_opening(state):
        cited = [*cited, *_passed_over(cited, weighed, state)]
    report["citations"] = [finding["id"] for finding in cited]
    report["steps"] = steps_of(cited, first=draft["steps"])
    return report


def _passed_over(cited: list[Finding], weighed: Report, state: ReasoningState) -> list[Finding]:
    """The diagnosis's findings and the runbook, which a model may not talk out of a report."""
    by_id = {finding["id"]: finding for finding in state.get("findings", [])}
    guided = {finding["source"] for finding in cited if finding["kind"] == "guidance"}
    return [
        finding
        for finding in (by_id[name] for name in weighed["citations"])
        if finding not in cited
        and (finding["source"] not in guided if finding["kind"] == "guidance" else weighed["cause"])
    ]


async def _escalate(
    state: ReasoningState, context: ReasoningContext, reason: str
) -> ReasoningState:
    decision = state["decisions"][-1]
    update: ReasoningState = {"draft": None, "unsupported": reason}
    if decision["wanted"] == "cheap" and state.get("may_escalate"):
        tools = not is_proved(state) or bool(state.get("question"))
        # A strong model that stood in for the cheap one would only be asked the same again.
        if tools or decision["route"] == "cheap":
            return update | await choose(
                state, context, "strong", reason, tools=tools, escalation=True, stand_in=False
            )
    return update | await choose(state, context, "none", reason, tools=False)


async def _fall_back(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
    """The model gave nothing. The other one gets a turn, unless it has had one."""
    decision = state["decisions"][-1]
    reason = state.get("no_answer", f"the {decision['route']} model gave no answer")
    wanted: Route = "strong" if decision["wanted"] == "strong" else "cheap"
    untried = not state.get("unsupported")
    return await choose(state, context, wanted, reason, tools=False, stand_in=untried)


def _accept_findings(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
    report = cast("Report", state["draft"])
    refused, needs_human = state.get("unsupported"), state.get("needs_human")
    if (
        state.get("model_tried")
        and state["risk"]["level"] == "high"
        and report["basis"] != "proved"
    ):
        needs_human = needs_human or "No supported answer was reached, and the risk is high."
    update: ReasoningState = {
        "answer": _finished(report, state, *([f"model: {refused}"] if refused else [])),
        "needs_human": needs_human,
        "draft": None,
    }
    if needs_human:
        update["decisions"] = [decide(state, context, "human", "human", needs_human, False, True)]
    return update


def _finished(report: Report, state: ReasoningState, *notes: str) -> Report:
    gaps = map(note_of, state.get("unchecked", []))
    return report | {"unchecked": list(dict.fromkeys([*gaps, *state.get("setbacks", []), *notes]))}
