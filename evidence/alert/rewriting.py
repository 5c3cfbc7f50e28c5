"""Turns a rule's expression into the questions that explain it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from domain.errors import BadInput
from domain.query_templates import literal
from evidence.alert.promql import (
    Aggregate,
    Binary,
    Call,
    Grouping,
    Literal,
    Matcher,
    Node,
    Selector,
    Subquery,
    mapped,
    parse,
    selectors,
)
from evidence.prometheus.client import RuleDefinition

# Their result does not grow with the window, so a shorter one gives the same figure, but fresher.
_AVERAGING = ("rate", "avg_over_time")
_DEEPEST_RULES = 4
_MOST_ALTERNATIVES = 4


def scoped(node: Node, labels: Mapping[str, str]) -> Node:
    """Only the series behind the alert that has these labels.

    A series may lack a label of its alert: the rule or the server can have added it.
    """
    return filtered(node, [Matcher(k, "=~", f"{literal(v)}|") for k, v in sorted(labels.items())])


def filtered(node: Node, matchers: Sequence[Matcher]) -> Node:
    """Push matchers on the result down to the selectors, as far as their labels reach."""

    def kept(child: Node, grouping: Grouping | None, but: Sequence[str] = ()) -> Node:
        reaching = [m for m in matchers if not grouping or grouping.keeps(m.label)]
        return filtered(child, [matcher for matcher in reaching if matcher.label not in but])

    match node:
        case Selector():
            fixed = {matcher.label for matcher in node.matchers if matcher.operator == "="}
            added = [matcher for matcher in matchers if matcher.label not in fixed]
            return replace(node, matchers=(*node.matchers, *added))
        case Aggregate():
            return replace(node, inner=kept(node.inner, node.grouping))
        case Call("label_replace" | "label_join", (inner, Literal(str(written)), *rest)):
            return replace(node, arguments=(kept(inner, None, [written]), Literal(written), *rest))
        case Call("scalar" | "absent" | "absent_over_time"):
            return node
        case Binary():
            keeps_all = node.operator in ("and", "or", "unless") or node.group == "group_left"
            left = kept(node.left, None, node.copied) if keeps_all else None
            right = kept(node.right, None, node.copied) if node.group == "group_right" else None
            return replace(
                node,
                left=left or kept(node.left, node.matching),
                right=right or kept(node.right, node.matching),
            )
    return mapped(node, lambda child: filtered(child, matchers))


def expanded(
    node: Node, rules: Sequence[RuleDefinition], labels: Mapping[str, str], depth: int = 0
) -> Node:
    """With each recorded metric replaced by the expression that records it."""
    if not isinstance(node, Selector):
        return mapped(node, lambda child: expanded(child, rules, labels, depth))
    fitting = [rule for rule in rules if rule["records"] and _writes(rule, node, labels)]
    if node.shift or depth == _DEEPEST_RULES or not 0 < len(fitting) <= _MOST_ALTERNATIVES:
        return node
    try:
        bodies = [_body(rule, node) for rule in fitting]
    except BadInput:
        return node
    others = [rule for rule in rules if rule not in fitting]
    body = reduce(lambda one, other: Binary("or", one, other), bodies)
    body = expanded(body, others, labels, depth + 1)
    if not node.window:
        return body
    # Worked out afresh over days, it would cost what the rule is there to save.
    return Subquery(body, node.window) if node.window <= 3600 else node


def _writes(rule: RuleDefinition, selector: Selector, labels: Mapping[str, str]) -> bool:
    own = rule["labels"]
    return (
        rule["name"] == selector.name
        and all(m.admits(own[m.label]) for m in selector.matchers if m.label in own)
        and all(labels.get(name, value) == value for name, value in own.items())
    )


def _body(rule: RuleDefinition, selector: Selector) -> Node:
    open_matchers = [m for m in selector.matchers if m.label not in rule["labels"]]
    body = filtered(parse(rule["query"]), open_matchers)
    for name, value in rule["labels"].items():
        body = labelled(body, name, value)
    return body


def labelled(node: Node, name: str, value: str) -> Node:
    arguments = (name, value.replace("$", "$$"), "__name__", ".*")
    return Call("label_replace", (node, *map(Literal, arguments)))


def unlabelled(node: Node) -> Node:
    while isinstance(node, Call) and node.function in ("label_replace", "label_join"):
        node = node.arguments[0]
    return node


def narrowed(node: Node, window: float, in_quotient: bool = False) -> Node:
    """The same measure over a short window. A five-minute rate understates a young outage."""
    match node:
        case Call(function, (Selector(window=float(own)) as inner,)) if own > window and (
            function in _AVERAGING or (in_quotient and function == "increase")
        ):
            short = replace(inner, window=float(window))
            if function != "increase":
                return Call(function, (short,))
            return Binary("*", Call("rate", (short,)), Literal(own))
        case Call("avg_over_time", (Subquery(shift="") as subquery,)):
            return narrowed(subquery.inner, window, in_quotient)
        case Call("histogram_quantile") | Binary("/") if _is_scale_free(node):
            in_quotient = True
    return mapped(node, lambda child: narrowed(child, window, in_quotient))


def _is_scale_free(node: Node) -> bool:
    return not isinstance(node, Binary) or bool(selectors(node.left) and selectors(node.right))


def zero_filled(node: Node) -> Node:
    """A counter of failures does not exist before the first one, which must read as none."""
    node = mapped(node, zero_filled)
    match node:
        case Binary("/", Aggregate("sum" | "count") as part, Aggregate() as whole, None) if (
            part.grouping == whole.grouping
        ):
            return replace(node, left=Binary("or", part, Binary("*", whole, Literal(0.0))))
    return node


def regrouped(node: Node, label: str) -> Node:
    """The same measure for each value of one more label."""

    def keeping(grouping: Grouping) -> Grouping:
        others = tuple(name for name in grouping.labels if name != label)
        return replace(grouping, labels=(*others, label) if grouping.only else others)

    if isinstance(node, Call) and node.function == "scalar":
        return node
    node = mapped(node, lambda child: regrouped(child, label))
    if isinstance(node, Aggregate):
        return replace(node, grouping=keeping(node.grouping))
    if isinstance(node, Binary) and node.matching and not node.group:
        return replace(node, matching=keeping(node.matching))
    return node


def excluding(node: Node, label: str, values: Sequence[str]) -> Node:
    """The measure as it would be without the series that have these values."""
    if isinstance(node, Selector):
        matcher = Matcher(label, "!~", "|".join(map(literal, values)))
        return replace(node, matchers=(*node.matchers, matcher))
    return mapped(node, lambda child: excluding(child, label, values))
