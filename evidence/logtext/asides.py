"""Errors that a service logs while it serves as well as ever."""

import re

from evidence.knowledge import words
from evidence.logtext.events import Event

TELEMETRY = words("telemetry").pattern
_OF_TELEMETRY = re.compile(
    rf"(?i)(?<![a-z])(?:{TELEMETRY})(?![a-z])|:(?:431[78]|812[56])\b"
    r"|(?:export|send|push|upload|flush|publish)\w* (?:\d+ )?(?:spans?|traces|metrics|telemetry)\b"
    r"|\b(?:spans?|traces?|metrics|telemetry) (?:export|push|upload)"
)
_CARRIES_TELEMETRY = re.compile(rf"(?i)(?<![a-z])(?:{TELEMETRY}|collector|alloy|metrics)")
# Agents put these on every line.
_CONTEXT = re.compile(r"(?i)\b(?:otel|dd|sentry)[\w.-]{0,40}=\S*")


def is_aside(event: Event, service: str) -> bool:
    """Whether it tells of a client's mistake, or of telemetry that could not be sent."""
    text = _CONTEXT.sub("", f"{event.unfolded[0][:1000]} {event.gist[:1000]}")
    if words("clients_mistake").search(text):
        return True
    is_telemetry = _OF_TELEMETRY.search(text) and words("sending").search(text)
    return bool(is_telemetry) and not _CARRIES_TELEMETRY.search(service)
