"""Runs quick nodes one after another within one of LangGraph's steps.

A step costs more to schedule and store than these nodes cost to run. Each keeps its span and its
events, and any of them can still begin a step, as after a breakpoint or in a fork.
"""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from langgraph.channels import BinaryOperatorAggregate, EphemeralValue
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from domain.clock import millis
from domain.errors import LeaseLost
from graphs.context import GatherContext
from graphs.state import State
from graphs.steps import Builder, beside_result, keep_routes_on_the_loop, run_step

Values = dict[str, Any]


class SharedState(State, total=False):
    # The nodes of the step just taken, where it had several in turn.
    ran: Annotated[list[str], EphemeralValue]


class _NotStored(Exception):
    """A node failed. It is left for a step of its own, so that those before it are stored."""


def with_shared_steps(graph: Builder, leading: Collection[str], quick: Collection[str]) -> Builder:
    """The same graph, in which each of `leading` goes on into whatever `quick` nodes come next."""
    shared: Builder = StateGraph(SharedState, graph.context_schema)
    for name, spec in graph.nodes.items():
        if name in leading:
            shared.add_node(name, _leader(graph, name, quick))
            continue
        shared.nodes[name] = spec
        shared._add_schema(spec.input_schema)
    shared.edges |= {edge for edge in graph.edges if edge[0] not in leading}
    shared.branches |= {name: own for name, own in graph.branches.items() if name not in leading}
    keep_routes_on_the_loop(shared)
    return shared


async def run_unstored(graph: Builder, given: Mapping[str, Any], context: GatherContext) -> Values:
    """The state in which a graph ends, with no checkpoint on the way."""
    state = dict(given)
    names = _after(graph, [START], state)
    while names:
        await run_in_turn(graph, names, state, context)
        names = _after(graph, names, state)
    return state


async def run_in_turn(
    graph: Builder, names: list[str], state: Values, context: GatherContext
) -> None:
    """Run these nodes, and change `state` by their results."""
    for name in names:
        _apply(graph, state, await run_step(graph, name, state, context))


def _leader(graph: Builder, first: str, quick: Collection[str]) -> Callable[..., Any]:
    async def node(state: SharedState, runtime: Runtime[GatherContext]) -> Command[Any]:
        context, values = runtime.context, dict(state)
        # Stored any earlier than the step, they could call a node finished that has to run again.
        events: list[tuple[str, Values]] = []

        def hold(kind: str, fields: Values) -> None:
            events.append((kind, {"at": millis(time.time()), **fields}))

        changed = _apply(graph, values, await run_step(graph, first, state, context, hold))
        ran, names = [first], _after(graph, [first], values)
        held, stored = replace(context, record=hold), len(events)
        with suppress(_NotStored):
            while names and not context.settings.review.pause_before:
                if not all(name in quick and name not in ran for name in names):
                    break
                for update in await _all_of(graph, names, values, held):
                    changed |= _apply(graph, values, update)
                ran, stored = [*ran, *names], len(events)
                names = _after(graph, names, values)
        with beside_result(runtime):
            for event in events[:stored]:
                context.record(*event)
        update = {name: _whole(graph, name, values[name]) for name in sorted(changed)}
        return Command(update=update | ({"ran": ran} if ran[1:] else {}), goto=names)

    return node


async def _all_of(
    graph: Builder, names: list[str], state: Values, context: GatherContext
) -> list[Mapping[str, Any]]:
    steps = [run_step(graph, name, state, context) for name in names]
    try:
        return await asyncio.gather(*steps) if steps[1:] else [await steps[0]]
    except LeaseLost:
        raise
    except Exception as error:
        raise _NotStored from error


def _after(graph: Builder, names: list[str], state: Values) -> list[str]:
    """In the order in which LangGraph would apply their results."""
    found = {end for start, end in graph.edges if start in names}
    for branch in (one for name in names for one in graph.branches.get(name, {}).values()):
        chosen = branch.path.func(state)  # type: ignore[attr-defined]
        found |= {*chosen} if isinstance(chosen, list) else {chosen}
    return sorted(found - {END})


def _apply(graph: Builder, state: Values, update: Mapping[str, Any]) -> set[str]:
    """As the state's reducers would. Returns the fields that were written."""
    written = update.keys() & graph.channels.keys()
    for name in written:
        channel, value = graph.channels[name], update[name]
        if not isinstance(channel, BinaryOperatorAggregate):
            state[name] = value
        elif isinstance(value, dict):
            state[name] = value["__overwrite__"]
        else:
            state[name] = channel.operator(state.get(name, []), value)
    return written


def _whole(graph: Builder, name: str, value: Any) -> Any:
    is_merged = isinstance(graph.channels[name], BinaryOperatorAggregate)
    return {"__overwrite__": value} if is_merged else value
