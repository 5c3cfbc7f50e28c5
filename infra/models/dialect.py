"""The ways in which OpenAI-compatible endpoints differ, learnt from what they refuse."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from infra.models.exchange import ModelFault, Prompt
from infra.settings.models import OPENAI_URL, ModelSettings


@dataclass(frozen=True)
class Dialect:
    # OpenAI's newer models refuse `max_tokens`; some other servers silently ignore its successor.
    limit_field: Literal["max_tokens", "max_completion_tokens"]
    structure: Literal["json_schema", "json_object", "text"] = "json_schema"
    # OpenAI's newer models take tools on Chat Completions only with reasoning switched off.
    reasons_with_tools: bool = True

    @classmethod
    def first_guess(cls, model: ModelSettings) -> Self:
        openai = model.base_url.rstrip("/") == OPENAI_URL
        return cls("max_completion_tokens" if openai else "max_tokens")

    def fields(self, model: ModelSettings, prompt: Prompt) -> dict[str, Any]:
        """The request's fields besides the messages and the tools."""
        fields: dict[str, Any] = model.extra_body | {self.limit_field: model.max_output_tokens}
        if prompt.tools and not self.reasons_with_tools:
            fields["reasoning_effort"] = "none"
        if prompt.schema and self.structure != "text":
            fields["response_format"] = {"type": self.structure}
            if self.structure == "json_schema":
                schema = {"name": "report", "strict": True, "schema": prompt.schema}
                fields["response_format"]["json_schema"] = schema
        return fields

    def after(self, fault: ModelFault, prompt: Prompt) -> Self | None:
        """What to try next. Each step goes one way only, so there are at most three."""
        if fault.kind != "rejected":
            return None
        refusal = str(fault)
        if self.limit_field == "max_tokens" and "max_completion_tokens" in refusal:
            return replace(self, limit_field="max_completion_tokens")
        if prompt.tools and self.reasons_with_tools and "reasoning_effort" in refusal:
            return replace(self, reasons_with_tools=False)
        # Servers word this refusal in too many ways to match.
        if prompt.schema and self.structure == "json_schema":
            return replace(self, structure="json_object")
        if prompt.schema and self.structure == "json_object":
            return replace(self, structure="text")
        return None
