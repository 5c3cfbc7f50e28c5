"""The investigation's graph, with the path that one incident took through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from api.console.timeline import Line

WIDTH, HEIGHT, NODE_HEIGHT = 372, 262, 22
_ROW_PITCH = 46

_GATHERERS = ("runbooks", "data", "services", "changes", "history")
_ROUTES = ("conclude", "diagnose", "investigate")
_ENDING = ("draft", "review", "act", "report")
_ROWS = (("assess",), _GATHERERS, ("route_model",), _ROUTES, ("verify",), _ENDING)

NODES = tuple(name for row in _ROWS for name in row)
_LINKS = (
    *(("assess", name) for name in _GATHERERS),
    *((name, "route_model") for name in _GATHERERS),
    *(("route_model", name) for name in _ROUTES),
    *((name, "verify") for name in _ROUTES),
    *pairwise(("verify", *_ENDING)),
)


@dataclass(frozen=True)
class Node:
    name: str
    # Of its middle.
    x: float
    y: float
    width: float
    state: str


@dataclass(frozen=True)
class Link:
    start: str
    end: str
    outline: str
    taken: bool


@dataclass(frozen=True)
class Diagram:
    nodes: list[Node]
    links: list[Link]
    width: int = WIDTH
    height: int = HEIGHT
    node_height: int = NODE_HEIGHT

    @property
    def visited(self) -> list[str]:
        return [node.name for node in self.nodes if node.state != "skipped"]


def diagram_of(steps: Sequence[Line]) -> Diagram:
    visits = [(name, step) for step in steps if (name := _node_of(step.text))]
    states = {name: step.state for name, step in visits}
    states |= {name: "running" for name, step in visits if step.state == "running"}
    nodes = {}
    for depth, row in enumerate(_ROWS):
        pitch = WIDTH / max(len(row), 4)
        for place, name in enumerate(row):
            x = WIDTH / 2 + (place - (len(row) - 1) / 2) * pitch
            width = pitch - (18 if row is _ENDING else 7)
            y = NODE_HEIGHT / 2 + 1 + depth * _ROW_PITCH
            nodes[name] = Node(name, round(x, 1), y, round(width, 1), states.get(name) or "skipped")

    taken = _moves([name for name, _ in visits])
    # The shortcuts and the ways back would tangle the picture, so only those taken are drawn.
    links = [
        Link(start, end, _outline(nodes[start], nodes[end]), (start, end) in taken)
        for start, end in dict.fromkeys([*_LINKS, *sorted(taken)])
    ]
    return Diagram(list(nodes.values()), sorted(links, key=lambda link: link.taken))


def _node_of(step: str) -> str | None:
    """A gatherer's steps bear its name, as in `data_compare`."""
    owner = step.partition("_")[0]
    return step if step in NODES else owner if owner in _GATHERERS else None


def _moves(visits: list[str]) -> set[tuple[str, str]]:
    moves: set[tuple[str, str]] = set()
    before: set[str] = set()
    gathering: set[str] = set()
    for name in visits:
        if name in _GATHERERS:
            gathering.add(name)
            moves |= {(start, name) for start in before if start == "assess"}
            continue
        # Each turn begins anew at `assess`.
        if name != "assess":
            moves |= {(start, name) for start in gathering or before if start != name}
        before, gathering = {name}, set()
    return moves


def _outline(start: Node, end: Node) -> str:
    half = NODE_HEIGHT / 2
    if start.y == end.y:
        if 0 < end.x - start.x < start.width * 1.5:
            return f"M{start.x + start.width / 2} {start.y}H{end.x - end.width / 2}"
        under = start.y + half
        return f"M{start.x} {under}C{start.x} {under + 11} {end.x} {under + 11} {end.x} {under}"
    if end.y < start.y:
        side = 1 if end.x >= start.x else -1
        edge, target = start.x + side * start.width / 2, end.x + side * end.width / 3
        return f"M{edge} {start.y}Q{target} {start.y} {target} {end.y + half}"
    top, bottom = start.y + half, end.y - half
    middle = (top + bottom) / 2
    return f"M{start.x} {top}C{start.x} {middle} {end.x} {middle} {end.x} {bottom}"
