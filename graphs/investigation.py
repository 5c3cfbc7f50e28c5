"""The whole graph. Its node names are stored, so a change to one needs a migration."""

from typing import TYPE_CHECKING

from graphs.acting import act
from graphs.assessing import assess
from graphs.flow import END, START, Flow, add_step
from graphs.gathering import (
    GATHERERS,
    SUBGRAPHS,
    after_comparing,
    after_weighing,
    compare,
    to_gatherers,
)
from graphs.looking_into import after_looking_into, look_into
from graphs.reasoning import add_reasoning
from graphs.reasoning.investigate import LOOP_STEPS
from graphs.reporting import draft, report
from graphs.reviewing import after_review, next_step, review
from graphs.state import State
from graphs.weighing import weigh

if TYPE_CHECKING:
    from graphs.compiling import Graph


# They read only this machine's files and Tocsin's own Redis.
_LOCAL_SOURCES = ("runbooks", "changes", "history")


def build_flow() -> Flow:
    builder = Flow("investigation", State)

    add_step(builder, "assess", assess)
    builder.add_edge(START, "assess")
    add_step(builder, "look_into", look_into)
    builder.add_conditional_edges("look_into", after_looking_into)
    after_assessing = [
        *GATHERERS,
        "look_into",
        "weigh",
        "route_model",
        "compare",
        "draft",
    ]
    builder.add_conditional_edges("assess", to_gatherers, after_assessing)
    for name, gatherer in GATHERERS.items():
        add_step(builder, name, gatherer)
        builder.add_edge(name, "weigh")
    add_step(builder, "weigh", weigh)
    builder.add_conditional_edges("weigh", after_weighing)
    add_step(builder, "compare", compare)
    builder.add_conditional_edges("compare", after_comparing)

    add_reasoning(builder, then="draft")

    add_step(builder, "draft", draft)
    builder.add_conditional_edges("draft", next_step)
    add_step(builder, "review", review)
    builder.add_conditional_edges("review", after_review)
    add_step(builder, "act", act)
    builder.add_conditional_edges("act", next_step)
    add_step(builder, "report", report)
    builder.add_edge("report", END)
    return builder


def build_graph() -> "Graph":
    """With no checkpointer: each run brings one that is bound to its lease."""
    return build_flow().graph


def with_fewer_steps(flow: Flow) -> "Graph":
    """What workers run. A step always ends before the router, which is where forks begin."""
    from graphs.compiling import compiled

    quick = (*_LOCAL_SOURCES, "weigh", "compare", "conclude", "verify", "draft", "report")
    leading = ("assess", "weigh", "compare", "route_model", "conclude", "verify", "draft")
    return compiled(flow, leading, quick)


def node_names(flow: Flow) -> list[str]:
    """The graph's own, then those of its subgraphs."""
    inner = [name for subgraph in SUBGRAPHS.values() for name in subgraph.steps]
    return [*flow.steps, *inner, "specialist", *(step.__name__ for step in LOOP_STEPS)]
