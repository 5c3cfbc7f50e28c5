"""An alert, in the one shape that every sender's reader produces."""

import re
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from itertools import islice
from typing import Literal, NotRequired, get_args

import orjson
from typing_extensions import TypedDict

from domain.masking import Masker

Severity = Literal["info", "low", "medium", "high", "critical"]
AlertStatus = Literal["firing", "resolved"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # mildest first

_MOST_COMPARED = 20
_SEVERITY_WORDS: dict[Severity, set[str]] = {
    "critical": {"critical", "page", "p0", "p1", "sev0", "sev1", "fatal", "emergency", "disaster"},
    "high": {"error", "high", "major", "p2"},
    "medium": {"warning", "warn", "medium", "minor", "p3"},
    "low": {"low", "p4"},
    "info": {"info", "none", "debug", "p5"},
}


def severity_named(word: object) -> Severity | None:
    """The severity that a sender's word stands for, or None for an unknown word."""
    text = word.strip().lower() if isinstance(word, str) else ""
    text = re.sub(r"^(sev|p)[ _-](?=\d$)", r"\1", text)
    return next((severity for severity, words in _SEVERITY_WORDS.items() if text in words), None)


class Alert(TypedDict):
    """One message about one alert. Times are stamps from the sender's own clock.

    The rule's name, where the sender has one, is the label `alertname`.
    """

    source: str
    # The same for every message about this alert, firing or resolved.
    fingerprint: str
    status: AlertStatus
    severity: Severity
    title: str
    description: str
    labels: dict[str, str]
    # When this episode began. It orders messages, so it is absent rather than guessed.
    starts_at: NotRequired[str]
    ends_at: NotRequired[str]
    # A firing alert that is not sent again by this time counts as resolved.
    lapses_at: NotRequired[str]
    runbook_url: NotRequired[str]
    # The sender's page for the alert; for Prometheus, `generatorURL`.
    url: NotRequired[str]
    # By which PagerDuty knows the page about it.
    dedup_key: NotRequired[str]
    pagerduty_id: NotRequired[str]


class Titled(TypedDict):
    """An alert or an incident."""

    title: str
    labels: dict[str, str]


def digest_of(value: object) -> str:
    return blake2b(orjson.dumps(value), digest_size=12).hexdigest()


def identity_of(alert: Alert) -> str:
    """The same for every message about the alert. It is part of the stored format."""
    return digest_of([alert["source"], alert["fingerprint"]])


def other_alerts(alerts: Iterable[Alert], labels: Mapping[str, str], mask: Masker) -> list[str]:
    """Those that fire, each by the labels in which it differs from the leading one."""
    differences = (
        " ".join(mask.pairs({k: v for k, v in alert["labels"].items() if labels.get(k) != v}))
        for alert in alerts
        if alert.get("status") == "firing"
    )
    return list(dict.fromkeys(filter(None, differences)))


def distinctive(labels: Mapping[str, str], others: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """The labels that tell an alert from any of the others. Its severity is shown anyway."""
    rest = list(others)
    return {
        name: value
        for name, value in labels.items()
        if name != "severity" and any(one.get(name) != value for one in rest)
    }


def namesake_labels(one: Titled, among: Iterable[Titled]) -> dict[str, str]:
    """The labels that tell an alert or incident from others with its title."""
    namesakes = (other["labels"] for other in among if other["title"] == one["title"])
    return distinctive(one["labels"], islice(namesakes, _MOST_COMPARED))


def firing_of(firing: int, total: int) -> str:
    """Such as "1 of 5 firing"."""
    if not firing:
        return "resolved" if total == 1 else f"{total:,} resolved"
    return "firing" if total == 1 else f"{firing:,} of {total:,} firing"
