"""A span, whichever store or file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_STATUS_CODES = ("http.response.status_code", "http.status_code")


@dataclass(slots=True, eq=False)
class Span:
    trace: str
    id: str
    # Empty for a root.
    parent: str
    service: str
    name: str
    # Unix seconds, by the clock of the span's own host.
    start: float
    end: float
    # server, client, producer, consumer, internal, or empty.
    kind: str = ""
    # Why it failed, or None if it did not. Empty when no reason was recorded.
    error: str | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    # Of the process: its version, pod and node.
    resource: Mapping[str, str] = field(default_factory=dict)
    # Its events, and the log lines that carry its id.
    lines: tuple[str, ...] = ()

    @property
    def duration(self) -> float:
        return max(0.0, self.end - self.start)

    @property
    def node(self) -> str | None:
        return self.resource.get("k8s.node.name") or self.attributes.get("k8s.node.name")


def error_of(is_marked: bool, message: str, attributes: Mapping[str, str]) -> str | None:
    """A 5xx answer is a failure even where the instrumentation sets no status."""
    code = attributes.get(_STATUS_CODES[0]) or attributes.get(_STATUS_CODES[1], "")
    if not is_marked and not code.startswith("5"):
        return None
    return message or attributes.get("error.type") or (code and f"HTTP {code}")


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
