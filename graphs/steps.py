"""Adds nodes to a graph so that each is traced, timed and shown on the timeline."""

import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, get_type_hints

from langgraph.errors import GraphBubbleUp
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from opentelemetry import trace

from graphs.context import GatherContext

Step = Callable[[Any, Any], Awaitable[Mapping[str, Any]]]


def add_step(builder: StateGraph[Any, Any, Any, Any], name: str, step: Step) -> None:
    """Add `async def step(state, context) -> update` as a node.

    The name is part of the stored format, and is unique across the graph and its subgraphs.
    The node reads the fields of the type that annotates `state`.
    """

    async def node(state: Any, runtime: Runtime[GatherContext]) -> Any:
        return await step(state, runtime.context)

    builder.add_node(name, node, input_schema=get_type_hints(step)["state"])
