"""Errors that a service logs while it serves as well as ever."""

import re

from evidence.logtext.events import Event

_OF_CLIENTS = re.compile(
    r'(?i)open\(\) "[^"]{0,500}" failed \(2:|is not found \(2:|access forbidden by rule'
    r"|directory index of .{0,500} is forbidden|client (?:intended to send|sent invalid)"
    r"|client (?:prematurely )?closed (?:connection|request)|Invalid HTTP_HOST"
    r"|ClientAbortException|ClientDisconnect|NoResourceFoundException"
    r"|TLS handshake error from \S+ EOF"
)
TELEMETRY = (
    r"otel|otlp|opentelemetry|jaeger|zipkin|statsd|datadog|sentry|new ?relic|fluent(?:d|.?bit)"
    r"|logstash|pushgateway"
)
_OF_TELEMETRY = re.compile(
    rf"(?i)(?<![a-z])(?:{TELEMETRY})(?![a-z])|:(?:431[78]|812[56])\b"
    r"|(?:export|send|push|upload|flush|publish)\w* (?:\d+ )?(?:spans?|traces|metrics|telemetry)\b"
    r"|\b(?:spans?|traces?|metrics|telemetry) (?:export|push|upload)"
)
_SENDING = re.compile(
    r"(?i)export|push|upload|flush|refused|timed out|unavailable|no such host|deadline"
    r"|(?:failed to|unable to|cannot|could not|error) (?:send|connect|publish)"
)
_CARRIES_TELEMETRY = re.compile(rf"(?i)(?<![a-z])(?:{TELEMETRY}|collector|alloy|metrics)")
# Agents put these on every line.
_CONTEXT = re.compile(r"(?i)\b(?:otel|dd|sentry)[\w.-]{0,40}=\S*")


def is_aside(event: Event, service: str) -> bool:
    """Whether it tells of a client's mistake, or of telemetry that could not be sent."""
    text = _CONTEXT.sub("", f"{event.unfolded[0][:1000]} {event.gist[:1000]}")
    if _OF_CLIENTS.search(text):
        return True
    is_telemetry = _OF_TELEMETRY.search(text) and _SENDING.search(text)
    return bool(is_telemetry) and not _CARRIES_TELEMETRY.search(service)
