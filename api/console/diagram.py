"""The investigation's graph, with the path that one incident took through it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from api.console.timeline import Line
from graphs.gathering import GATHERERS

WIDTH, NODE_HEIGHT = 372, 22
_ROW_PITCH = 46
_SOURCE_PITCH = 28
_SOURCES_A_ROW = 4

_ROUTES = ("conclude", "diagnose", "investigate")
_ENDING = ("draft", "review", "act", "report")
_ROWS = (("weigh",), ("route_model",), _ROUTES, ("verify",), _ENDING)
# These are drawn only if they ran.
_SECOND_LOOK, _RARE_SOURCES = "compare", ("look_into",)
_LINKS = (
    ("weigh", "route_model"),
    *(("route_model", name) for name in _ROUTES),
    *((name, "verify") for name in _ROUTES),
    *pairwise(("verify", *_ENDING)),
)
_SOURCES = (*GATHERERS, *_RARE_SOURCES)
NODES = ("assess", *_SOURCES, *(name for row in _ROWS for name in row), _SECOND_LOOK)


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
    height: float
    width: int = WIDTH
    node_height: int = NODE_HEIGHT

    @property
    def visited(self) -> list[str]:
        return [node.name for node in self.nodes if node.state != "skipped"]


def diagram_of(steps: Sequence[Line]) -> Diagram:
    visits = [step for step in steps if step.text in NODES]
    states = {step.text: step.state for step in visits}
    sources = [name for name in _SOURCES if name not in _RARE_SOURCES or name in states]
    block = [sources[at : at + _SOURCES_A_ROW] for at in range(0, len(sources), _SOURCES_A_ROW)]
    nodes, y = {}, NODE_HEIGHT / 2 + 1
    for row in (("assess",), *block, *_ROWS):
        pitch = WIDTH / max(len(row), 4)
        for place, name in enumerate(row):
            x = WIDTH / 2 + (place - (len(row) - 1) / 2) * pitch
            width = pitch - (18 if row is _ENDING else 7)
            nodes[name] = Node(name, round(x, 1), y, round(width, 1), states.get(name) or "skipped")
        y += _SOURCE_PITCH if row in block[:-1] else _ROW_PITCH
    if state := states.get(_SECOND_LOOK):
        nodes[_SECOND_LOOK] = replace(
            nodes["draft"], name=_SECOND_LOOK, y=nodes["route_model"].y, state=state
        )

    taken = _moves([step.text for step in visits])
    fixed = [*(("assess", name) for name in block[0]), *((name, "weigh") for name in block[-1])]
    # The shortcuts and the ways back would tangle the picture, so only those taken are drawn.
    links = [
        Link(start, end, _outline(nodes[start], nodes[end]), (start, end) in taken)
        for start, end in dict.fromkeys([*fixed, *_LINKS, *sorted(taken)])
    ]
    height = nodes["report"].y + NODE_HEIGHT
    return Diagram(list(nodes.values()), sorted(links, key=lambda link: link.taken), height)


def _moves(visits: list[str]) -> set[tuple[str, str]]:
    moves: set[tuple[str, str]] = set()
    before: set[str] = set()
    gathering: set[str] = set()
    for name in visits:
        if name in _SOURCES:
            gathering.add(name)
            moves |= {(start, name) for start in before if start == "assess"}
            continue
        # Each turn begins anew at `assess`.
        if name != "assess":
            moves |= {(start, name) for start in gathering or before if start != name}
        before, gathering = {name}, set()
    return moves


def _outline(start: Node, end: Node) -> str:
    """A link that passes other nodes runs behind them."""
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
    gap = _ROW_PITCH - NODE_HEIGHT
    if start.name == "assess":
        return f"M{start.x} {leaves}{_bend(start.x, leaves, end.x, leaves + gap)}V{enters}"
    return f"M{start.x} {leaves}V{enters - gap}{_bend(start.x, enters - gap, end.x, enters)}"


def _bend(from_x: float, from_y: float, x: float, y: float) -> str:
    middle = (from_y + y) / 2
    return f"C{from_x} {middle} {x} {middle} {x} {y}"
