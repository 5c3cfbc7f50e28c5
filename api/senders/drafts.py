"""What a reader makes of a message, and the one step from that to an `Alert`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b

import orjson

from api.senders.values import Json, word
from domain.alerts import Alert, Severity, severity_named
from domain.wording import cut

_LONGEST_TITLE = 1024
_LONGEST_DESCRIPTION = 8192
_LONGEST_LABEL_NAME = 256
_LONGEST_LABEL_VALUE = 2048


@dataclass(slots=True, kw_only=True)
class AlertDraft:
    """Anything may be missing, as long as something says what the alert is."""

    # Without one, the alert is known by its labels and, unless they name it, its title.
    identity: str = ""
    resolved: bool = False
    severity: Severity | None = None
    title: str = ""
    description: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    starts_at: str | None = None
    ends_at: str | None = None
    # The alert lapses at `ends_at` unless it is sent again.
    leased: bool = False
    runbook_url: str | None = None
    url: str | None = None
    dedup_key: str | None = None
    pagerduty_id: str | None = None


@dataclass(slots=True)
class Unusable:
    """Stands where an alert should have been."""

    reason: str
    over_limit: bool = False


# Reads one message. It never raises, and yields nothing for a ping or an event that is no alert.
Reader = Callable[[Json], Iterable[AlertDraft | Unusable]]


def severity_of(*words: object) -> Severity | None:
    """The first of the sender's words that is a known severity."""
    return next(filter(None, (severity_named(word(value)) for value in words if value)), None)


def finish(draft: AlertDraft, source: str, added_labels: Mapping[str, str]) -> Alert | Unusable:
    if not (draft.identity or draft.title or draft.description or draft.labels):
        return Unusable("it has no title, description, labels or id")
    labels = {**added_labels, **draft.labels}
    alert: Alert = {
        "source": source,
        "fingerprint": _fingerprint(draft),
        "status": "resolved" if draft.resolved else "firing",
        "severity": draft.severity or _labelled_severity(labels) or "medium",
        "title": cut(" ".join(_title(draft, source)[: 4 * _LONGEST_TITLE].split()), _LONGEST_TITLE),
        "description": cut(draft.description, _LONGEST_DESCRIPTION),
        "labels": {
            name[:_LONGEST_LABEL_NAME]: cut(value, _LONGEST_LABEL_VALUE)
            for name, value in labels.items()
        },
    }
    if draft.starts_at:
        alert["starts_at"] = draft.starts_at
    if draft.ends_at and draft.resolved:
        # An end before its own start would pass for the end of an earlier episode.
        alert["ends_at"] = max(draft.ends_at, draft.starts_at or "")
    elif draft.ends_at and draft.leased:
        alert["lapses_at"] = draft.ends_at
    if draft.runbook_url:
        alert["runbook_url"] = draft.runbook_url
    if draft.dedup_key:
        alert["dedup_key"] = draft.dedup_key[:255]
    if draft.pagerduty_id:
        alert["pagerduty_id"] = draft.pagerduty_id[:64]
    if draft.url:
        alert["url"] = draft.url
    return alert


def _labelled_severity(labels: Mapping[str, str]) -> Severity | None:
    return severity_of(*(value for name, value in labels.items() if name.lower() == "severity"))


def _fingerprint(draft: AlertDraft) -> str:
    if 0 < len(draft.identity) <= 64:
        return draft.identity
    named = "alertname" in draft.labels or (draft.leased and draft.labels)
    known_by = draft.identity or [draft.labels, "" if named else draft.title or draft.description]
    return blake2b(orjson.dumps(known_by, option=orjson.OPT_SORT_KEYS), digest_size=16).hexdigest()


def _title(draft: AlertDraft, source: str) -> str:
    return (
        draft.title
        or draft.labels.get("alertname")
        or cut(draft.description.partition("\n")[0], 200)
        or cut(", ".join(f"{name}={value}" for name, value in draft.labels.items()), 200)
        or f"{source} alert {draft.identity}"
    )
