"""PagerDuty's Events API v2, which many tools can send to."""

import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain
from typing import Any
from uuid import uuid4

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, inner, items, labels_of, link, moment, runbook_link, text, word
from domain.labels import WORKLOAD_LABELS
from domain.places import SPELLINGS

_LABEL_FIELDS = ("source", "component", "group", "class")
# Details that the investigation can use as labels. The rest are often readings, which change.
_LABEL_DETAILS = (
    *("alertname", "service", "app", "job", "team", *WORKLOAD_LABELS),
    *chain.from_iterable(SPELLINGS.values()),
    *("warehouse", "table", "field", "date"),
)
_LISTED_ALERT = re.compile(
    r"^Labels:\n((?: - .*\n)*)Annotations:\n((?:(?!Source:|Labels:).*\n)*)", re.M
)
_LISTED_PAIR = re.compile(r"^ - (\S+) = (.*)$", re.M)


def dedup_key(message: Json) -> str:
    """The event's key. One that has none is given one, to read by and to answer with."""
    key = message["dedup_key"] = text(message.get("dedup_key"), message.get("incident_key"))
    if not key:
        key = message["dedup_key"] = uuid4().hex
    return key


def routing_key(message: Json) -> str:
    return text(message.get("routing_key"), message.get("service_key"))


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    action = word(message.get("event_action"), message.get("event_type"))
    # Scripts write "resolved", which must not be taken for a trigger.
    action = action.removesuffix("d")
    if action == "acknowledge":
        return
    keyed = text(message.get("dedup_key"), message.get("incident_key"))
    # The first version of the API had no payload; its facts stood at the top.
    payload = inner(message.get("payload")) or message
    loose = message.get("payload") if payload is message else None
    title = text(payload.get("summary"), payload.get("description"), loose)
    if not keyed and action == "resolve":
        yield Unusable('a resolve needs the "dedup_key" of its trigger')
    elif not (keyed or title or payload is not message):
        yield Unusable('there is no "payload" with a "summary"')
    else:
        yield _draft(message, payload, title, resolved=action == "resolve")


def _draft(message: Json, payload: Json, title: str, *, resolved: bool) -> AlertDraft:
    details = payload.get("custom_details", payload.get("details"))
    named = {name: inner(details).get(name) for name in _LABEL_DETAILS}
    grouped, notes = _alertmanager_group(inner(details).get("resolved" if resolved else "firing"))
    links = [inner(entry) for entry in items(message.get("links"))]
    runbooks = [
        e.get("href") for e in links if "runbook" in word(e.get("text")) + word(e.get("href"))
    ]
    at = moment(payload.get("timestamp"))
    # Keys are scoped by the routing key, which is a secret and so is not kept.
    scope = sha256(routing_key(message).encode()).hexdigest()[:8]
    key = dedup_key(message)
    return AlertDraft(
        identity=f"{scope}/{key}",
        dedup_key=key,
        resolved=resolved,
        severity=severity_of(payload.get("severity")),
        title=title or key,
        description=text(notes.get("description"), notes.get("summary"), details),
        labels=labels_of({name: payload.get(name) for name in _LABEL_FIELDS}, named, grouped),
        starts_at=None if resolved else at,
        ends_at=at,
        runbook_url=runbook_link(
            *runbooks, notes.get("runbook_url"), inner(details).get("runbook_url")
        ),
        url=link(message.get("client_url"), *(entry.get("href") for entry in links)),
    )


def _alertmanager_group(listed: Any) -> tuple[dict[str, str], dict[str, str]]:
    """The labels common to the alerts that Alertmanager lists, and the first one's notes.

    Older releases list them as text, newer ones as JSON.
    """
    alerts = [
        (labels_of(alert.get("labels")), labels_of(alert.get("annotations")))
        for alert in map(inner, items(listed))
        if alert
    ] or [
        (labels_of(dict(_LISTED_PAIR.findall(labels))), dict(_LISTED_PAIR.findall(notes)))
        for labels, notes in _LISTED_ALERT.findall(text(listed) + "\n")
    ]
    if not alerts:
        return {}, {}
    shared, notes = alerts[0]
    for labels, _ in alerts[1:]:
        shared = {name: value for name, value in shared.items() if labels.get(name) == value}
    return shared, notes
