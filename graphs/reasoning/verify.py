"""Judges a route's draft, and escalates what cannot be believed: cheap, strong, then a person."""

import re
from typing import cast

from domain.diagnosis import Diagnosis, Suspect
from domain.findings import Finding, current, note_of
from domain.reports import ModelSay, Report, Route, Stance
from graphs.context import ReasoningContext
from graphs.reasoning.composing import asks_back, besides, report_from
from graphs.reasoning.drafts import ModelAnswer
from graphs.reasoning.grounds import Grounds, grounds_of
from graphs.reasoning.policy import is_proved, needs_tools
from graphs.reasoning.questions import is_opening
from graphs.reasoning.router import choose, decide
from graphs.state import ReasoningState, Refusal
from graphs.summary import from_findings, weighing_of
from infra.settings import Settings


async def verify(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
    decision = state["decisions"][-1]
    if decision["route"] not in ("cheap", "strong"):
        return _accept_findings(state, context)
    if (written := state.get("draft")) is None:
        return await _fall_back(state, context)

    draft = cast("ModelAnswer", written)
    cited, invented = _resolve(draft["citations"], current(state.get("findings", [])))
    weighed = from_findings(state, context.settings)
    draft, grounds = _grounded(draft, cited, state, context.settings)
    if objection := _objection(draft, cited, invented, weighed, state) or grounds.objection:
        return await _escalate(state, context, objection, _blamed_by(draft))
    if grounds.is_dissent and decision["route"] == "cheap":
        objection = "it differs from code, which only the strong model may overrule"
        return await _escalate(state, context, objection, grounds.diagnosis, _lead(draft, grounds))
    suggestion = draft["suggestion"]
    declared = cited and suggestion and suggestion["name"] in context.settings.actions
    report = report_from(draft, cited, weighed, grounds, state)
    report["model_say"] = _say(grounds.stance, cast("Route", decision["route"]), weighed)
    return {
        "answer": _finished(report, state),
        "suggestion": suggestion if declared else None,
        "draft": None,
    }


def _grounded(
    draft: ModelAnswer, cited: list[Finding], state: ReasoningState, settings: Settings
) -> tuple[ModelAnswer, Grounds]:
    """The draft loses its cause where that is no part of the answer to a question."""
    if not draft["cause"] or asks_back(draft, cited, state):
        return draft, Grounds()
    is_follow_up = state.get("question") and not is_opening(state)
    # What a follow-up looked up may be the cause of something else, but not of this incident.
    own = [one for one in cited if not (is_follow_up and "question" in one["data"])]
    grounds = grounds_of(draft, own, weighing_of(state, settings), state["subject"], settings.mask)
    is_overruled = grounds.is_dissent and state["decisions"][-1]["route"] == "cheap"
    if (grounds.objection or is_overruled) and (is_follow_up or _is_from_a_runbook(cited, state)):
        # "How do I ...?" is answered all the same, and needs no cause.
        return draft | {"cause": None}, Grounds()
    return draft, grounds


def _blamed_by(draft: ModelAnswer) -> Diagnosis | None:
    if not (draft["cause"] and (component := draft.get("component"))):
        return None
    kind = draft.get("kind") or "other"
    return Diagnosis(component=component, kind=kind, since=None, change=None, by="model")


def _lead(draft: ModelAnswer, grounds: Grounds) -> Suspect | None:
    if not (grounds.diagnosis and grounds.quote):
        return None
    return Suspect(
        component=grounds.diagnosis["component"],
        kind=grounds.diagnosis["kind"],
        reason=f"Suggested by {draft['written_by']}, from “{grounds.quote['text']}”",
        citations=[grounds.quote["finding"]],
    )


def _say(stance: Stance, route: Route, weighed: Report) -> ModelSay:
    code = weighed.get("diagnosis")
    return ModelSay(stance=stance, route=route, code_diagnosis=code, code_basis=weighed["basis"])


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
    if asks_back(draft, cited, state):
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


def _is_from_a_runbook(cited: list[Finding], state: ReasoningState) -> bool:
    return bool(state.get("question")) and all(one["kind"] == "guidance" for one in cited)


async def _escalate(
    state: ReasoningState,
    context: ReasoningContext,
    objection: str,
    blamed: Diagnosis | None,
    lead: Suspect | None = None,
) -> ReasoningState:
    decision = state["decisions"][-1]
    reason = f"the {decision['route']} model's answer was refused: {objection}"
    refusal = Refusal(route=cast("Route", decision["route"]), blamed=blamed, lead=lead)
    update: ReasoningState = {"draft": None, "unsupported": reason, "refusal": refusal}
    if decision["wanted"] == "cheap" and state.get("may_escalate"):
        tools = needs_tools(state, context.settings) or bool(state.get("question"))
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
    if refusal := state.get("refusal"):
        say = _say("refused", refusal["route"], report)
        if refusal["blamed"]:
            say["refused_diagnosis"] = refusal["blamed"]
        report = report | {"model_say": say}
        if lead := refusal["lead"]:
            report["suspects"] = [lead, *besides(lead["component"], report.get("suspects", []))]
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
    # A fork asks nobody, and nor does a follow-up that leaves the report as it is.
    is_aside = state.get("question") and not is_opening(state) and "report" in state
    is_aside = is_aside and "question_back" not in state["report"]
    if needs_human and state.get("effects", True) and not is_aside:
        update["decisions"] = [decide(state, context, "human", "human", needs_human, False, True)]
    return update


def _finished(report: Report, state: ReasoningState, *notes: str) -> Report:
    gaps = map(note_of, state.get("unchecked", []))
    return report | {"unchecked": list(dict.fromkeys([*gaps, *state.get("setbacks", []), *notes]))}
