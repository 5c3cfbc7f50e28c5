"""PromQL as an immutable tree that prints as the query it was parsed from.

promql-parser's own nodes cannot be changed, and its printer drops the escapes of strings and the
colon of a subquery.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import accumulate
from typing import Any, NamedTuple

import promql_parser as parser

from domain.errors import BadInput
from domain.query_templates import STRING, quoted

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
LONGEST = 8000
# The parser recurses on the native stack, and our own functions on Python's.
_DEEPEST = 100
_MATCH_OPERATORS = {"Equal": "=", "NotEqual": "!=", "Re": "=~", "NotRe": "!~"}


class Matcher(NamedTuple):
    label: str
    operator: str
    value: str

    def __str__(self) -> str:
        return f"{_label(self.label)}{self.operator}{quoted(self.value)}"

    def admits(self, value: str) -> bool:
        try:
            is_match = (
                re.fullmatch(self.value, value) if "~" in self.operator else self.value == value
            )
        except re.error:  # RE2 has syntax that Python lacks.
            return True
        return bool(is_match) != self.operator.startswith("!")


@dataclass(frozen=True)
class Literal:
    value: float | str

    def __str__(self) -> str:
        return quoted(self.value) if isinstance(self.value, str) else f"({self.value!r})"


@dataclass(frozen=True)
class Selector:
    name: str
    matchers: tuple[Matcher, ...] = ()
    # In seconds, for a range selector.
    window: float | None = None
    # Its `offset` and `@`, as text.
    shift: str = ""

    def __str__(self) -> str:
        is_plain = re.fullmatch(r"[A-Za-z_:][\w:]*|", self.name, re.ASCII)
        named = [] if is_plain else [Matcher("__name__", "=", self.name)]
        matchers = ",".join(map(str, [*named, *self.matchers]))
        window = f"[{_duration(self.window)}]" if self.window else ""
        return f"{self.name if is_plain else ''}{{{matchers}}}{window}{self.shift}"


@dataclass(frozen=True)
class Subquery:
    inner: "Node"
    window: float
    step: float | None = None
    shift: str = ""

    def __str__(self) -> str:
        step = _duration(self.step) if self.step else ""
        return f"({self.inner})[{_duration(self.window)}:{step}]{self.shift}"


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Node", ...]

    def __str__(self) -> str:
        # Strings go bare: a function takes no brackets around them.
        return f"{self.function}({', '.join(map(str, self.arguments))})"


@dataclass(frozen=True)
class Grouping:
    """`by` or `on` if `only`, else `without` or `ignoring`."""

    labels: tuple[str, ...] = ()
    only: bool = True

    def keeps(self, label: str) -> bool:
        return (label in self.labels) == self.only


@dataclass(frozen=True)
class Aggregate:
    operator: str
    inner: "Node"
    grouping: Grouping = Grouping()
    parameter: "Node | None" = None

    def __str__(self) -> str:
        grouping = f"{'by' if self.grouping.only else 'without'} {_labels(self.grouping.labels)}"
        parameter = f"{self.parameter}, " if self.parameter else ""
        return f"{self.operator} {grouping} ({parameter}{self.inner})"


@dataclass(frozen=True)
class Binary:
    operator: str
    left: "Node"
    right: "Node"
    matching: Grouping | None = None
    # group_left or group_right, and the labels that it copies.
    group: str = ""
    copied: tuple[str, ...] = ()
    as_number: bool = False

    @property
    def filters(self) -> bool:
        return self.operator in COMPARISONS and not self.as_number

    def __str__(self) -> str:
        words = [self.operator, *(["bool"] if self.as_number else [])]
        if self.matching:
            words += ["on" if self.matching.only else "ignoring", _labels(self.matching.labels)]
        if self.group:
            words += [self.group, _labels(self.copied)]
        return f"({self.left} {' '.join(words)} {self.right})"


Node = Literal | Selector | Subquery | Call | Aggregate | Binary


def parse(text: str) -> Node:
    """Raises BadInput."""
    brackets = re.findall(r"[()]", re.sub(STRING, "", text[:LONGEST]))
    depth = max(accumulate(1 if sign == "(" else -1 for sign in brackets), default=0)
    if len(text) > LONGEST or depth > _DEEPEST:
        raise BadInput("it is too long or too deeply nested")
    try:
        return _converted(parser.parse(re.sub(STRING, _as_quoted, text)), 0)
    except RecursionError:
        raise BadInput("it is too long or too deeply nested") from None
    except (ValueError, OverflowError) as error:
        raise BadInput(f"it is not standard PromQL ({error})") from None
    except BaseException as error:
        # A panic in the parser's Rust is no `Exception`, and its class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise BadInput(f"it is not standard PromQL ({error})") from None


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Binary():
            return node.left, node.right
        case Call():
            return node.arguments
        case Aggregate() | Subquery():
            return (node.inner,)
    return ()


def mapped(node: Node, change: Callable[[Node], Node]) -> Node:
    """The node with each of its children changed."""
    match node:
        case Binary():
            return replace(node, left=change(node.left), right=change(node.right))
        case Call():
            return replace(node, arguments=tuple(map(change, node.arguments)))
        case Aggregate() | Subquery():
            return replace(node, inner=change(node.inner))
    return node


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in children(node):
        yield from walk(child)


def selectors(node: Node) -> list[Selector]:
    return [part for part in walk(node) if isinstance(part, Selector)]


def calls(node: Node, *functions: str) -> list[Call]:
    return [part for part in walk(node) if isinstance(part, Call) and part.function in functions]


def constant(node: Node) -> float | None:
    """The value of plain arithmetic on numbers."""
    if isinstance(node, Literal):
        return None if isinstance(node.value, str) else node.value
    if not isinstance(node, Binary):
        return None
    left, right = constant(node.left), constant(node.right)
    if left is None or right is None:
        return None
    quotient = left / right if right else None
    return {"+": left + right, "-": left - right, "*": left * right, "/": quotient}.get(
        node.operator
    )


def _as_quoted(string: re.Match[str]) -> str:
    # The parser looks for escapes in a raw string too.
    return quoted(string[0][1:-1]) if string[0].startswith("`") else string[0]


def _converted(node: Any, depth: int) -> Node:
    if depth > _DEEPEST:
        raise RecursionError

    def inner(child: Any) -> Node:
        return _converted(child, depth + 1)

    match node:
        case parser.NumberLiteral() | parser.StringLiteral():
            return Literal(node.val)
        case parser.ParenExpr():
            return inner(node.expr)
        case parser.UnaryExpr():
            return Binary("*", Literal(-1.0), inner(node.expr))
        case parser.VectorSelector():
            return _selector(node, None)
        case parser.MatrixSelector():
            return _selector(node.vector_selector, node.range.total_seconds())
        case parser.SubqueryExpr():
            window, step = (part and part.total_seconds() for part in (node.range, node.step))
            return Subquery(inner(node.expr), window or 0, step or None, _shift(node))
        case parser.Call():
            return Call(node.func.name, tuple(map(inner, node.args)))
        case parser.AggregateExpr():
            grouping = Grouping()
            if node.modifier:
                only = node.modifier.type == parser.AggModifierType.By
                grouping = Grouping(tuple(node.modifier.labels), only)
            parameter = inner(node.param) if node.param else None
            return Aggregate(str(node.op), inner(node.expr), grouping, parameter)
    return _joined(Binary(str(node.op), inner(node.lhs), inner(node.rhs)), node.modifier)


def _joined(binary: Binary, modifier: parser.BinModifier | None) -> Binary:
    if modifier is None:
        return binary
    matching = modifier.matching and Grouping(
        tuple(modifier.matching.labels), modifier.matching.type == parser.LabelModifierType.Include
    )
    group = {"ManyToOne": "group_left", "OneToMany": "group_right"}.get(_name(modifier.card), "")
    copied = tuple(modifier.group_labels or ())
    return replace(
        binary, matching=matching, group=group, copied=copied, as_number=modifier.return_bool
    )


def _selector(node: parser.VectorSelector, window: float | None) -> Selector:
    if node.matchers.or_matchers:
        raise ValueError("`or` between label matchers")
    name, matchers = node.name or "", []
    for given in node.matchers.matchers:
        matcher = Matcher(given.name, _MATCH_OPERATORS[_name(given.op)], given.value)
        if matcher[:2] == ("__name__", "="):
            name = matcher.value
        else:
            matchers.append(matcher)
    return Selector(name, tuple(matchers), window, _shift(node))


def _shift(node: parser.VectorSelector | parser.SubqueryExpr) -> str:
    text = f" offset {_duration(node.offset / timedelta(seconds=1))}" if node.offset else ""
    if node.at:
        text += f" @ {node.at.at.timestamp() if node.at.at else _name(node.at.type).lower() + '()'}"
    return text


def _name(member: object) -> str:
    return str(member).rpartition(".")[2]


def _duration(seconds: float) -> str:
    return f"{seconds:.0f}s" if seconds == int(seconds) else f"{seconds * 1000:.0f}ms"


def _label(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else quoted(name)


def _labels(names: tuple[str, ...]) -> str:
    return f"({', '.join(map(_label, names))})"
