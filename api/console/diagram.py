"""The investigation's graph, with the path that one incident took through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from api.console.timeline import Line

WIDTH, HEIGHT, NODE_HEIGHT = 372, 262, 22
_ROW_PITCH = 46

_GATHERERS = ("runbooks", "data", "services", "changes", "history")
_ROUTES = ("conclude", "diagnose", "investigate")
_ENDING = ("draft", "review", "act", "report")
_ROWS = (("assess",), _GATHERERS, ("route_model",), _ROUTES, ("verify",), _ENDING)

# Drawn only if it ran.
_SECOND_LOOK = "compare"

NODES = (*(name for row in _ROWS for name in row), _SECOND_LOOK)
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
    visits = [step for step in steps if step.text in NODES]
    states = {step.text: step.state for step in visits}
    nodes = {}
    for depth, row in enumerate(_ROWS):
        pitch = WIDTH / max(len(row), 4)
        for place, name in enumerate(row):
            x = WIDTH / 2 + (place - (len(row) - 1) / 2) * pitch
            width = pitch - (18 if row is _ENDING else 7)
            y = NODE_HEIGHT / 2 + 1 + depth * _ROW_PITCH
            nodes[name] = Node(name, round(x, 1), y, round(width, 1), states.get(name) or "skipped")
    if state := states.get(_SECOND_LOOK):
        nodes[_SECOND_LOOK] = replace(
            nodes["draft"], name=_SECOND_LOOK, y=nodes["route_model"].y, state=state
        )

    taken = _moves([step.text for step in visits])
    # The shortcuts and the ways back would tangle the picture, so only those taken are drawn.
    links = [
        Link(start, end, _outline(nodes[start], nodes[end]), (start, end) in taken)
        for start, end in dict.fromkeys([*_LINKS, *sorted(taken)])
    ]
    return Diagram(list(nodes.values()), sorted(links, key=lambda link: link.taken))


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
    leaves, enters = start.y + half, end.y - half
    if start.y == end.y:
        if 0 < end.x - start.x < start.width * 2:
            return f"M{start.x + start.width / 2} {start.y}H{end.x - end.width / 2}"
        return f"M{start.x} {leaves}C{start.x} {leaves + 12} {end.x} {leaves + 12} {end.x} {leaves}"
    if end.y < start.y - _ROW_PITCH:
        return f"M{start.x} {start.y - half}V{end.y}H{end.x}"
    if end.y < start.y:
        return f"M{start.x} {start.y}H{end.x}V{end.y + half}"
    if start.name == "assess" and end.name not in _GATHERERS:
        gap, row = start.x - WIDTH / len(_GATHERERS) / 2, start.y + _ROW_PITCH
        down = f"{_bend(start.x, leaves, gap, row - half)}V{row + half}"
        return f"M{start.x} {leaves}{down}{_bend(gap, row + half, end.x, enters)}"
    return f"M{start.x} {leaves}{_bend(start.x, leaves, end.x, enters)}"


def _bend(from_x: float, from_y: float, x: float, y: float) -> str:
    middle = (from_y + y) / 2
    return f"C{from_x} {middle} {x} {middle} {x} {y}"
