"""The comparisons that a rule is made of, and what each of them measures."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from domain.diagnosis import FaultKind
from evidence.alert.promql import (
    Aggregate,
    Binary,
    Call,
    Literal,
    Node,
    Selector,
    calls,
    children,
    constant,
    selectors,
    walk,
)
from evidence.alert.rewriting import unlabelled
from evidence.prometheus.signals import signal_of, unit_of

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
OUTCOME_LABEL = re.compile(r"(?i)(.*[_.])?(code|status|status_?code|outcome|result|error|success)")
# By the name of a metric. The first match wins.
_KINDS: tuple[tuple[FaultKind, str], ...] = (
    ("down", r"^(up|probe_success)$|(?<!network)(?<!link)_up$"),
    ("certificate", r"(cert|ssl|tls|x509).*(expir|not_?after|valid_?until|end_?date)"),
    ("read_only", r"filesystem_readonly"),
    (
        "disk_full",
        r"(filesystem|disk|volume|storage|(^|_)fs)_(.*_)?(avail|available|free|used|usage)(_|$)",
    ),
    ("lock", r"^(pg|mysql)_.*(?<!b)lock"),
    ("connections", r"pg_stat_activity_count|numbackends|threads_connected|connected_clients"),
    ("connections", r"rejected_connections|connection_errors"),
    ("memory", r"(^|_)(memory|mem|heap)(_|$)"),
    ("cpu", r"(^|_)cpu(_|$)"),
)


@dataclass(frozen=True)
class Condition:
    # Has a value while the condition holds.
    test: Node
    # Has a value at other times too.
    measure: Node
    # A comparison; "absent"; or "" where the rule fires on any value.
    operator: str = ""
    limit: Node | None = None


def conditions(node: Node) -> Iterator[Condition]:
    """In the order written. What only silences the rule, after `unless`, is left out."""
    match node:
        case Binary("and" | "or"):
            yield from conditions(node.left)
            yield from conditions(node.right)
        case Binary("unless"):
            yield from conditions(node.left)
        case Binary() if node.filters:
            yield _compared(node)
        case Call("absent" | "absent_over_time", (inner,)):
            watched = selectors(inner)
            yield Condition(node, replace(watched[0], window=None) if watched else inner, "absent")
        case _:
            # Aggregations, and joins that add labels, pass on the comparison within them.
            inner_test = next(filter(_has_test, children(node)), None)
            if inner_test and not calls(node, "vector") and not _has_subquery_above(node):
                yield from conditions(inner_test)
            else:
                yield Condition(node, node)


def _has_test(node: Node) -> bool:
    return any(isinstance(part, Binary) and part.filters for part in walk(node))


def _has_subquery_above(node: Node) -> bool:
    return isinstance(node, Call) and node.function.endswith("_over_time")


def _compared(test: Binary) -> Condition:
    measure, operator, limit = test.left, test.operator, test.right
    if not selectors(measure):
        measure, operator, limit = limit, _MIRRORED.get(operator, operator), measure
    while isinstance(measure, Binary) and measure.filters:  # 0 <= days < 3
        measure = measure.left if selectors(measure.left) else measure.right
    return plain(Condition(test, measure, operator, limit))


def plain(condition: Condition) -> Condition:
    """With constant factors moved to the limit, so that the measure is in its metric's unit."""
    factor, measure = _factored(condition.measure)
    limit = constant(condition.limit) if condition.limit else None
    if limit is None or factor <= 0:
        return condition
    return replace(condition, measure=measure, limit=Literal(limit / factor))


def _factored(node: Node) -> tuple[float, Node]:
    if not (isinstance(node, Binary) and node.operator in ("*", "/")):
        return 1, node
    left, right = constant(node.left), constant(node.right)
    if right:
        factor, rest = _factored(node.left)
        return factor * right if node.operator == "*" else factor / right, rest
    if left and node.operator == "*":
        factor, rest = _factored(node.right)
        return factor * left, rest
    factor, rest = _factored(node.left)
    return factor, replace(node, left=rest)


def quotient(measure: Node) -> Binary | None:
    """The division of one metric by another that the measure comes down to."""
    node = unlabelled(measure)
    if isinstance(node, Aggregate):
        return quotient(node.inner)
    if not isinstance(node, Binary):
        return None
    sides = [side for side in (node.left, node.right) if selectors(side)]
    if len(sides) == 1 or node.operator == "or":
        return quotient(sides[0]) if sides else None
    return node if node.operator == "/" else None


def kind_of(measure: Node) -> FaultKind | None:
    """The fault that this measure stands for, if it is one that can be told by its metrics."""
    found = selectors(measure)
    if not found or found[0].name.startswith("kube_"):
        return None
    for kind, pattern in _KINDS:
        if any(re.search(pattern, selector.name) for selector in found[:2]):
            return kind
    signal = signal_of(found[0].name)
    labels = {m.label for s in found for m in s.matchers if not m.value.endswith("|")}
    if "le" in labels or calls(measure, "histogram_quantile"):
        return "slow" if unit_of(found[0].name.removesuffix("_bucket")) != "B" else None
    if signal == "errors" or any(map(OUTCOME_LABEL.fullmatch, labels)):
        return "errors"
    if signal == "availability" and quotient(measure):
        return "errors"
    return "slow" if signal == "latency" else None


def unit(node: Node) -> str:
    """As `amount` takes it. Empty where it cannot be told."""
    match node:
        case Selector():
            return "ratio" if re.search(r"(^|[_:])ratio", node.name) else unit_of(node.name)
        case Call("histogram_quantile", (_, inner)) if selectors(inner):
            return unit_of(re.sub(r"_bucket\b.*", "", selectors(inner)[0].name))
        case Call("rate" | "irate" | "deriv", (inner,)):
            return {"B": "B/s", "s": "", "ms": ""}.get(unit(inner), "/s")
        case Call("changes" | "resets" | "count_over_time") | Aggregate("count" | "group"):
            return ""
        case Aggregate("avg", Call("rate" | "irate", (Selector("node_cpu_seconds_total"),))):
            return "ratio"
        case Binary():
            return _unit_of_result(node)
    return next((unit(child) for child in children(node) if selectors(child)), "")


def _unit_of_result(node: Binary) -> str:
    left, right = (selectors(side) for side in (node.left, node.right))
    if left and right and node.operator == "/":
        if left[0].name.endswith("_sum"):
            return unit_of(left[0].name)
        is_same = unit(node.left) == unit(node.right) or "%" in (unit(node.left), unit(node.right))
        return "ratio" if is_same and unit(node.left) != "%" else ""
    factor, rest = _factored(node)
    if factor == 1:
        return unit(node.left if left else node.right)
    return "%" if factor == 100 and unit(rest) == "ratio" else ""


def counts_client_errors(measure: Node) -> bool:
    """Whether it picks out HTTP's 4xx, which are answers to bad requests."""
    matchers = (m for one in selectors(measure)[:1] for m in one.matchers if m.operator[0] == "=")
    return any(
        any(map(m.admits, ("400", "401", "403", "404", "4xx")))
        and not any(map(m.admits, ("500", "5xx")))
        for m in matchers
        if OUTCOME_LABEL.fullmatch(m.label)
    )


def _cpu_time(measure: Node) -> str:
    modes = (m.value for m in selectors(measure)[0].matchers if m[:2] == ("mode", "="))
    return "CPU use" if (mode := next(modes, "idle")) == "idle" else f"CPU {mode}"


def name_of(condition: Condition) -> str:
    """What to call the measure in a sentence."""
    measure, kind = condition.measure, kind_of(condition.measure)
    is_share, is_floor = unit(measure) in ("ratio", "%"), condition.operator.startswith("<")
    if kind == "errors" and is_share:
        if counts_client_errors(measure):
            return "4xx ratio"
        return "success ratio" if is_floor else "error ratio"
    if kind == "slow" and is_share:
        return f"share of {'fast' if is_floor else 'slow'} requests"
    for call in calls(measure, "histogram_quantile") if kind == "slow" else ():
        return f"p{100 * (constant(call.arguments[0]) or 0):g} latency"
    names = list(dict.fromkeys(selector.name for selector in selectors(measure) if selector.name))
    if kind == "cpu" and not is_floor:
        return "CPU throttling" if "throttled" in names[0] else _cpu_time(measure)
    if kind == "memory" and not is_floor and unit(measure) in ("B", "ratio", "%"):
        return "memory use"
    if kind == "memory" and is_floor and re.search(r"(?i)avail|free", names[0]):
        return "available memory"
    if kind == "connections" and is_share:
        return "connection use"
    if len(names) == 2 and names[0].endswith("_sum") and quotient(measure):
        return f"mean {names[0].removesuffix('_sum')}"
    if len(names) == 2 and quotient(measure) is unlabelled(measure):
        return " / ".join(names)
    if len(names) != 1:
        return f"the value from {names[0]}" if names else "the value"
    derived = calls(measure, "rate", "irate", "increase", "delta", "deriv", "changes", "resets")
    return f"{derived[0].function}({names[0]})" if derived else names[0]
