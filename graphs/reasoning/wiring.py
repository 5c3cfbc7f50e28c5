"""The reasoning nodes and the edges between them."""

from typing import Any

from langgraph.graph import StateGraph

from graphs.context import RunContext
from graphs.reasoning.conclude import conclude
from graphs.state import ReasoningState
from graphs.steps import add_step


async def route_model(state: ReasoningState, context: RunContext) -> Any:
    decision = {
        "id": f"route-{len(state.get('decisions', [])) + 1}",
        "route": "none",
        "wanted": "none",
        "tools": False,
        "escalation": False,
        "reason": "no model is configured",
    }
    return {"decisions": [decision], "route": "none", "final_route": "none", "needs_human": None}


async def verify(state: ReasoningState, context: RunContext) -> Any:
    gaps = [f"{gap['source']}: {gap['reason']}" for gap in state.get("unchecked", [])]
    return {"answer": (state["draft"] or {}) | {"unchecked": gaps}, "suggestion": None}


def add_reasoning(builder: StateGraph[Any, Any, Any, Any], then: str) -> None:
    for step in (route_model, conclude, verify):
        add_step(builder, step.__name__, step)
    builder.add_edge("route_model", "conclude")
    builder.add_edge("conclude", "verify")
    builder.add_edge("verify", then)
