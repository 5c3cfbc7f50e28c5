"""Adds nodes to a graph so that each is traced, timed and shown on the timeline."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, get_type_hints
from weakref import WeakKeyDictionary

from langgraph.errors import GraphBubbleUp
from langgraph.graph import StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from domain.reviews import Question
from graphs.context import GatherContext, RunContext
from observability.tracing import mark_failed, span

Step = Callable[[Any, Any], Awaitable[Mapping[str, Any]]]
Builder = StateGraph[Any, Any, Any, Any]

_STEPS = WeakKeyDictionary[Builder, dict[str, Step]]()


def add_step(builder: Builder, name: str, step: Step) -> None:
    """Add `async def step(state, context) -> update` as a node.

    The name is stored, and is unique across the graph and its subgraphs.
    The node reads the fields of the type that annotates `state`.
    """

    async def node(state: Any, runtime: Runtime[GatherContext]) -> Any:
        def finish(event: str, fields: dict[str, Any]) -> None:
            with beside_result(runtime):
                runtime.context.record(event, fields)

        return await run_step(builder, name, state, runtime.context, finish)

    _STEPS.setdefault(builder, {})[name] = step
    builder.add_node(name, node, input_schema=get_type_hints(step)["state"])


async def run_step(
    builder: Builder,
    name: str,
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
            interrupt(Question(kind="breakpoint", question=f"Go on to {name}?", action=None))

    context.record("node_started", {"node": name})
    began = time.perf_counter()

    def ended(**fields: str) -> dict[str, Any]:
        return {"node": name, "ms": round((time.perf_counter() - began) * 1000, 1), **fields}

    with span(name, attributes) as current:
        try:
            update = await _STEPS[builder][name](state, context)
        except GraphBubbleUp:  # a pause or a drain, which is no failure
            context.record("node_paused", ended())
            raise
        except Exception as error:
            text = context.settings.mask.error(error)
            mark_failed(current, error, text)
            context.record("node_failed", ended(error=text))
            raise
    (finish or context.record)("node_finished", ended())
    return update


def keep_routes_on_the_loop(builder: Builder) -> None:
    """LangGraph hands a plain function to a thread, which costs far more than any route does.

    Those threads are also the ones that blocking work fills, and a route would queue behind it.
    """
    for branches in builder.branches.values():
        for branch in branches.values():
            path: Any = branch.path
            if route := getattr(path, "func", None):
                path.afunc, path.trace = _awaitable(route), False


def _awaitable(route: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    async def call(*given: Any, **named: Any) -> Any:
        return route(*given, **named)

    return call


def beside_result(runtime: Runtime[GatherContext]) -> AbstractContextManager[None]:
    """Stored any earlier, the timeline could call a step finished that has to run again (G4)."""
    context, task = runtime.context, runtime.execution_info
    if task is None or not isinstance(context, RunContext):
        return nullcontext()
    # A task's own namespace is its graph's, with one more part.
    return context.run.beside_result(task.checkpoint_ns.rpartition("|")[0], task.task_id)
