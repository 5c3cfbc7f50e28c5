"""What is sent to a model and what comes back, as plain data."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from typing_extensions import TypedDict

from domain.errors import TocsinError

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

    def __init__(self, kind: FaultKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after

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
    # Includes the cached ones.
    input: int
    output: int
    cached: int = 0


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
