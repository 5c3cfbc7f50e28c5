"""Publishes the answer as a draft before any wait, and as final once nothing is left to settle."""

from functools import partial

from diagnosis.outline import report_of
from domain.clock import stamp
from domain.findings import Finding, is_looked_up
from domain.incidents import RISK_LEVELS, Feedback, Message
from domain.reports import Report
from domain.reviews import Question
from domain.wording import clipped
from graphs.answers import as_of
from graphs.context import RunContext
from graphs.left_out import with_left_out
from graphs.proposals import proposals_for, proposed_again
from graphs.reasoning.questions import is_opening
from graphs.recognising import asks_for_origin, title_of
from graphs.reviewing import next_proposal
from graphs.state import State
from infra.store.incident_reader import IncidentReader

_LATER_LOOK = "report: a person corrected it before the last look, which says: "
# Between a finding's id and the look whose figures a copy of it keeps.
_EARLIER = "@"


async def draft(state: State, context: RunContext) -> State:
    report, update = _placed(state, await _objection(state, context))
    if state.get("cited"):
        update["cited"] = []
        if "report" not in update or "edited_by" in report:
            report, earlier = _with_its_findings(report, state)
            update["findings"] = earlier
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


def _placed(state: State, objection: Feedback | None) -> tuple[Report, State]:
    """The report as it now stands. The update holds `report` only if the answer replaced it."""
    answer, earlier = state.get("answer"), state.get("report")
    if answer is None:
        return state["report"].copy(), {}
    answer = _with_its_subject(answer, state)
    messages = state.get("messages")
    if earlier is None or not messages or messages[-1]["role"] != "user":
        # A fork's answer may be the corrected report itself.
        if earlier and "edited_by" in earlier and "edited_by" not in answer:
            return _corrected(earlier, answer, state)
        return answer, {"report": answer}

    # Such as a cap on money, without which the answer might have been another.
    notes = [f"Not checked: {note}" for note in state.get("setbacks", [])]
    name = f"{messages[-1]['id']}-answer"
    # A follow-up leaves a report alone, unless that report was still looking for its answer.
    is_found = "question_back" in earlier or (answer["cause"] and not earlier["cause"])
    if is_found and "edited_by" not in earlier:
        return answer, {"report": answer, "messages": [_message(name, answer, notes)]}
    if objection:
        answer = _heeding(objection, answer, earlier)
    if _is_replayed(answer, state):
        when = as_of(state["looked_at"]) if "looked_at" in state else "As of the last look."
        notes.append(f"{when} Say “check again” for a new look.")
    return earlier.copy(), {"messages": [_message(name, answer, notes)]}


def _message(name: str, answer: Report, notes: list[str]) -> Message:
    steps = [f"{number}. {step}" for number, step in enumerate(answer["steps"], start=1)]
    text = "\n".join([answer["summary"], *steps, *notes])
    return Message(id=name, role="assistant", text=text, citations=answer["citations"], at=stamp())


def _with_its_subject(answer: Report, state: State) -> Report:
    """The answer to an opening question says what that was taken to be about."""
    if not (state.get("named") and is_opening(state)) or "edited_by" in answer:
        return answer.copy()
    labels, question = state["subject"]["labels"], state.get("question") or ""
    opening = f"On {title_of(labels)}: "
    if answer["summary"].startswith(opening) or asks_for_origin(question, labels):
        return answer.copy()
    return answer | {"summary": opening + answer["summary"]}


def _corrected(earlier: Report, answer: Report, state: State) -> tuple[Report, State]:
    """A person's correction stands, and what a later look concludes is told beside it."""
    told = f"Tocsin has looked again, and keeps the report as {earlier['edited_by']} corrected it."
    news = answer | {"summary": f"{told} The new look says: {answer['summary']}"}
    note = f"{_LATER_LOOK}{clipped(answer['cause'] or answer['summary'], 400)}"
    doubts = [one for one in earlier["unchecked"] if one.startswith("review: ")]
    report = earlier | {"unchecked": [*answer["unchecked"], *doubts, note]}
    message = _message(f"look-{state['turn']['number']}", news, [])
    return report, {"report": report, "messages": [message]}


def _with_its_findings(report: Report, state: State) -> tuple[Report, list[Finding]]:
    """A report that outlasts a look goes on citing the figures that it was written from."""
    now = {one["id"]: one["summary"] for one in state["findings"]}
    earlier = {
        one["id"]: one | {"id": f"{one['id']}{_EARLIER}{one.get('look', 0)}", "superseded": True}
        for one in state["cited"]
        if now.get(one["id"]) != one["summary"]
    }
    cited = [earlier[name]["id"] if name in earlier else name for name in report["citations"]]
    return report | {"citations": cited}, list(earlier.values())


def as_first_cited(report: Report) -> Report:
    """The same for a report that was kept through any number of looks."""
    return report | {"citations": [name.partition(_EARLIER)[0] for name in report["citations"]]}


def _is_replayed(answer: Report, state: State) -> bool:
    """Whether it rests on what was measured before the question was asked."""
    cited = [one for one in state.get("findings", []) if one["id"] in answer["citations"]]
    is_fresh = state.get("looked_into") or "question_back" in answer
    return not is_fresh and any(
        one["kind"] != "guidance" and not is_looked_up(one) for one in cited
    )


async def _objection(state: State, context: RunContext) -> Feedback | None:
    """A person's verdict that the standing report is wrong, when a follow-up is answered."""
    if not (state.get("question") and "report" in state and isinstance(context, RunContext)):
        return None
    read = partial(IncidentReader(context.run.database).get, context.run.incident_id)
    feedback = (await context.run.retry_while_unavailable(read))["feedback"]
    is_standing = feedback and (feedback["cause"] or not feedback.get("outdated"))
    return feedback if feedback and is_standing and not feedback["correct"] else None


def _heeding(objection: Feedback, answer: Report, judged: Report) -> Report:
    """An answer that would only repeat the blame gives way to the person's word."""
    verdict = "an earlier report" if objection.get("outdated") else "the report"
    said = f"{objection['by']} marked {verdict} wrong"
    said += f". The confirmed cause: {objection['cause']}" if objection["cause"] else ""
    said = f"{said.rstrip('.')}."
    if answer["cause"] and answer["cause"] == judged["cause"] and not objection.get("outdated"):
        return report_of(said if objection["cause"] else f"{said} No other cause is known.", [])
    return answer | {"summary": f"{said}\n{answer['summary']}"}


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
