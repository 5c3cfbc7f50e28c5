"""A graph's nodes and edges, which LangGraph runs where there are checkpoints to keep.

LangGraph takes longer to import than a diagnosis takes, so a run that stores nothing walks the
edges here.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_type_hints

from graphs.context import GatherContext
from graphs.steps import Step, run_step

if TYPE_CHECKING:
    from graphs.compiling import Graph

START, END = "__start__", "__end__"

Values = dict[str, Any]
Route = Callable[[Any], Any]


class Flow:
    def __init__(self, name: str, state: type, *, is_subgraph: bool = False) -> None:
        """A subgraph is given a subject, and gives back evidence."""
        self.name, self.state, self.is_subgraph = name, state, is_subgraph
        self.steps: dict[str, Step] = {}
        self.edges: set[tuple[str, str]] = set()
        # With the nodes that each may choose, unless its return type names them.
        self.routes: dict[str, tuple[Route, list[str] | None]] = {}

    def add_edge(self, start: str, end: str) -> None:
        self.edges.add((start, end))

    def add_conditional_edges(
        self, start: str, route: Route, ends: list[str] | None = None
    ) -> None:
        self.routes[start] = route, ends

    @cached_property
    def graph(self) -> "Graph":
        """With no checkpointer of its own."""
        from graphs.compiling import compiled

        return compiled(self)

    @cached_property
    def reducers(self) -> dict[str, Callable[[Any, Any], Any] | None]:
        """By field of the state. None where a new value replaces the old."""
        fields = get_type_hints(self.state, include_extras=True)
        return {name: getattr(hint, "__metadata__", [None])[-1] for name, hint in fields.items()}

    async def run(self, given: Mapping[str, Any], context: GatherContext) -> Values:
        """The state in which it ends, with no checkpoint on the way."""
        state: Values = {name: [] for name, reducer in self.reducers.items() if reducer}
        state |= given
        names = self.after([START], state)
        for _ in range(context.settings.workers.max_steps):
            if not names:
                return state
            await self.take_step(names, state, context)
            names = self.after(names, state)
        raise RecursionError(f"{self.name} reached workers.max_steps")

    async def take_step(
        self, names: Sequence[str], state: Values, context: GatherContext
    ) -> set[str]:
        """Run these nodes side by side, and change `state`. Returns the fields that they wrote."""
        steps = [run_step(name, self.steps[name], state.copy(), context) for name in names]
        updates = await asyncio.gather(*steps) if steps[1:] else [await steps[0]]
        return self.apply(updates, state)

    def after(self, names: Sequence[str], state: Values) -> list[str]:
        """The next nodes, in the order in which LangGraph would apply their results."""
        found = {end for start, end in self.edges if start in names}
        for route, _ in (self.routes[name] for name in names if name in self.routes):
            found |= {*chosen} if isinstance(chosen := route(state), list) else {chosen}
        return sorted(found - {END})

    def apply(self, updates: Iterable[Mapping[str, Any]], state: Values) -> set[str]:
        written = set()
        for name, value in (item for update in updates for item in update.items()):
            if name not in self.reducers:
                continue
            if reducer := self.reducers[name]:
                is_whole = isinstance(value, dict)
                value = value["__overwrite__"] if is_whole else reducer(state.get(name, []), value)
            state[name] = value
            written.add(name)
        return written


def add_step(builder: Flow, name: str, step: Step) -> None:
    """Add `async def step(state, context) -> update` as a node.

    The name is stored, and is unique across the graph and its subgraphs.
    The node reads the fields of the type that annotates `state`.
    """
    builder.steps[name] = step
