"""Asks a person, and applies the answer. The graph holds no worker while it waits (G6)."""

from itertools import takewhile
from typing import Literal, cast

from domain.clock import stamp
from domain.errors import BadInput
from domain.incidents import RISK_LEVELS, Message
from domain.reports import Report
from domain.reviews import ActionRecord, Decision, Proposal, Question, edited_arguments
from graphs.assessing import assess_request
from graphs.context import RunContext
from graphs.proposals import edited
from graphs.state import State
from graphs.steps import ask
from graphs.unattended import BY_SETTINGS, reason_to_ask

_BEFORE_CORRECTION = " Before it was corrected, the report said: "


def next_proposal(proposals: list[Proposal], state: State, context: RunContext) -> State:
    """Have the settings approve one of these, or else put the first to a person."""
    update: State = {"proposals": proposals, "asking": None, "approval": None}
    concern, reasons = state.get("concern"), []
    # One that is held back must not keep the culprit's own action waiting behind it.
    for proposal in takewhile(
        lambda one: not concern and _is_covered(one, state, context), proposals
    ):
        if reason := reason_to_ask(proposal, state, context.settings):
            reasons.append(reason)
            continue
        update["proposals"] = [proposal, *(one for one in proposals if one is not proposal)]
        update["approval"] = Decision(decision="approve", by=BY_SETTINGS, at=stamp())
        return update
    if proposals:
        update["asking"] = question_about(proposals[0], concern, next(iter(reasons), None))
    return update


def _is_covered(proposal: Proposal, state: State, context: RunContext) -> bool:
    action = context.settings.actions.get(proposal["name"])
    if action is None or (limit := action.auto_approve_up_to) is None:
        return False
    return RISK_LEVELS.index(state["risk"]["level"]) <= RISK_LEVELS.index(limit)


def question_about(
    proposal: Proposal, concern: Question | None = None, reason: str | None = None
) -> Question:
    """`reason` says why it has not simply been run."""
    parts = [
        concern and concern["question"],
        reason and f"{proposal['name']} was held back, because {reason}.",
        f"Run {proposal['name']}?",
        proposal["description"],
    ]
    return Question(kind="action", question=" ".join(filter(None, parts)), action=proposal)


def next_step(state: State) -> Literal["review", "act", "report"]:
    if state.get("asking"):
        return "review"
    return "act" if state.get("approval") else "report"


def after_review(state: State) -> Literal["look_into", "route_model", "review", "act", "report"]:
    messages = state.get("messages")
    if messages and messages[-1]["role"] == "user":
        return "look_into" if state.get("plan") == ["look_into"] else "route_model"
    return next_step(state)


async def review(state: State, context: RunContext) -> State:
    asking = cast(Question, state["asking"])
    # A resumed node starts again from the top, so nothing comes before this.
    decision: Decision = ask(asking)
    verdict, requests = decision["decision"], state.get("requests", 0)
    if verdict == "cancelled":  # and since retried
        return {"asking": asking}
    if verdict == "request_info" and requests < context.settings.review.max_requests:
        text, by = decision["comment"], decision["by"]
        asked = Message(id=f"request-{requests + 1}", role="user", text=text, by=by, at=stamp())
        request = await assess_request(state, text, context, decision.get("limit"))
        return cast(State, request | {"requests": requests + 1, "messages": [asked]})

    update: State = {"asking": None}
    if edit := decision.get("report"):
        update["report"] = cast(Report, {**state["report"], **edit, "edited_by": decision["by"]})
        if "cause" in edit and edit["cause"] != state["report"]["cause"]:
            update["report"]["basis"] = "likely" if edit["cause"] else "unknown"
            update["report"]["diagnosis"] = None  # it stood for the cause that was replaced
            update["report"].pop("quote", None)
            if update["report"]["summary"] == state["report"]["summary"]:
                update["report"]["summary"] = _summary_under(edit["cause"], state["report"])
    if state.get("concern"):
        agreed = verdict in ("approve", "edit")
        update |= {"concern": None} if agreed else _doubted(state | update, decision)
    if (proposal := asking["action"]) is None:
        return update
    if verdict == "edit" and edited_arguments(proposal, decision) is None:
        return {**update, "asking": asking}  # mending the report is no yes to the action
    mended = state | {"report": update.get("report", state["report"])}
    update |= _on_action(proposal, decision, mended, context)
    if asking["kind"] == "unknown_outcome" and update.get("approval") is decision:
        update["doubt"] = asking
    return update


def _summary_under(cause: str | None, report: Report) -> str:
    """Left as it is, the summary would contradict the corrected cause."""
    earlier = report["summary"].split(_BEFORE_CORRECTION)[-1]
    return f"{(cause or 'The cause is not known').rstrip('.')}.{_BEFORE_CORRECTION}{earlier}"


def _doubted(state: State, decision: Decision) -> State:
    rejected = decision["decision"] == "reject"
    outcome = f"rejected by {decision['by']}" if rejected else decision["decision"]
    said = ": ".join(filter(None, [outcome, decision.get("comment")]))
    note = f"review: nobody has confirmed this report ({said})"
    report = state["report"].copy()
    report["unchecked"] = list(dict.fromkeys([*report["unchecked"], note]))
    return {"report": report}


def _on_action(proposal: Proposal, decision: Decision, state: State, context: RunContext) -> State:
    rest = state["proposals"][1:]
    detail = decision.get("comment", "")
    if decision["decision"] == "approve":
        return {"approval": decision}
    if (arguments := edited_arguments(proposal, decision)) is not None:
        try:
            changed = edited(context.settings, proposal, arguments)
        except BadInput as error:  # the settings changed after the API had checked the edit
            detail = str(error)
        else:
            return {"approval": decision, "proposals": [changed, *rest]}

    record = record_of(proposal, decision, state)
    record["detail"] = detail
    # The reason for a lapse holds for the other proposals too.
    lapsed = decision["decision"] in ("withdrawn", "superseded")
    update = next_proposal([] if lapsed else rest, state, context)
    if record["tries"] == 0:
        update["actions"] = [record]
    elif outcome := decision.get("outcome"):  # else the outcome of its call stays as it is
        called = next(one for one in state["actions"] if one["id"] == record["id"])
        found = ": ".join(filter(None, [f"as {decision['by']} found", detail]))
        update["actions"] = [called | {"status": outcome, "detail": found}]
    return update


def record_of(proposal: Proposal, decision: Decision, state: State) -> ActionRecord:
    """The record of a proposal that has not been called under this decision."""
    key = proposal["id"]
    earlier = [action["tries"] for action in state.get("actions", []) if action["id"] == key]
    return ActionRecord(
        id=key,
        name=proposal["name"],
        arguments=proposal["arguments"],
        status="not_approved",
        detail="",
        at=stamp(),
        tries=max(earlier, default=0),
        decision=decision["decision"],
        decided_by=decision["by"],
        proposal=proposal,
    )
