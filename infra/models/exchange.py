"""What is sent to a model and what comes back, as plain data."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4

from typing_extensions import TypedDict

from domain.errors import TocsinError

_MOST_TOKENS = 10**9

FaultKind = Literal[
    "busy",  # 429, 5xx or no connection: worth another try
    "closed",  # a bad key, an unknown model or an empty account
    "hung",  # sent, and not answered in time
    "broken",  # sent, and answered with something that is no completion
    "too_long",  # the prompt exceeds the model's context
    "rejected",  # any other refusal of this request
]


class ModelFault(TocsinError):
    """One request got no completion. The message continues "the model ..."."""

    def __init__(
        self,
        kind: FaultKind,
        message: str,
        retry_after: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.status = status

    @property
    def may_be_billed(self) -> bool:
        return self.kind in ("hung", "broken")


class ToolCall(TypedDict):
    id: str
    name: str
    # As the model wrote them, so not always JSON.
    arguments: str


@dataclass(frozen=True)
class Prompt:
    """Messages and tools in the Chat Completions format, and the schema of a structured answer."""

    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] = field(default_factory=list)
    schema: dict[str, Any] | None = None

    @property
    def most_tokens(self) -> int:
        """An upper bound that needs no vocabulary, since no token is shorter than a byte."""
        text = json.dumps([self.messages, self.tools, self.schema], ensure_ascii=False)
        return len(text.encode(errors="replace"))


@dataclass(frozen=True)
class Tokens:
    # Includes those read from the cache and those written to it.
    input: int
    output: int
    cached: int = 0
    cache_written: int = 0


@dataclass(frozen=True)
class Completion:
    text: str
    tool_calls: list[ToolCall]
    model: str
    finish_reason: str
    refused: bool
    # None when the endpoint reported no usage.
    tokens: Tokens | None
    # To be given back under this key, on the message that repeats these tool calls.
    thoughts: str = ""
    # The most output tokens that the request allowed.
    limit: int = 0

    @property
    def is_starved(self) -> bool:
        """Whether reasoning took the output limit, and left the answer little or none of it."""
        thinking = "<think>" in self.text and "</think>" not in self.text
        shown = "" if thinking else self.text.rpartition("</think>")[2].strip()
        shown += "".join(call["arguments"] for call in self.tool_calls)
        # A token of visible text is several characters.
        return self.finish_reason == "length" and len(shown) <= (
            self.tokens.output if self.tokens else 0
        )


def tool_calls_of(written: list[dict[str, Any]]) -> list[ToolCall]:
    """From entries with an `id`, a `name` and `arguments`, any of which may be missing or odd."""
    calls: dict[str, ToolCall] = {}
    for raw in written:
        given, arguments = raw.get("id"), raw.get("arguments") or "{}"
        usable = isinstance(given, str) and 0 < len(given) <= 1024 and given.isascii()
        call_id = str(given) if usable and given not in calls else f"call_{uuid4().hex[:12]}"
        calls[call_id] = ToolCall(
            id=call_id,
            name=str(raw.get("name") or "unnamed"),
            arguments=arguments if isinstance(arguments, str) else json.dumps(arguments),
        )
    return list(calls.values())


def tokens_of(sent: Any, written: Any, total: Any, *, details: Any) -> Tokens | None:
    sent, written = _count(sent), _count(written)
    # Some gateways report zeros for "not counted"; no real prompt is empty.
    if not sent or written is None:
        return None
    # Gemini and Grok bill their thinking as output, but count it only in the total.
    written = max(written, (_count(total) or 0) - sent)
    details = details if isinstance(details, dict) else {}
    cached = min(_count(details.get("cached_tokens")) or 0, sent)
    kept = min(_count(details.get("cache_write_tokens")) or 0, sent - cached)
    return Tokens(sent, written, cached, kept)


def _count(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value <= _MOST_TOKENS else None
