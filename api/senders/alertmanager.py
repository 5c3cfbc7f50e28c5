"""Alertmanager's webhook, and the many tools that imitate it."""

from collections.abc import Iterator
from typing import Any

from api.senders.drafts import Draft, Unusable, severity_of
from api.senders.values import Json, inner, items, labels_of, link, moment, runbook_link, text, word
from domain.clock import stamp


def read(message: Json) -> Iterator[Draft | Unusable]:
    for entry in entries(message):
        yield entry if isinstance(entry, Unusable) else member(entry, message)


def entries(message: Json) -> Iterator[Json | Unusable]:
    """The group's alerts. When their list is gone, what they had in common stands for them."""
    listed = items(message.get("alerts"))
    if any(map(inner, listed)):
        for entry in listed:
            yield inner(entry) or Unusable("it is not an object with labels or annotations")
    elif message.get("alerts") == []:
        return
    elif "labels" in message or "annotations" in message:
        yield message
    elif labels_of(message.get("groupLabels"), message.get("commonLabels")):
        yield {}
    else:
        yield Unusable('there is no "alerts" list of objects')


def member(entry: Json, group: Json) -> Draft:
    draft = described(entry, group)
    draft.identity = text(entry.get("fingerprint"))
    status = word(inner(entry.get("status")).get("state"), entry.get("status"))
    if status in ("firing", "resolved"):
        draft.resolved = status == "resolved"
    else:
        # The group's status is firing while any member fires, so only "resolved" says anything.
        ended = draft.ends_at is not None and draft.ends_at <= stamp()
        draft.resolved = status == "ok" or ended or word(group.get("status")) == "resolved"
    return draft


def described(entry: Json, group: Json) -> Draft:
    """All that an alert says of itself but its identity and status."""
    labels = _labels(entry.get("labels"), group)
    notes = inner(entry.get("annotations")) or inner(group.get("commonAnnotations"))
    loose_note = None if notes else entry.get("annotations")
    return Draft(
        severity=severity_of(labels.get("severity"), notes.get("severity")),
        title=text(notes.get("summary"), notes.get("title")),
        description=text(notes.get("description"), notes.get("message"), loose_note),
        labels=labels,
        starts_at=moment(entry.get("startsAt")),
        ends_at=moment(entry.get("endsAt")),
        runbook_url=runbook_link(
            notes.get("runbook_url"), notes.get("runbook"), labels.get("runbook_url")
        ),
        url=link(entry.get("generatorURL"), base=group.get("externalURL")),
    )


def _labels(own: Any, group: Json) -> dict[str, str]:
    if own and type(own) is dict:
        return labels_of(own)
    return labels_of(group.get("groupLabels"), group.get("commonLabels"), own)
