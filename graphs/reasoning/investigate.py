"""The strong model's tool loop: a subgraph that is checkpointed after every tool call.

consult ─▶ use_tool (once for each call) ─▶ consult ... ─▶ an answer
   └──────────── at a cap, or after prose ─▶ last_word ─▶ an answer

When several suspects stay open, each has that loop to itself, and the lead has the last word:

specialist (one for each suspect, in parallel) ─▶ last_word ─▶ an answer
"""

import json
import re
import time
from functools import reduce
from hashlib import sha256
from typing import Annotated, Any, Literal, cast

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Send

from domain.diagnosis import Claim
from domain.findings import Finding
from domain.labels import PLACE_LABELS, WORKLOAD_LABELS
from evidence.tools import Tool
from graphs.context import GatherContext, ReasoningContext
from graphs.reasoning import team, toolbox
from graphs.reasoning.asking import NoAnswer, ask
from graphs.reasoning.diagnose import NO_LONGER_CONFIGURED, ask_for_draft, gave_nothing
from graphs.reasoning.drafts import ModelAnswer, read_draft, without_thoughts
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
    # The tools whose schemas the provider has refused.
    refused_tools: list[str]
    # Of the lead: who gets a specialist, and what each has brought back.
    suspects: list[Claim]
    conclusions: Annotated[list[team.Conclusion], merge_by_id]
    # Of a specialist: its suspect, and how many share the caps.
    assignment: team.Assignment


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


async def _run(
    loop: CompiledStateGraph[Any, Any, Any, Any], state: LoopState, context: ReasoningContext
) -> LoopState:
    start = {**state, "calls": [], "rounds": 0, "spent": nothing_spent(), "seconds": 0.0}
    caps = context.settings.investigator
    steps = caps.max_rounds + caps.max_tool_calls + _MOST_CALLS_A_ROUND + 5
    return cast("LoopState", await loop.ainvoke(start, {"recursion_limit": steps}, context=context))


def _build_loop(specialist: Step | None = None) -> CompiledStateGraph[Any, Any, Any, Any]:
    builder = StateGraph(LoopState, context_schema=GatherContext)
    for step in LOOP_STEPS:
        add_step(builder, step.__name__, step)
    if specialist:
        add_step(builder, "specialist", specialist)
        builder.add_conditional_edges(START, _first, ["consult", "specialist"])
        builder.add_edge("specialist", "last_word")
    else:
        builder.add_edge(START, "consult")
    builder.add_conditional_edges("consult", _next)
    builder.add_conditional_edges("use_tool", _next)
    builder.add_edge("last_word", END)
    return builder.compile(name="investigate")


def _first(state: LoopState) -> str | list[Send]:
    briefs = team.briefs(state, state.get("suspects", []))
    return [Send("specialist", brief) for brief in briefs] or "consult"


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
    tools, gaps = await _tools(state, context)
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
        elif refused := _refused(str(failure), list(tools)):
            note = f"tools: {refused} was left out, since the strong model {failure}"
            return update | {
                "refused_tools": [*state.get("refused_tools", []), refused],
                "setbacks": _noted(state | update, note),
                "spent": _sum(state["spent"], meter.spent),
            }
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
    update: LoopState = {}
    if conclusions := state.get("conclusions"):
        update = {
            "results": [finding for one in conclusions for finding in one["cited"]],
            "closing": team.told_to_the_lead(conclusions),
            "setbacks": _noted(state, *(note for one in conclusions for note in one["setbacks"])),
            "spent": reduce(_sum, (one["spent"] for one in conclusions)),
        }
        state = state | update
    settings, results = context.settings, state.get("results", [])
    if "strong" not in settings.models.configured:
        return update | {"failure": NO_LONGER_CONFIGURED}
    errors = {f"{call['name']}: {call['error']}" for call in state["calls"] if "error" in call}
    failed = f"Tool calls that failed: {clip('; '.join(sorted(errors)), 600)}\n" if errors else ""
    closing = failed + state["closing"]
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


def _sharers(state: LoopState) -> int:
    return state["assignment"]["sharers"] if "assignment" in state else 1


def _cap_reached(state: LoopState, caps: InvestigatorSettings) -> str | None:
    fruitful = {call["round"] for call in state["calls"] if not call.get("repeated")}
    if state["rounds"] - len(fruitful) >= _MOST_IDLE_ROUNDS:
        return "the model kept repeating its calls"
    if state["rounds"] >= caps.max_rounds:
        return f"it reached investigator.max_rounds = {caps.max_rounds}"
    if state["spent"]["held_tokens"] >= caps.max_tokens / _sharers(state):
        return f"it reached investigator.max_tokens = {caps.max_tokens:,}"
    return _tool_cap_reached(state, caps)


def _tool_cap_reached(state: LoopState, caps: InvestigatorSettings) -> str | None:
    if len(state["calls"]) - len(_waiting(state)) >= caps.max_tool_calls / _sharers(state):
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
    user["content"] += team.told_to_a_specialist(state.get("assignment"), settings.mask)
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
        for call in reply.tool_calls[:_MOST_CALLS_A_ROUND]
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


def _waiting(state: LoopState) -> list[Call]:
    return [call for call in state["calls"] if "identity" not in call]


def _noted(state: LoopState, *notes: str) -> list[str]:
    return list(dict.fromkeys([*state.get("setbacks", []), *notes]))


def _sum(first: Spent, second: Spent) -> Spent:
    more = cast("dict[str, int]", second)
    return cast(
        "Spent", {name: n + more[name] for name, n in cast("dict[str, int]", first).items()}
    )
