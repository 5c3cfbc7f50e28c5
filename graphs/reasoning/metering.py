"""One request to a model: reserved against the caps first, then settled, traced and shown."""

import json
import time
from collections.abc import Awaitable
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind
from typing_extensions import TypedDict

from domain.clock import millis
from domain.masking import Masker
from domain.usage import NANO
from graphs.context import ReasoningContext, RunContext
from graphs.reasoning.text import line
from graphs.state import ReasoningState
from infra.models.dialect import Dialect
from infra.models.exchange import Completion, ModelFault, Prompt
from infra.models.ledger import MemoryLedger, StoredLedger
from infra.settings.models import OPENAI_URL, Tier
from infra.store.ledger import CallOutcome, Purpose, WorstCase
from observability.prices import outcome_of, worst_case
from observability.tracing import flush_spans, mark_failed, span


class Spent(TypedDict):
    # With those that were turned away.
    requests: int
    calls: int
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    cost_nano: int
    # What counts against token caps: the worst case of a call whose usage is unknown.
    held_tokens: int


def nothing_spent() -> Spent:
    return Spent(
        requests=0,
        calls=0,
        unpriced_calls=0,
        input_tokens=0,
        output_tokens=0,
        cost_nano=0,
        held_tokens=0,
    )


def ledger_of(context: ReasoningContext) -> StoredLedger | MemoryLedger:
    if isinstance(context, RunContext):
        return StoredLedger(context.run, context.settings.budget)
    return context.ledger


async def result_of(request: Awaitable[Completion], mask: Masker) -> Completion | ModelFault:
    """A fault is masked, since an endpoint's refusal may quote the request."""
    try:
        return await request
    except ModelFault as fault:
        return ModelFault(fault.kind, line(str(fault), 400, mask), fault.retry_after, fault.status)


def show_on_node(spent: Spent) -> None:
    """Not under `gen_ai.usage`, or a sum over a trace would count each call twice."""
    node = trace.get_current_span()
    node.set_attribute("tocsin.model_calls", spent["calls"])
    node.set_attribute("tocsin.unpriced_calls", spent["unpriced_calls"])
    if spent["input_tokens"]:
        node.set_attribute("tocsin.input_tokens", spent["input_tokens"])
        node.set_attribute("tocsin.output_tokens", spent["output_tokens"])
    if spent["calls"] > spent["unpriced_calls"]:
        node.set_attribute("tocsin.cost_usd", spent["cost_nano"] / NANO)


class Meter:
    """Sends one node's requests to one model, and adds up what they use."""

    def __init__(
        self, state: ReasoningState, context: ReasoningContext, node: str, tier: Tier
    ) -> None:
        self.context = context
        self.model = context.settings.models.configured[tier]
        self.spent = nothing_spent()
        service = state["subject"]["labels"].get("service")
        self._purpose = Purpose(
            node=node,
            tier=tier,
            model=self.model.model,
            variant=state.get("variant"),
            route=state.get("route", tier),
            risk=state["risk"]["level"],
            service=service[:200] if service else None,
        )

    async def send(self, prompt: Prompt, dialect: Dialect, room_for: int) -> Completion:
        """Raises `OverBudget` or `ModelFault`. A call that is cut short is left to `write_off`."""
        ledger, settings = ledger_of(self.context), self.context.settings
        client = await self.context.models.client(self.model)
        worst = worst_case(self.model, prompt, dialect.output_tokens)
        await flush_spans()
        call_id = await ledger.reserve(self._purpose, worst, room_for)
        began = time.perf_counter()
        with span(
            f"chat {self.model.model}", self._attributes(prompt, dialect), SpanKind.CLIENT
        ) as current:
            result = await result_of(client.send(prompt, dialect), settings.mask)
            outcome = outcome_of(self.model, result, millis(time.perf_counter() - began))
            self._describe(current, result, outcome)
        await ledger.settle(call_id, outcome)
        self._count(outcome, worst)
        self._record(outcome)
        if isinstance(result, ModelFault):
            raise result
        return result

    def _count(self, outcome: CallOutcome, worst: WorstCase) -> None:
        self.spent["requests"] += 1
        if outcome["state"] == "rejected":
            return
        sent, written = outcome.get("input_tokens", 0), outcome.get("output_tokens", 0)
        self.spent["calls"] += 1
        self.spent["unpriced_calls"] += "cost_nano" not in outcome
        self.spent["input_tokens"] += sent
        self.spent["output_tokens"] += written
        self.spent["cost_nano"] += outcome.get("cost_nano", 0)
        self.spent["held_tokens"] += sent + written or worst.tokens
        show_on_node(self.spent)

    def _record(self, outcome: CallOutcome) -> None:
        cost = outcome.get("cost_nano")
        event = {
            "node": self._purpose["node"],
            "tier": self._purpose["tier"],
            "model": self.model.model,
            "cost_usd": None if cost is None else cost / NANO,
            **{name: value for name, value in outcome.items() if name != "cost_nano"},
        }
        self.context.record("model_call", event)

    def _attributes(self, prompt: Prompt, dialect: Dialect) -> dict[str, str | int]:
        openai = self.model.base_url.rstrip("/") == OPENAI_URL
        attributes: dict[str, str | int] = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai" if openai else "openai_compatible",
            "gen_ai.request.model": self.model.model,
            "gen_ai.request.max_tokens": dialect.output_tokens,
            "server.address": urlsplit(self.model.base_url).hostname or "",
            "tocsin.tier": self._purpose["tier"],
        }
        if isinstance(self.context, RunContext):
            attributes["tocsin.incident.id"] = self.context.run.incident_id
            attributes["tocsin.worker"] = self.context.run.worker
        if variant := self._purpose["variant"]:
            attributes["tocsin.variant"] = variant
        if self.context.settings.models.trace_prompts:
            attributes["gen_ai.input.messages"] = json.dumps(list(map(_in_parts, prompt.messages)))
        return attributes

    def _describe(
        self, current: Span, result: Completion | ModelFault, outcome: CallOutcome
    ) -> None:
        settings = self.context.settings
        if isinstance(result, ModelFault):
            mark_failed(current, result, str(result))
            current.set_attribute("error.type", result.kind)
            return
        current.set_attribute("gen_ai.response.model", line(result.model, 200, settings.mask))
        reason = line(result.finish_reason, 40, settings.mask)
        current.set_attribute("gen_ai.response.finish_reasons", [reason])
        if tokens := result.tokens:
            current.set_attribute("gen_ai.usage.input_tokens", tokens.input)
            current.set_attribute("gen_ai.usage.output_tokens", tokens.output)
            current.set_attribute("gen_ai.usage.cache_read.input_tokens", tokens.cached)
            if written := tokens.cache_written:
                current.set_attribute("gen_ai.usage.cache_creation.input_tokens", written)
        if "cost_nano" in outcome:
            current.set_attribute("gen_ai.usage.cost", outcome["cost_nano"] / NANO)
        if settings.models.trace_prompts:
            calls = [
                {
                    "id": call["id"],
                    "function": {
                        name: line(call[name], 2000, settings.mask)
                        for name in ("name", "arguments")
                    },
                }
                for call in result.tool_calls
            ]
            text = line(result.text, 8000, settings.mask)
            reply = _in_parts({"role": "assistant", "content": text, "tool_calls": calls})
            reply["finish_reason"] = reason
            current.set_attribute("gen_ai.output.messages", json.dumps([reply]))


def _in_parts(message: dict[str, Any]) -> dict[str, Any]:
    """As OpenTelemetry's conventions for generative AI have a message. Thoughts are left out."""
    text = message["content"]
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": text}]
    else:
        parts = [{"type": "text", "content": text}] if text else []
    for call in message.get("tool_calls", []):
        parts.append({"type": "tool_call", "id": call["id"], **call["function"]})
    return {"role": message["role"], "parts": parts}
