"""Runs a node so that it is traced, timed and shown on the timeline."""

import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from domain.reviews import Question
from graphs.context import GatherContext, RunContext
from observability.tracing import mark_failed, span

Step = Callable[[Any, Any], Awaitable[Mapping[str, Any]]]


async def run_step(
    name: str,
    step: Step,
    state: Any,
    context: GatherContext,
    finish: Callable[[str, dict[str, Any]], None] | None = None,
) -> Mapping[str, Any]:
    """A node's update. `finish` takes the event of its success, in place of the timeline."""
    attributes = {"tocsin.node": name}
    if isinstance(context, RunContext):
        attributes["tocsin.incident.id"] = context.run.incident_id
        attributes["tocsin.worker"] = context.run.worker
        if name in context.settings.review.pause_before:
            ask(Question(kind="breakpoint", question=f"Go on to {name}?", action=None))

    context.record("node_started", {"node": name})
    began = time.perf_counter()

    def ended(**fields: str) -> dict[str, Any]:
        return {"node": name, "ms": round((time.perf_counter() - began) * 1000, 1), **fields}

    with span(name, attributes) as current:
        try:
            update = await step(state, context)
        except Exception as error:
            if is_pause(error):
                context.record("node_paused", ended())
                raise
            text = context.settings.mask.error(error)
            mark_failed(current, error, text)
            context.record("node_failed", ended(error=text))
            raise
    (finish or context.record)("node_finished", ended())
    return update


def ask(question: Question) -> Any:
    """Pause the run until a person answers, and then return the answer."""
    from langgraph.types import interrupt

    return interrupt(question)


def is_pause(error: Exception) -> bool:
    """Whether it is how LangGraph leaves a node for a question or a drain, which is no failure."""
    from langgraph.errors import GraphBubbleUp

    return isinstance(error, GraphBubbleUp)
