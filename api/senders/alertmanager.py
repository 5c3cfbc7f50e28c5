"""Alertmanager's webhook, and the many tools that imitate it."""

from collections.abc import Iterator
from hashlib import sha256

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, inner, items, labels_of, link, moment, runbook_link, text, word
from domain.clock import stamp

_NOTES = ("summary", "title", "description", "message", "severity", "runbook_url", "runbook")
_LONGEST_SHARED = 8192
# Each alert that has no labels gets a copy of the group's, so a small body can stand for a huge
# one.
_MOST_INHERITED = 4 * 1024 * 1024


class Group:
    """What a message says of all its alerts. Read once, since thousands may fall back on it."""

    def __init__(self, message: Json) -> None:
        notes = inner(message, "commonAnnotations")
        self.labels = labels_of(message.get("groupLabels"), message.get("commonLabels"))
        self.notes = {name: text(notes.get(name))[:_LONGEST_SHARED] for name in _NOTES}
        self.url = link(message.get("externalURL"))
        # Alertmanager and Grafana page PagerDuty under this digest of the group's key.
        key = text(message.get("groupKey"))
        self.dedup_key = sha256(key.encode()).hexdigest() if key else None
        # The status is firing while any member fires, so only "resolved" says anything of each.
        self.resolved = word(message.get("status")) == "resolved"


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    group = Group(message)
    for entry in entries(message):
        yield entry if isinstance(entry, Unusable) else member(entry, group)


def entries(message: Json) -> Iterator[Json | Unusable]:
    """The group's alerts. When their list is gone, what they had in common stands for them."""
    listed = items(message.get("alerts"))
    heirs = sum(not inner(entry).get("labels") for entry in listed)
    shared = labels_of(message.get("groupLabels"), message.get("commonLabels")) if heirs else {}
    if heirs * sum(len(name) + len(value) for name, value in shared.items()) > _MOST_INHERITED:
        reason = f"{heirs:,} alerts have no labels, and the group's are too large to give to each"
        yield Unusable(reason, over_limit=True)
    elif any(map(inner, listed)):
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


def member(entry: Json, group: Group) -> AlertDraft:
    draft = described(entry, group)
    draft.identity, draft.dedup_key = text(entry.get("fingerprint")), group.dedup_key
    status = word(inner(entry.get("status")).get("state"), entry.get("status"))
    if status in ("firing", "resolved"):
        draft.resolved = status == "resolved"
    else:
        ended = draft.ends_at is not None and draft.ends_at <= stamp()
        draft.resolved = status == "ok" or ended or group.resolved
    return draft


def described(entry: Json, group: Group) -> AlertDraft:
    """All that an alert says of itself but its identity and status."""
    labels = labels_of(entry.get("labels")) or group.labels
    notes = inner(entry, "annotations") or group.notes
    loose_note = entry.get("annotations") if notes is group.notes else None
    return AlertDraft(
        severity=severity_of(labels.get("severity"), notes.get("severity")),
        title=text(notes.get("summary"), notes.get("title")),
        description=text(notes.get("description"), notes.get("message"), loose_note),
        labels=labels,
        starts_at=moment(entry.get("startsAt")),
        ends_at=moment(entry.get("endsAt")),
        runbook_url=runbook_link(
            notes.get("runbook_url"), notes.get("runbook"), labels.get("runbook_url")
        ),
        url=link(entry.get("generatorURL"), base=group.url),
    )
