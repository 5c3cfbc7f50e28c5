"""Quick nodes share a step, and come to the same state as with one step each."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from graphs.compiling import compiled
from graphs.context import GatherContext
from graphs.flow import END, START, Flow, add_step
from graphs.state import State
from infra.settings import settings_from

THREAD = {"configurable": {"thread_id": "t"}}


def flow_of(failing=()):
    def step_for(name):
        async def step(state: State, context):
            if name in failing:
                raise ValueError(name)
            return {"unchecked": [{"id": name}], "requests": state.get("requests", 0) + 1}

        return step

    flow = Flow("test", State)
    for name in "abc":
        add_step(flow, name, step_for(name))
    for edge in ((START, "a"), ("a", "b"), ("b", "c"), ("c", END)):
        flow.add_edge(*edge)
    return flow


def context_with(events):
    return GatherContext(
        settings_from({}), None, lambda kind, f: events.append(f"{kind} {f['node']}")
    )


async def test_every_way_to_run_a_flow_gives_one_state_and_one_timeline():
    flow, given, events = flow_of(), {"unchecked": [{"id": "z"}]}, ([], [], [])
    shared = compiled(flow, "ab", "bc").copy({"checkpointer": InMemorySaver()})

    states = [
        await flow.run(given, context_with(events[0])),
        await flow.graph.ainvoke(given, context=context_with(events[1])),
        await shared.ainvoke(given, THREAD, context=context_with(events[2])),
    ]

    assert states[2].pop("ran") == ["a", "b", "c"]
    assert states[0] == states[1] == states[2]
    assert ([one["id"] for one in states[0]["unchecked"]], states[0]["requests"]) == ([*"zabc"], 3)
    assert events[0] == events[1] == events[2]


async def test_the_nodes_before_one_that_fails_are_stored():
    graph = compiled(flow_of(failing="c"), "ab", "bc").copy({"checkpointer": InMemorySaver()})

    with pytest.raises(ValueError, match="c"):
        await graph.ainvoke({}, THREAD, context=context_with(events := []))

    stored = await graph.aget_state(THREAD)
    assert (stored.values["requests"], stored.next) == (2, ("c",))
    assert events[-3:] == ["node_finished b", "node_started c", "node_failed c"]
