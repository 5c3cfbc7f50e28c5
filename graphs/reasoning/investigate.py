"""The strong model's tool loop: a subgraph that is checkpointed after every tool call.

consult ─▶ use_tool (once for each call) ─▶ consult ... ─▶ an answer
   └──────────── at a cap, or after prose ─▶ last_word ─▶ an answer
"""

import json
import time
from hashlib import sha256
from typing import Annotated, Any, Literal, cast

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from domain.findings import Finding
from evidence.tools import Tool
from graphs.context import GatherContext, ReasoningContext
from graphs.reasoning import toolbox
from graphs.reasoning.asking import NoAnswer, ask
from graphs.reasoning.diagnose import NO_LONGER_CONFIGURED, ask_for_draft, gave_nothing
from graphs.reasoning.drafts import Draft, read_draft, without_thoughts
from graphs.reasoning.metering import Meter, Spent, nothing_spent, show_on_node
from graphs.reasoning.prompts import TOOL_SOURCE, loop_opening, single_prompt
from graphs.reasoning.text import CHARS_PER_TOKEN, clip, line, size, storable
from graphs.reasoning.transcript import Call, dropped, rounds_within
from graphs.state import ReasoningState, merge_by_id
from graphs.steps import Step, add_step
from infra.models.exchange import Completion, Prompt
from infra.settings import Settings
from infra.settings.models import InvestigatorSettings

_MOST_CALLS_A_ROUND = 8
# Rounds in which the model asks for nothing new.
_MOST_IDLE_ROUNDS = 2
_LONGEST_ARGUMENTS = 8000


class LoopState(ReasoningState, total=False):
    calls: list[Call]
    # By the number of the round.
    thoughts: dict[str, str]
    results: Annotated[list[Finding], merge_by_id]
    rounds: int
    spent: Spent
    # Time spent working, so that a crash or a pause uses none of it up.
    seconds: float
    # What the last turn is told. Once this is set, there are no more tools.
    closing: str
    # Why the model gave nothing.
    failure: str


def build_investigate() -> Step:
    loop = _build_loop()

    async def investigate(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
        start = {**state, "calls": [], "rounds": 0, "spent": nothing_spent(), "seconds": 0.0}
        caps = context.settings.investigator
        steps = caps.max_rounds + caps.max_tool_calls + _MOST_CALLS_A_ROUND + 5
        end = cast(
            "LoopState", await loop.ainvoke(start, {"recursion_limit": steps}, context=context)
        )
        show_on_node(end["spent"])
        update: ReasoningState = {"findings": end.get("results", []), "setbacks": end["setbacks"]}
        if failure := end.get("failure"):
            update |= gave_nothing(end, "strong", failure, requests=end["spent"]["requests"])
        else:
            update |= {"draft": end["draft"], "final_route": "strong", "model_tried": True}
        return update

    return investigate


def _build_loop() -> CompiledStateGraph[Any, Any, Any, Any]:
    builder = StateGraph(LoopState, context_schema=GatherContext)
    for step in LOOP_STEPS:
        add_step(builder, step.__name__, step)
    builder.add_edge(START, "consult")
    builder.add_conditional_edges("consult", _next)
    builder.add_conditional_edges("use_tool", _next)
    builder.add_edge("last_word", END)
    return builder.compile(name="investigate")


def _next(state: LoopState) -> Literal["consult", "use_tool", "last_word", "__end__"]:
    if state.get("draft") or state.get("failure"):
        return "__end__"
    if "closing" in state:
        return "last_word"
    return "use_tool" if _waiting(state) else "consult"


async def consult(state: LoopState, context: ReasoningContext) -> LoopState:
    """One round: the model asks for tools, or answers."""
    settings, began = context.settings, time.monotonic()
    if "strong" not in settings.models.configured:
        return {"failure": NO_LONGER_CONFIGURED}
    if cap := _cap_reached(state, settings.investigator):
        return _stop(state, cap)
    tools, gaps = await toolbox.tools_for(state["subject"], context)
    update: LoopState = {"setbacks": _noted(state, *gaps)}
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
        else:
            update |= _stop(state | update, f"the strong model {failure}")
    return update | {
        "rounds": state["rounds"] + 1,
        "spent": _sum(state["spent"], meter.spent),
        "seconds": state["seconds"] + time.monotonic() - began,
    }


async def use_tool(state: LoopState, context: ReasoningContext) -> LoopState:
    """Run the first call that is waiting, unless it has been run before."""
    caps, began = context.settings.investigator, time.monotonic()
    if cap := _tool_cap_reached(state, caps):
        return _stop(state, cap)
    calls = list(state["calls"])
    at = calls.index(call := _waiting(state)[0])
    tools, _ = await toolbox.tools_for(state["subject"], context)
    identity = sha256(toolbox.identity(call, tools.get(call["name"])).encode()).hexdigest()[:16]
    calls[at] = call = call | {"identity": identity}
    update: LoopState = {"calls": calls}

    if same := next((done for done in calls[:at] if done["identity"] == identity), None):
        calls[at] = same | {"id": call["id"], "round": call["round"], "repeated": True}
        toolbox.record_call(call, context, ms=0, error=same.get("error"), repeated=True)
    elif (result := await toolbox.run_call(call, tools, context)).failed:
        call["error"] = result.text
        if result.unavailable:
            update["setbacks"] = _noted(state, f"tool {call['name']}: {result.text}")
    else:
        finding = _finding(call, result.text, state, context.settings)
        if tools[call["name"]].guidance:
            finding["kind"] = "guidance"
        update["results"] = [finding]
        call["finding"] = finding["id"]
    return update | {"seconds": state["seconds"] + time.monotonic() - began}


async def last_word(state: LoopState, context: ReasoningContext) -> LoopState:
    """A structured answer from all that was learnt, with no tools on offer."""
    settings, results = context.settings, state.get("results", [])
    if "strong" not in settings.models.configured:
        return {"failure": NO_LONGER_CONFIGURED}
    errors = {f"{call['name']}: {call['error']}" for call in state["calls"] if "error" in call}
    failed = f"Tool calls that failed: {clip('; '.join(sorted(errors)), 600)}\n" if errors else ""
    closing = failed + state["closing"]
    meter = Meter(state, context, "last_word", "strong")
    update: LoopState
    try:
        draft = await ask_for_draft(
            meter,
            lambda scale: single_prompt(state, settings, scale, results=results, closing=closing),
        )
        update = {"draft": dict(draft)}
    except NoAnswer as failure:
        update = {"failure": str(failure)}
    return update | {"spent": _sum(state["spent"], meter.spent)}


LOOP_STEPS = (consult, use_tool, last_word)


def _cap_reached(state: LoopState, caps: InvestigatorSettings) -> str | None:
    fruitful = {call["round"] for call in state["calls"] if not call.get("repeated")}
    if state["rounds"] - len(fruitful) >= _MOST_IDLE_ROUNDS:
        return "the model kept repeating its calls"
    if state["rounds"] >= caps.max_rounds:
        return f"it reached investigator.max_rounds = {caps.max_rounds}"
    if state["spent"]["held_tokens"] >= caps.max_tokens:
        return f"it reached investigator.max_tokens = {caps.max_tokens:,}"
    return _tool_cap_reached(state, caps)


def _tool_cap_reached(state: LoopState, caps: InvestigatorSettings) -> str | None:
    if len(state["calls"]) - len(_waiting(state)) >= caps.max_tool_calls:
        return f"it reached investigator.max_tool_calls = {caps.max_tool_calls}"
    if state["seconds"] >= caps.max_time:
        return f"it reached investigator.max_time = {caps.max_time:g} s"
    return None


def _stop(state: LoopState, why: str) -> LoopState:
    return {
        "closing": "No more tools can be called. Conclude from what you have.",
        "setbacks": _noted(state, f"investigation: stopped early, since {why}"),
    }


def _prompt(state: LoopState, settings: Settings, tools: dict[str, Tool], scale: float) -> Prompt:
    system, user = loop_opening(state, settings, scale)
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
    draft: Draft | None = None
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
        for call in reply.tool_calls[:_MOST_CALLS_A_ROUND]
    ]
    update: LoopState = {"calls": [*state["calls"], *calls]}
    if reply.thoughts:
        update["thoughts"] = state.get("thoughts", {}) | {str(state["rounds"]): reply.thoughts}
    return update


def _finding(call: Call, result: str, state: LoopState, settings: Settings) -> Finding:
    earlier = [*state.get("findings", []), *state.get("results", [])]
    number = sum(finding["source"] == TOOL_SOURCE for finding in earlier) + 1
    arguments = line(call["arguments"], 1000, settings.mask)
    gist = clip(" ".join(result.split()), 300)
    return Finding(
        id=f"tool-{number}",
        source=TOOL_SOURCE,
        kind="context",
        conclusive=False,
        summary=f"{call['name']} {clip(arguments, 160)} returned: {gist}",
        data={"tool": call["name"], "arguments": arguments, "result": result},
    )


def _waiting(state: LoopState) -> list[Call]:
    return [call for call in state["calls"] if "identity" not in call]


def _noted(state: LoopState, *notes: str) -> list[str]:
    return list(dict.fromkeys([*state.get("setbacks", []), *notes]))


def _sum(first: Spent, second: Spent) -> Spent:
    more = cast("dict[str, int]", second)
    return cast(
        "Spent", {name: n + more[name] for name, n in cast("dict[str, int]", first).items()}
    )
