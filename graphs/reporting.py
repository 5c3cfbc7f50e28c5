"""Publishes the answer as a draft before any wait, and as final once nothing is left to settle."""

from domain.clock import stamp
from domain.incidents import RISK_LEVELS, Message
from domain.reports import Report
from domain.reviews import Question
from graphs.context import RunContext
from graphs.left_out import with_left_out
from graphs.proposals import proposals_for, proposed_again
from graphs.reviewing import next_proposal
from graphs.state import State


async def draft(state: State, context: RunContext) -> State:
    report, update = _placed(state)
    report = with_left_out(report, state["subject"], context.settings)
    if not state.get("effects", True):
        return {**update, "report": report}

    # A reviewer who asked for more is still owed the question that they left open.
    asking, proposals = state.get("asking"), state.get("proposals", [])
    if "report" in update:
        update["concern"] = _concern(state, context)
        asking = asking if asking and asking["action"] else update["concern"]
    if state["turn"]["kind"] == "propose_again" and not proposals and not asking:
        proposals = proposed_again(state, context.settings)
    elif not proposals:
        proposals, refusals = proposals_for(state, context.settings)
        report["unchecked"] = list(dict.fromkeys([*report["unchecked"], *refusals]))
    update["report"] = report
    if proposals and not (asking and asking["action"]):
        # Whoever decides on the action sees the draft, so one review serves for both.
        update |= next_proposal(proposals, state | update, context)
    else:
        update["asking"] = asking
    report["draft"] = bool(asking or proposals)
    return update


def _placed(state: State) -> tuple[Report, State]:
    """The report as it now stands. The update holds `report` only if the answer replaced it."""
    answer, earlier = state.get("answer"), state.get("report")
    if answer is None:
        return state["report"].copy(), {}
    answer = answer.copy()
    messages = state.get("messages")
    if earlier is None or not messages or messages[-1]["role"] != "user":
        return answer, {"report": answer}

    steps = [f"{number}. {step}" for number, step in enumerate(answer["steps"], start=1)]
    # Such as a cap on money, without which the answer might have been another.
    notes = [f"Not checked: {note}" for note in state.get("setbacks", [])]
    reply = Message(
        id=f"{messages[-1]['id']}-answer",
        role="assistant",
        text="\n".join([answer["summary"], *steps, *notes]),
        citations=answer["citations"],
        at=stamp(),
    )
    # A follow-up leaves a report alone, unless that report was still looking for its answer.
    found = answer["cause"] and not earlier["cause"] and "edited_by" not in earlier
    if "question_back" in earlier or found:
        return answer, {"report": answer, "messages": [reply]}
    return earlier.copy(), {"messages": [reply]}


def _concern(state: State, context: RunContext) -> Question | None:
    if reason := state.get("needs_human"):
        return Question(kind="unsupported", question=f"{reason} Please take a look.", action=None)
    lowest = context.settings.review.reports_from
    if lowest and state["risk"]["level"] in RISK_LEVELS[RISK_LEVELS.index(lowest) :]:
        return Question(kind="report", question="Is this report right?", action=None)
    return None


async def report(state: State, context: RunContext) -> State:
    final = state["report"].copy()
    final["draft"] = False
    return {"report": final}
