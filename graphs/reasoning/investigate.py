"""The strong model's tool loop: a subgraph that is checkpointed after every tool call.

consult ─▶ use_tool (once for each call) ─▶ consult ... ─▶ an answer
   └──────────── at a cap, or after prose ─▶ last_word ─▶ an answer

When several suspects are tied, each has that loop to itself, with a share of the caps. If one
wanted more, the lead goes on with what the others left. Otherwise it has the last word at once:

specialist (one for each suspect, in parallel) ─▶ consult ...
"""

import json
import re
import time
from functools import reduce
from hashlib import sha256
from typing import Any, Literal, cast

from domain.findings import Finding
from domain.labels import PLACE_LABELS, WORKLOAD_LABELS
from evidence.tools import Tool
from graphs.context import ReasoningContext
from graphs.flow import END, START, Flow, add_step
from graphs.reasoning import team, toolbox
from graphs.reasoning.asking import NoAnswer, ask
from graphs.reasoning.diagnose import NO_LONGER_CONFIGURED, ask_for_draft, gave_nothing
from graphs.reasoning.drafts import ModelAnswer, read_draft, without_thoughts
from graphs.reasoning.loop_state import (
    SHARE_USED,
    LoopState,
    cap_reached,
    is_share_used,
    noted,
    stop,
    tool_cap_reached,
    waiting,
)
from graphs.reasoning.metering import Meter, Spent, nothing_spent, show_on_node
from graphs.reasoning.prompts import (
    MOST_CALLS_A_ROUND,
    TOOL_SOURCE,
    loop_opening,
    result_text,
    single_prompt,
)
from graphs.reasoning.text import CHARS_PER_TOKEN, clip, line, size, storable
from graphs.reasoning.transcript import Call, dropped, rounds_within
from graphs.state import ReasoningState
from graphs.steps import Step
from infra.models.exchange import Completion, Prompt
from infra.settings import Settings

_LONGEST_ARGUMENTS = 8000


def build_investigate() -> Step:
    specialists_loop = _build_loop()

    async def specialist(state: LoopState, context: ReasoningContext) -> LoopState:
        end = await _run(specialists_loop, state, context)
        return {"conclusions": [team.conclusion_of(end, end.get("results", []), end["spent"])]}

    loop = _build_loop(specialist)

    async def investigate(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
        suspects = await team.open_suspects(state, context)
        end = await _run(loop, cast("LoopState", {**state, "suspects": suspects}), context)
        show_on_node(end["spent"])
        update: ReasoningState = {"findings": end.get("results", []), "setbacks": end["setbacks"]}
        if failure := end.get("failure"):
            update |= gave_nothing(end, "strong", failure, requests=end["spent"]["requests"])
        else:
            update |= {"draft": end["draft"], "final_route": "strong", "model_tried": True}
        return update

    return investigate


async def _run(loop: Flow, state: LoopState, context: ReasoningContext) -> LoopState:
    start = {**state, "calls": [], "rounds": 0, "spent": nothing_spent(), "seconds": 0.0}
    caps = context.settings.investigator
    steps = caps.max_rounds + caps.max_tool_calls + MOST_CALLS_A_ROUND + 5
    end = await loop.graph.ainvoke(start, {"recursion_limit": steps}, context=context)
    return cast("LoopState", end)


def _build_loop(specialist: Step | None = None) -> Flow:
    builder = Flow("investigate", LoopState)
    for step in LOOP_STEPS:
        add_step(builder, step.__name__, step)
    if specialist:
        add_step(builder, "specialist", specialist)
        builder.add_conditional_edges(START, _first, ["consult", "specialist"])
        builder.add_edge("specialist", "consult")
    else:
        builder.add_edge(START, "consult")
    builder.add_conditional_edges("consult", _next)
    builder.add_conditional_edges("use_tool", _next)
    builder.add_edge("last_word", END)
    return builder


def _first(state: LoopState) -> str | list[Any]:
    from langgraph.types import Send

    briefs = team.briefs(state, state.get("suspects", []))
    return [Send("specialist", brief) for brief in briefs] or "consult"


def _next(state: LoopState) -> Literal["consult", "use_tool", "last_word", "__end__"]:
    if state.get("draft") or state.get("failure"):
        return "__end__"
    if "closing" in state:
        return "last_word"
    return "use_tool" if waiting(state) else "consult"


async def consult(state: LoopState, context: ReasoningContext) -> LoopState:
    """One round: the model asks for tools, or answers."""
    heard = _from_specialists(state)
    if heard and not any(one.get("was_stopped") for one in state["conclusions"]):
        return heard | {"closing": ""}
    update = await _round(state | heard, context)
    return heard | update


async def _round(state: LoopState, context: ReasoningContext) -> LoopState:
    settings, began = context.settings, time.monotonic()
    if "strong" not in settings.models.configured:
        return {"failure": NO_LONGER_CONFIGURED}
    if cap := cap_reached(state, settings.investigator):
        return stop(state, cap)
    if is_share_used(state, settings.investigator):
        return SHARE_USED.copy()
    tools, gaps = await _tools(state, context)
    update: LoopState = {"setbacks": noted(state, *gaps)}
    if not tools:
        return update | {"closing": ""}

    meter = Meter(state, context, "consult", "strong")
    try:
        update |= await ask(
            meter,
            lambda scale: _prompt(state, settings, tools, scale),
            lambda reply: _read(reply, state, tools, meter),
            # The second share is kept for the last turn.
            room_for=2,
        )
    except NoAnswer as failure:
        if failure.why in ("outage", "refusal"):
            update["failure"] = str(failure)
        elif refused := _refused(str(failure), list(tools)):
            note = f"tools: {refused} was left out, since the strong model {failure}"
            return update | {
                "refused_tools": [*state.get("refused_tools", []), refused],
                "setbacks": noted(state | update, note),
                "spent": _sum(state["spent"], meter.spent),
            }
        else:
            update |= stop(state | update, f"the strong model {failure}")
    return update | {
        "rounds": state["rounds"] + 1,
        "spent": _sum(state["spent"], meter.spent),
        "seconds": state["seconds"] + time.monotonic() - began,
    }


async def use_tool(state: LoopState, context: ReasoningContext) -> LoopState:
    """Run the first call that is waiting, unless it has been run before."""
    caps, began = context.settings.investigator, time.monotonic()
    if cap := tool_cap_reached(state, caps):
        return stop(state, cap)
    if is_share_used(state, caps):
        return SHARE_USED.copy()
    calls = list(state["calls"])
    at = calls.index(call := waiting(state)[0])
    tools, _ = await _tools(state, context)
    identity = sha256(toolbox.identity(call, tools.get(call["name"])).encode()).hexdigest()[:16]
    calls[at] = call = call | {"identity": identity}
    update: LoopState = {"calls": calls}

    if same := next((done for done in calls[:at] if done["identity"] == identity), None):
        calls[at] = same | {"id": call["id"], "round": call["round"], "repeated": True}
        toolbox.record_call(call, context, ms=0, error=same.get("error"), repeated=True)
    elif (result := await toolbox.run_call(call, tools, context, _names(state))).failed:
        call["error"] = result.text
        if result.unavailable:
            update["setbacks"] = noted(state, f"tool {call['name']}: {result.text}")
    else:
        finding = _finding(call, result.text, state, context.settings)
        if tools[call["name"]].guidance:
            finding["kind"] = "guidance"
        update["results"] = [finding]
        call["finding"] = finding["id"]
    return update | {"seconds": state["seconds"] + time.monotonic() - began}


async def last_word(state: LoopState, context: ReasoningContext) -> LoopState:
    """A structured answer from all that was learnt, with no tools on offer."""
    update = _from_specialists(state)
    state = state | update
    settings, results = context.settings, state.get("results", [])
    if "strong" not in settings.models.configured:
        return update | {"failure": NO_LONGER_CONFIGURED}
    errors = {f"{call['name']}: {call['error']}" for call in state["calls"] if "error" in call}
    failed = f"Tool calls that failed: {clip('; '.join(sorted(errors)), 600)}\n" if errors else ""
    closing = (
        failed + team.told_to_the_lead(state.get("conclusions", [])) + state.get("closing", "")
    )
    closing += team.told_to_a_specialist(state.get("assignment"), settings.mask)
    meter = Meter(state, context, "last_word", "strong")
    try:
        draft = await ask_for_draft(
            meter,
            lambda scale: single_prompt(state, settings, scale, results=results, closing=closing),
        )
        update["draft"] = dict(draft)
    except NoAnswer as failure:
        update["failure"] = str(failure)
    return update | {"spent": _sum(state["spent"], meter.spent)}


LOOP_STEPS = (consult, use_tool, last_word)


async def _tools(state: LoopState, context: ReasoningContext) -> tuple[dict[str, Tool], list[str]]:
    suspect = state["assignment"]["suspect"] if "assignment" in state else None
    tools, gaps = await toolbox.tools_for(state["subject"], context, suspect)
    return {n: tool for n, tool in tools.items() if n not in state.get("refused_tools", [])}, gaps


def _refused(complaint: str, names: list[str]) -> str | None:
    """The tool that a provider's refusal names, by its name or by its place in the request."""
    if place := re.search(
        r"(?:tools|function_declarations)[.\[](\d+)(?!\]\.function_d)", complaint
    ):
        return next(iter(names[int(place[1]) :]), None)
    is_named = (name for name in names if re.search(rf"['\"`]{re.escape(name)}['\"`]", complaint))
    return next(is_named, None) if "schema" in complaint.lower() else None


def _names(state: LoopState) -> list[str]:
    """What the lines worth keeping of a long result would name."""
    labels = state["subject"]["labels"]
    own = state["assignment"]["suspect"]["component"] if "assignment" in state else None
    alerted = map(labels.get, ("service", *WORKLOAD_LABELS, *PLACE_LABELS, "table", "app", "job"))
    accused = (one["claim"]["component"] for one in state.get("findings", []) if "claim" in one)
    return list(dict.fromkeys(filter(None, [own, *alerted, *accused])))


def _from_specialists(state: LoopState) -> LoopState:
    """What the lead takes over from them. Empty once it has."""
    if not (conclusions := state.get("conclusions")) or state["spent"] != nothing_spent():
        return {}
    return {
        "results": [finding for one in conclusions for finding in one["cited"]],
        "setbacks": noted(state, *(note for one in conclusions for note in one["setbacks"])),
        "spent": reduce(_sum, (one["spent"] for one in conclusions)),
    }


def _prompt(state: LoopState, settings: Settings, tools: dict[str, Tool], scale: float) -> Prompt:
    system, user = loop_opening(state, settings, scale)
    user["content"] += team.told_to_a_specialist(state.get("assignment"), settings.mask)
    if conclusions := state.get("conclusions"):
        cited = [result_text(finding) for one in conclusions for finding in one["cited"]]
        user["content"] += "\n".join(["", *cited, team.told_to_the_lead(conclusions)])
    declared = [toolbox.declaration(tool) for tool in tools.values()]
    room = settings.investigator.max_prompt_tokens * CHARS_PER_TOKEN
    room -= size(json.dumps([system, user, declared], ensure_ascii=False))
    calls, results, thoughts = state["calls"], state.get("results", []), state.get("thoughts", {})
    rounds = rounds_within(calls, results, thoughts, round(room * scale**2), settings.mask)
    user["content"] += dropped(calls, results, rounds)
    return Prompt([system, user, *rounds], tools=declared)


def _read(
    reply: Completion, state: LoopState, tools: dict[str, Tool], meter: Meter
) -> LoopState | None:
    model, mask = meter.model.model, meter.context.settings.mask
    unknown = [call["arguments"] for call in reply.tool_calls if call["name"] not in tools]
    draft: ModelAnswer | None = None
    if len(unknown) == len(reply.tool_calls):
        draft = read_draft([reply.text, *unknown], model, mask)
    if draft:
        return {"draft": dict(draft)}
    if not reply.tool_calls:
        notes = line(without_thoughts(reply.text), 2000, mask)
        return {"closing": f"Your notes so far: {notes}\nNow give the answer." if notes else ""}
    calls = [
        Call(
            id=call["id"],
            name=line(call["name"], 100, mask),
            arguments=storable(call["arguments"][:_LONGEST_ARGUMENTS]),
            round=state["rounds"],
        )
        for call in reply.tool_calls[:MOST_CALLS_A_ROUND]
    ]
    update: LoopState = {"calls": [*state["calls"], *calls]}
    if reply.thoughts:
        update["thoughts"] = state.get("thoughts", {}) | {str(state["rounds"]): reply.thoughts}
    return update


def _finding(call: Call, result: str, state: LoopState, settings: Settings) -> Finding:
    earlier = [*state.get("findings", []), *state.get("results", [])]
    number = sum(finding["source"] == TOOL_SOURCE for finding in earlier) + 1
    mark = state["assignment"]["mark"] if "assignment" in state else ""
    arguments = line(call["arguments"], 1000, settings.mask)
    gist = clip(" ".join(result.split()), 300)
    return Finding(
        id=f"tool-{mark}{number}",
        source=TOOL_SOURCE,
        kind="context",
        conclusive=False,
        summary=f"{call['name']} {clip(arguments, 160)} returned: {gist}",
        data={"tool": call["name"], "arguments": arguments, "result": result},
    )


def _sum(first: Spent, second: Spent) -> Spent:
    more = cast("dict[str, int]", second)
    return cast(
        "Spent", {name: n + more[name] for name, n in cast("dict[str, int]", first).items()}
    )
