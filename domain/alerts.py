"""An alert, in the one shape that every sender's reader produces."""

from typing import Literal, NotRequired, get_args

from typing_extensions import TypedDict

Severity = Literal["info", "low", "medium", "high", "critical"]
AlertStatus = Literal["firing", "resolved"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # mildest first

_SEVERITY_WORDS: dict[Severity, set[str]] = {
    "critical": {"critical", "page", "p1", "sev0", "sev1", "fatal", "emergency", "disaster"},
    "high": {"error", "high", "major", "p2"},
    "medium": {"warning", "warn", "medium", "minor", "p3"},
    "low": {"low", "p4"},
    "info": {"info", "none", "debug", "p5"},
}


def severity_named(word: object) -> Severity | None:
    """The severity that a sender's word stands for, or None for an unknown word."""
    text = word.strip().lower() if isinstance(word, str) else ""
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
