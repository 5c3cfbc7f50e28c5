"""Which kind of server an error is about, where it names no host."""

import re

from evidence.knowledge import built_in
from evidence.logtext.asides import TELEMETRY
from evidence.logtext.complaints import engine_in
from evidence.logtext.events import Event

_TELEMETRY = re.compile(
    rf"(?i)(?<![a-z])(?:{TELEMETRY}|tracing|tempo|loki|fluent|dogstatsd|dd_agent|grafana"
    r"|prometheus|apm|skywalking)"
    r"(?:d|col)?(?![a-z])|:(?:431[78]|9411|14250|14268|6831|812[56]|11800)\b"
)
_FRAME = re.compile(r"\s+at ")
_RUNTIME_FRAME = re.compile(r"\s+at (?:javax?|jdk|sun)\.")


def product_in(text: str) -> str | None:
    servers = (one for one in built_in().software if one.role in ("broker", "registry"))
    signs = (one.name for one in servers if one.recognise.signs.search(text))
    return engine_in(text) or next(signs, None)


def product_called_in(event: Event) -> str | None:
    """The frame that opened the socket tells. Deeper ones are of whatever was being handled."""
    lines = [line for line in event.unfolded if not _RUNTIME_FRAME.match(line)]
    root = max((n for n, line in enumerate(lines) if line.startswith("Caused by")), default=0)
    innermost = next((line for line in lines[root:] if _FRAME.match(line)), "")
    return product_in(event.gist) or product_in(innermost)


def is_telemetry(text: str) -> bool:
    return bool(_TELEMETRY.search(text))
