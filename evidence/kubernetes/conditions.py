"""What an object of any kind says is wrong with it, and which other objects it names."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from domain.wording import clipped
from evidence.kubernetes.faults import CURRENT
from evidence.kubernetes.namespace import Event
from evidence.kubernetes.objects import Object, dig, each, moment, name_of

_WHEN_WELL = re.compile(
    r"\w*Ready|Available|Healthy|Synced|Accepted|Programmed|ResolvedRefs|Reconciled|Released"
)
_WHEN_ILL = re.compile(r"Degraded|Stalled|NotReady|Denied|Invalid\w*|\w*(?:Failed|Failure|Error)")
_ON_PURPOSE = re.compile(r"(?i)paus|suspend|hibernat|disabled|notraffic|scaled|completed|succeeded")
_FAILED_PHASE = re.compile(r"(?i)fail|error|degraded|invalid|unrecoverable")
# What a reference points to where it does not say, unless its field is named after the kind.
_DEFAULT_KINDS = {"parent": "Gateway", "backend": "Service"}


class Trouble(NamedTuple):
    item: Object
    # As in "is not Ready".
    state: str
    said: str
    since: float | None
    # False where only a warning or a phase shows it, either of which may be of the past.
    is_certain: bool

    def __str__(self) -> str:
        return f"{title_of(self.item)} {self.told}"

    @property
    def told(self) -> str:
        return self.state + (f': "{clipped(self.said.rstrip("."), 260)}"' if self.said else "")


class Reference(NamedTuple):
    kind: str
    name: str
    # None where it is not given.
    group: str | None = None
    namespace: str | None = None


def title_of(item: Object) -> str:
    return f"{item['kind']} {name_of(item)}"


def trouble_of(item: Object, warnings: list[Event], now: float) -> Trouble | None:
    """`warnings` come newest first. They count for nothing once a condition says all is well."""
    status = item["status"] if isinstance(item.get("status"), dict) else {}
    conditions = list(_conditions(status))
    warning = next((one for one in warnings if one.last_at > now - 2 * CURRENT), None)
    if failing := [one for one in conditions if _is_failing(one)]:
        sign = max(failing, key=lambda one: len(str(one.get("message") or "")))
        said = str(sign.get("message") or sign.get("reason") or "")
        # A condition is often kept vague, and the event has the error itself.
        said = max(said, warning.message if warning else "", key=len)
        state = f"has {sign['type']}={sign['status']}"
        return Trouble(item, state, said, _changed_at(sign), is_certain=True)
    health = status["health"] if isinstance(status.get("health"), dict) else {}
    for phase in (status.get("phase"), status.get("state"), health.get("status")):
        if isinstance(phase, str) and _FAILED_PHASE.search(phase):
            told = (one.get(at) for one in (status, health) for at in ("message", "reason"))
            said = str(next(filter(None, told), warning.message if warning else ""))
            return Trouble(item, f"is {phase}", said, None, is_certain=False)
    if warning and not any(_WHEN_WELL.fullmatch(one["type"]) for one in conditions):
        state = f"warns of {warning.reason}"
        return Trouble(item, state, warning.message, warning.first_at, is_certain=False)
    return None


def owners_of(item: Object) -> list[Reference]:
    return [
        Reference(one["kind"], one["name"], one.get("apiVersion", "").rpartition("/")[0] or None)
        for one in each(item, "metadata", "ownerReferences")
    ]


def references_in(item: Object) -> Iterator[Reference]:
    """By the convention that a field which points to an object ends in Ref."""
    for field, value in _fields(item.get("spec")):
        stem = re.fullmatch(r"(\w+)Refs?", field)
        if stem and isinstance(value, dict) and isinstance(value.get("name"), str):
            kind = value.get("kind") or _DEFAULT_KINDS.get(
                stem[1], stem[1][0].upper() + stem[1][1:]
            )
            group, at = (str(value[k]) if value.get(k) else None for k in ("group", "namespace"))
            yield Reference(str(kind), value["name"], group, at)


def names_in(item: Object) -> set[str]:
    """Its own name, and all that its spec holds."""
    fields = _fields(item.get("spec"))
    named = {v for field, v in fields if field.endswith(("name", "Name")) and isinstance(v, str)}
    return named | {name_of(item)}


def _is_failing(condition: Object) -> bool:
    if condition.get("severity") == "Info" or _ON_PURPOSE.search(str(condition.get("reason"))):
        return False
    pattern = {"False": _WHEN_WELL, "True": _WHEN_ILL}.get(str(condition.get("status")))
    return bool(pattern and pattern.fullmatch(condition["type"]))


def _conditions(status: Object) -> Iterator[Object]:
    """A route keeps them for each of its parents, and a gateway for each listener."""
    for field, value in _fields(status):
        is_typed = isinstance(value, dict) and isinstance(value.get("type"), str)
        if field == "conditions" and is_typed:
            yield value


def _changed_at(condition: Object) -> float | None:
    try:
        return moment({"at": dig(condition, "lastTransitionTime")}, "at")
    except (ValueError, TypeError):  # no schema need hold a custom resource to a format
        return None


def _fields(value: Any, field: str = "") -> Iterator[tuple[str, Any]]:
    """Every value at any depth, with the name of the field that holds it or its list."""
    if isinstance(value, list):
        for one in value:
            yield from _fields(one, field)
        return
    yield field, value
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(inner, name)
