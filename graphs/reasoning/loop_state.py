"""What the tool loop keeps between steps, and when it must stop."""

from typing import Annotated

from domain.diagnosis import Claim
from domain.findings import Finding
from graphs.reasoning import team
from graphs.reasoning.metering import Spent
from graphs.reasoning.transcript import Call
from graphs.state import ReasoningState, merge_by_id
from infra.settings.models import InvestigatorSettings

# Rounds in which the model asks for nothing new.
_MOST_IDLE_ROUNDS = 2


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
    is_share_used: bool


_NO_MORE_TOOLS = "No more tools can be called. Conclude from what you have."
SHARE_USED: LoopState = {"closing": _NO_MORE_TOOLS, "is_share_used": True}


def _calls_made(state: LoopState) -> int:
    by_specialists = sum(one.get("tool_calls", 0) for one in state.get("conclusions", []))
    return by_specialists + len(state["calls"]) - len(waiting(state))


def is_share_used(state: LoopState, caps: InvestigatorSettings) -> bool:
    if "assignment" not in state:
        return False
    used = _calls_made(state) / caps.max_tool_calls, state["spent"]["held_tokens"] / caps.max_tokens
    return max(used) >= 1 / state["assignment"]["sharers"]


def cap_reached(state: LoopState, caps: InvestigatorSettings) -> str | None:
    fruitful = {call["round"] for call in state["calls"] if not call.get("repeated")}
    if state["rounds"] - len(fruitful) >= _MOST_IDLE_ROUNDS:
        return "the model kept repeating its calls"
    if state["rounds"] >= caps.max_rounds:
        return f"it reached investigator.max_rounds = {caps.max_rounds}"
    if state["spent"]["held_tokens"] >= caps.max_tokens:
        return f"it reached investigator.max_tokens = {caps.max_tokens:,}"
    return tool_cap_reached(state, caps)


def tool_cap_reached(state: LoopState, caps: InvestigatorSettings) -> str | None:
    if _calls_made(state) >= caps.max_tool_calls:
        return f"it reached investigator.max_tool_calls = {caps.max_tool_calls}"
    if state["seconds"] >= caps.max_time:
        return f"it reached investigator.max_time = {caps.max_time:g} s"
    return None


def stop(state: LoopState, why: str) -> LoopState:
    return {
        "closing": _NO_MORE_TOOLS,
        "setbacks": noted(state, f"investigation: stopped early, since {why}"),
    }


def waiting(state: LoopState) -> list[Call]:
    return [call for call in state["calls"] if "identity" not in call]


def noted(state: LoopState, *notes: str) -> list[str]:
    return list(dict.fromkeys([*state.get("setbacks", []), *notes]))
