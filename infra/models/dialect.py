"""The ways in which OpenAI-compatible endpoints differ, learnt from what they refuse."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from infra.models.exchange import Completion, ModelFault, Prompt
from infra.settings.models import OPENAI_URL, ModelSettings

# Limits on output, unless the settings give one. Hidden reasoning counts against them.
_PLAIN_LIMIT = 2000
_REASONING_LIMIT = 8000
_GROWTH = 4

_POINTS_TO_RESPONSES = re.compile(r"/responses|responses api", re.I)
_ABOUT_STRUCTURE = re.compile(r"format|json|schema|structured|grammar|guided", re.I)


@dataclass(frozen=True)
class Dialect:
    api: Literal["chat", "responses"]
    # Whether a refusal may still lead from Chat Completions to Responses, and back once.
    may_switch: bool
    output_tokens: int
    # OpenAI's newer models refuse `max_tokens`; some other servers silently ignore its successor.
    limit_field: Literal["max_tokens", "max_completion_tokens"]
    structure: Literal["json_schema", "json_object", "text"] = "json_schema"
    # Some models take tools on Chat Completions only with reasoning switched off.
    reasons_with_tools: bool = True

    @classmethod
    def first_guess(cls, model: ModelSettings) -> Self:
        openai = model.base_url.rstrip("/") == OPENAI_URL
        responds = model.api == "responses" or (openai and model.api == "auto")
        usual = _REASONING_LIMIT if openai or responds else _PLAIN_LIMIT
        return cls(
            api="responses" if responds else "chat",
            may_switch=model.api == "auto" and not openai,
            output_tokens=model.max_output_tokens or usual,
            limit_field="max_completion_tokens" if openai else "max_tokens",
        )

    def fields(self, model: ModelSettings, prompt: Prompt) -> dict[str, Any]:
        """The request's fields besides the messages and the tools."""
        fields = dict(model.extra_body)
        schema = {"name": "report", "strict": True, "schema": prompt.schema}
        details = schema if self.structure == "json_schema" else {}
        structured = prompt.schema and self.structure != "text"
        if self.api == "responses":
            if effort := fields.pop("reasoning_effort", None):
                fields["reasoning"] = {"effort": effort, **fields.get("reasoning", {})}
            if structured:
                form = {"type": self.structure, **details}
                fields["text"] = {**fields.get("text", {}), "format": form}
            return fields | {"max_output_tokens": self.output_tokens}
        if prompt.tools and not self.reasons_with_tools:
            fields["reasoning_effort"] = "none"
        if structured:
            fields["response_format"] = {"type": self.structure}
            if details:
                fields["response_format"]["json_schema"] = details
        return fields | {self.limit_field: self.output_tokens}

    def after(self, fault: ModelFault, prompt: Prompt) -> Self | None:
        """What to try next. No step is taken twice."""
        refusal, chat = str(fault), self.api == "chat"
        if not chat and self.may_switch and fault.status in (404, 405):
            # A gateway passes on OpenAI's advice, but does not serve that API itself.
            return replace(self, api="chat", may_switch=False)
        wants_responses = bool(_POINTS_TO_RESPONSES.search(refusal))
        if chat and self.may_switch and wants_responses and fault.status in (400, 404):
            return replace(self, api="responses")
        if fault.kind != "rejected":
            return None
        if chat and self.limit_field == "max_tokens" and "max_completion_tokens" in refusal:
            return replace(self, limit_field="max_completion_tokens")
        if chat and prompt.tools and "reasoning_effort" in refusal:
            if self.reasons_with_tools:
                return replace(self, reasons_with_tools=False)
            return replace(self, api="responses") if self.may_switch else None
        # Servers word this refusal in too many ways to wait for one that names it.
        if prompt.schema and self.structure != "text":
            return replace(
                self, structure="json_object" if self.structure == "json_schema" else "text"
            )
        return None

    def with_room(self, completion: Completion, model: ModelSettings) -> Self | None:
        """For a model that used its whole limit on reasoning. A limit in the settings is a cap."""
        if completion.is_starved and not model.max_output_tokens:
            return replace(self, output_tokens=self.output_tokens * _GROWTH)
        return None

    def to_remember(self, known: Self, faults: list[ModelFault]) -> Self:
        """What the next request should start from, now that this has worked in place of `known`."""
        # A step down that follows an unrelated refusal may have worked only by coming later.
        earned = any(_ABOUT_STRUCTURE.search(str(fault)) for fault in faults)
        # Every request reserves its whole limit against the budget.
        limit = max(known.output_tokens, min(self.output_tokens, _REASONING_LIMIT))
        structure = self.structure if earned else known.structure
        return replace(self, structure=structure, output_tokens=limit)
