"""A span, whichever store or file it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field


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


def http_status(attributes: Mapping[str, str]) -> str:
    return attributes.get("http.response.status_code") or attributes.get("http.status_code", "")


def error_of(is_marked: bool, message: str, attributes: Mapping[str, str]) -> str | None:
    """A 5xx answer is a failure even where the instrumentation sets no status."""
    code = http_status(attributes)
    if not is_marked and not code.startswith("5"):
        return None
    sort = attributes.get("error.type", code)
    return message or (code and f"HTTP {code}" if sort == code else sort)


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
