"""The `assess` node: an incident's risk, what a question is about, and which sources to ask."""

from datetime import UTC, datetime
from typing import Any

from domain.clock import stamp
from domain.findings import is_looked_up
from domain.incidents import Message
from domain.limits import Limit
from evidence.confinement import limited, placed
from graphs.context import GatherContext
from graphs.gathering import facts_of, plan_for
from graphs.question_days import with_day
from graphs.reasoning.questions import asks_about_now, names_nothing
from graphs.recognising import asks_for_origin, chosen, names_a_thing, recognise
from graphs.risk import risk_of
from graphs.state import Named, State

_MOST_CANDIDATES = 6
# A follow-up's subject stays where the incident is, unless it says otherwise.
_PLACES = ("cluster", "namespace")


async def assess(state: State, context: GatherContext) -> dict[str, Any]:
    turn = state["turn"]
    update: dict[str, Any] = {"risk": risk_of(context.settings.rules, state["subject"])}
    if named := state.get("named"):
        update["subject"] = state["subject"] | {"labels": named | state["subject"]["labels"]}
        state = state | {"subject": update["subject"]}
    if "limit" in (subject := limited(state["subject"], turn.get("limit"))):
        update["subject"] = subject
        state = state | {"subject": subject}
    if state.get("looked_into") or state.get("newly_named") or state.get("named_beside"):
        update |= _nothing_looked_into()
    if turn["kind"] == "propose_again":
        return update | {"plan": [], "answer": None}
    if turn["kind"] == "message":
        text, by = turn["text"], turn["by"]
        asked = Message(id=f"turn-{turn['number']}", role="user", text=text, by=by, at=stamp())
        update |= {"plan": [], "question": text, "messages": [asked]}
        return update | await _follow_up(state, text, context)

    subject = state["subject"]
    update |= {"question": subject["title"] if subject["asked"] else None, **_next_look(state)}
    if not subject["asked"]:
        return update | {"plan": await plan_for(subject, context)}
    words = f"{subject['title']} {subject['description']}"
    found: list[Named] = []
    if not names_a_thing(subject["labels"]):
        found, gaps = await recognise(words, context, subject.get("limit"))
        if gaps:
            update["unchecked"] = {"__overwrite__": gaps}
    return update | await _opening(state, subject["title"], found, context)


def _nothing_looked_into() -> dict[str, Any]:
    return {"looked_into": [], "newly_named": {}, "named_beside": []}


def _next_look(state: State) -> dict[str, Any]:
    if state["turn"]["number"] == 0:
        return {"look": state.get("look", 0), "looked_at": stamp()}
    citations = state["report"]["citations"] if "report" in state else []
    return {
        "look": state.get("look", 0) + 1,
        "looked_at": stamp(),
        "known": facts_of(state),
        "cited": [one for one in state.get("findings", []) if one["id"] in citations],
        "unchecked": {"__overwrite__": []},
    }


async def _opening(
    state: State, question: str, found: list[Named], context: GatherContext
) -> dict[str, Any]:
    """Gather for a free-text incident as for an alert about what it names."""
    subject, update = state["subject"] | {"title": question}, _open_choice(state, found, question)
    if len(found) == 1:
        (update["named"],) = _dated([found[0]["labels"]], question, state, context)
        subject["labels"] = update["named"] | subject["labels"]
        update["named_beside"] = _dated(found[0].get("beside", []), question, state, context)
    if limit := subject.get("limit"):
        subject["labels"] = placed(limit, subject["labels"]) or subject["labels"]
    if subject != state["subject"]:
        update["subject"] = subject
    if not names_a_thing(subject["labels"]):
        return update | {"plan": await plan_for(subject, context)}
    is_lineage = asks_for_origin(question, subject["labels"])
    sources = [] if is_lineage else await plan_for(subject, context)
    return update | {"plan": [*sources, "look_into"]}


async def assess_request(
    state: State, text: str, context: GatherContext, limit: Limit | None = None
) -> dict[str, Any]:
    """A follow-up that a reviewer asks within a turn."""
    update: State = {"subject": limited(state["subject"], limit)} if limit else {}
    state = state | update
    question, found = await _recognised(state, text, context)
    return {
        **update,
        **_nothing_looked_into(),
        **_aside(state, question, found, context),
    }


async def _recognised(state: State, text: str, context: GatherContext) -> tuple[str, list[Named]]:
    """What is asked, and of what. A reply that picks a candidate asks the earlier question."""
    if picked := chosen(text, state.get("candidates", [])):
        return picked[0].get("question", text), picked
    limit = state["subject"].get("limit")
    return text, [] if names_nothing(text) else (await recognise(text, context, limit))[0]


async def _follow_up(state: State, text: str, context: GatherContext) -> dict[str, Any]:
    subject, offered = state["subject"], state.get("candidates", [])
    question, found = await _recognised(state, text, context)
    was_asked_back = "question_back" in state.get("report", {})
    if subject["asked"] and was_asked_back and offered and not found and names_nothing(text):
        return {}  # "idk" leaves the choice open
    if subject["asked"] and was_asked_back and found:
        opening = await _opening(state, question, found, context)
        return {"question": question, **_next_look(state), **opening}
    return _aside(state, question, found, context)


def _aside(
    state: State, question: str, found: list[Named], context: GatherContext
) -> dict[str, Any]:
    """Plans a look at what a question newly names, beside the incident's own evidence."""
    labels = state["subject"]["labels"]
    # Of two namesakes, the incident's own is meant, or else the nearer.
    own = [one for one in found if one["labels"].items() <= labels.items()]
    found = own[:1] or found
    place = {name: labels[name] for name in _PLACES if name in labels}
    found = [one for one in found if place.items() <= one["labels"].items()] or found
    update = {"question": question, **_open_choice(state, found, question)}
    if len(found) > 1:
        return update | {"plan": []}
    asked_about = found[0]["labels"] if found and not own else labels
    beside = found[0].get("beside", []) if found else []
    if asked_about is not labels and "table" not in asked_about:
        asked_about = place | asked_about
        beside = [one if "table" in one else place | one for one in beside]
    asked_about, *beside = _dated([asked_about, *beside], question, state, context)
    # Its own subject has been looked at, but not as it is now.
    is_new = asked_about != _dated([labels], "", state, context)[0]
    if is_new or beside or asks_about_now(question, names_it=bool(own)):
        return update | {"plan": ["look_into"], "newly_named": asked_about, "named_beside": beside}
    return update | {"plan": ["look_into"] if asks_for_origin(question, labels) else []}


def _dated(
    things: list[dict[str, str]], question: str, state: State, context: GatherContext
) -> list[dict[str, str]]:
    checked = (
        one["data"].get("date") for one in state.get("findings", []) if not is_looked_up(one)
    )
    labels = state["subject"]["labels"]
    day = (labels.get("date") or next(filter(None, checked), None)) if "table" in labels else None
    return [with_day(one, question, datetime.now(UTC), context.settings, day) for one in things]


def _open_choice(state: State, found: list[Named], question: str) -> dict[str, Any]:
    if len(found) > 1:
        return {"candidates": [one | {"question": question} for one in found[:_MOST_CANDIDATES]]}
    return {"candidates": []} if state.get("candidates") else {}
