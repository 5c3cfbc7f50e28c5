"""Reads the parts that all API objects share: names, times, conditions, selectors, quantities."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

Object = dict[str, Any]
Labels = Mapping[str, str]


def dig(value: Any, *path: str) -> Any:
    """None where any step is absent."""
    for step in path:
        if not value:
            return None
        value = value.get(step)
    return value


def each(value: Any, *path: str) -> list[Any]:
    return dig(value, *path) or []


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def labels_of(item: Object) -> Labels:
    return dig(item, "metadata", "labels") or {}


def annotation(item: Object, name: str) -> str | None:
    return dig(item, "metadata", "annotations", name) or None


def owner_of(item: Object) -> tuple[str, str] | None:
    """The kind and the name of its controller."""
    owners = each(item, "metadata", "ownerReferences")
    owner = next((one for one in owners if one.get("controller")), owners[0] if owners else None)
    return (owner["kind"], owner["name"]) if owner else None


def moment(value: Any, *path: str) -> float | None:
    """Unix seconds. A runtime writes 1970 for a container that never started."""
    text = dig(value, *path)
    if not text:
        return None
    at = datetime.fromisoformat(text)
    return max((at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp(), 0) or None


def created_at(item: Object) -> float | None:
    return moment(item, "metadata", "creationTimestamp")


def edited_at(item: Object) -> float | None:
    """When its spec was last written, if the object still says so."""
    writes = each(item, "metadata", "managedFields")
    return max(filter(None, (moment(write, "time") for write in writes)), default=None)


def condition(item: Object, kind: str, status: str | None = None) -> Object | None:
    for one in each(item, "status", "conditions"):
        if one.get("type") == kind and status in (None, one.get("status")):
            return dict(one)
    return None


def quantity(text: object) -> float:
    from lightkube.utils.quantity import parse_quantity  # slow to import: it loads the client

    return float(parse_quantity(str(text or 0)) or 0)


def has_labels(wanted: Labels, labels: Labels) -> bool:
    return wanted.items() <= labels.items()


def meets(requirement: Object, labels: Labels) -> bool:
    value, values = labels.get(requirement["key"]), each(requirement, "values")
    match requirement["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator if value and value.isdecimal():
            return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
    return False


def selects(selector: Object | None, labels: Labels) -> bool:
    """An empty selector selects everything, and an absent one nothing."""
    return (
        selector is not None
        and has_labels(selector.get("matchLabels") or {}, labels)
        and all(meets(one, labels) for one in each(selector, "matchExpressions"))
    )


def spelt(labels: Labels) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def spelt_requirement(requirement: Object) -> str:
    key, operator, values = requirement["key"], requirement["operator"], each(requirement, "values")
    if operator == "In" and len(values) == 1:
        return f"{key}={values[0]}"
    return f"{key} {operator}" + (f" ({', '.join(values)})" if values else "")


def spelt_selector(selector: Object | None) -> str:
    parts = map(spelt_requirement, each(selector, "matchExpressions"))
    return ",".join(filter(None, [spelt(dig(selector, "matchLabels") or {}), *parts]))
