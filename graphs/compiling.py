"""Builds a flow as a LangGraph graph, in which quick nodes may share a step.

A step costs more to schedule and store than those nodes cost to run. Each keeps its span and its
events, and any of them can still begin a step, as after a breakpoint or in a fork.
"""

import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from inspect import iscoroutinefunction
from typing import Annotated, Any, get_type_hints

import langsmith
from langgraph.channels import EphemeralValue
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from domain.clock import millis
from domain.errors import LeaseLost
from graphs.context import GatherContext, RunContext
from graphs.flow import Flow, Route, Values
from graphs.state import GatherInput, GatherOutput, State
from graphs.steps import Step, run_step

Graph = CompiledStateGraph[Any, Any, Any, Any]
Node = Callable[..., Awaitable[Any]]

# A LANGSMITH_TRACING left in the environment would send every state to a third party.
langsmith.configure(enabled=False)


class SharedState(State, total=False):
    # The nodes of the step just taken, where it had several in turn.
    ran: Annotated[list[str], EphemeralValue]


def compiled(flow: Flow, leading: Collection[str] = (), quick: Collection[str] = ()) -> Graph:
    """Each of `leading` goes on, within its step, into whatever `quick` nodes come next."""
    given, taken = (GatherInput, GatherOutput) if flow.is_subgraph else (None, None)
    state: Any = SharedState if leading else flow.state
    builder: Any = StateGraph(state, GatherContext, input_schema=given, output_schema=taken)
    for name, step in flow.steps.items():
        if name in leading:
            builder.add_node(name, _leader(flow, name, quick))
        else:
            builder.add_node(name, _node(name, step), input_schema=get_type_hints(step)["state"])
    for start, end in sorted(flow.edges):
        if start not in leading:
            builder.add_edge(start, end)
    for start, (route, ends) in flow.routes.items():
        if start not in leading:
            builder.add_conditional_edges(start, route, ends)
            for branch in () if iscoroutinefunction(route) else builder.branches[start].values():
                branch.path.afunc, branch.path.trace = _on_the_loop(route), False
    graph: Graph = builder.compile(name=flow.name)
    return graph


def _node(name: str, step: Step) -> Node:
    async def node(state: Any, runtime: Runtime[GatherContext]) -> Any:
        def finish(event: str, fields: Values) -> None:
            with _beside_result(runtime):
                runtime.context.record(event, fields)

        return await run_step(name, step, state, runtime.context, finish)

    return node


def _leader(flow: Flow, first: str, quick: Collection[str]) -> Node:
    async def node(state: SharedState, runtime: Runtime[GatherContext]) -> Command[Any]:
        context, values = runtime.context, dict(state)
        events: list[tuple[str, Values]] = []

        def hold(event: str, fields: Values) -> None:
            events.append((event, {"at": millis(time.time()), **fields}))

        update = await run_step(first, flow.steps[first], state, context, hold)
        written, ran = flow.apply([update], values), [first]
        names, held = flow.after(ran, values), replace(context, record=hold)
        while names and not context.settings.review.pause_before:
            if not all(name in quick and name not in ran for name in names):
                break
            earlier = len(events)
            try:
                written |= await flow.take_step(names, values, held)
            except LeaseLost:
                raise
            except Exception:  # noqa: BLE001
                # It fails again in a step of its own, once the nodes before it are stored.
                events = events[:earlier]
                break
            ran, names = [*ran, *names], flow.after(names, values)
        with _beside_result(runtime):
            for event in events:
                context.record(*event)
        changes = {
            name: {"__overwrite__": values[name]} if flow.reducers[name] else values[name]
            for name in sorted(written)
        }
        return Command(update=changes | ({"ran": ran} if ran[1:] else {}), goto=names)

    return node


def _on_the_loop(route: Route) -> Node:
    """LangGraph hands a plain function to a thread, which costs far more than any route does.

    Those threads are also the ones that blocking work fills, and a route would queue behind it.
    """

    async def call(state: Any) -> Any:
        return route(state)

    return call


def _beside_result(runtime: Runtime[GatherContext]) -> AbstractContextManager[None]:
    """Stored any earlier, the timeline could call a node finished that has to run again (G4)."""
    context, task = runtime.context, runtime.execution_info
    if task is None or not isinstance(context, RunContext):
        return nullcontext()
    # A task's own namespace is its graph's, with one more part.
    return context.run.beside_result(task.checkpoint_ns.rpartition("|")[0], task.task_id)
