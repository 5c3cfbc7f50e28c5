"""One request to one model, through langchain-openai. It never retries: its caller does."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

import openai
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI

from infra.connection import client_options
from infra.models.dialect import Dialect
from infra.models.exchange import Completion, ModelFault, Prompt, Tokens, ToolCall
from infra.models.faults import fault_of
from infra.models.thoughts import restore, thoughts_of
from infra.settings.models import ModelSettings

Send = Callable[[Prompt, Dialect], Awaitable[Completion]]

_CONNECT_TIMEOUT = 5.0
_MOST_TOKENS = 10**9


class _TolerantChat(ChatOpenAI):
    """LangChain drops a model's thoughts, and a whole reply with a flaw in its calls or usage."""

    def _get_request_payload(self, input_: Any, **options: Any) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, **options)
        for given, sent in zip(input_, payload["messages"], strict=True):
            if thoughts := given.additional_kwargs.get("thoughts"):
                restore(thoughts, sent)
        return payload

    def _create_chat_result(
        self, response: dict[str, Any] | openai.BaseModel, generation_info: Any = None
    ) -> ChatResult:
        body = response if isinstance(response, dict) else response.model_dump(warnings=False)
        usage = body.pop("usage", None)
        message = body["choices"][0]["message"]
        message["role"] = "assistant"
        calls = message.pop("tool_calls", None) or []
        result = super()._create_chat_result(body, generation_info)
        result.generations[0].message.additional_kwargs.update(
            raw_calls=calls, raw_usage=usage, thoughts=thoughts_of(message, calls)
        )
        return result


class ModelClient:
    def __init__(self, model: ModelSettings) -> None:
        self._model = model
        # The last dialect that worked.
        self.dialect = Dialect.first_guess(model)
        # LangChain's own HTTP client is shared by the whole process, and outlives its event loop.
        self._http = openai.DefaultAsyncHttpxClient(**client_options(model))
        self._chat = _TolerantChat(
            model=model.model,
            base_url=model.base_url,
            # Given as a coroutine, the key spares us a second, synchronous client.
            api_key=self._key,
            temperature=model.temperature,
            timeout=openai.Timeout(None, connect=min(_CONNECT_TIMEOUT, model.timeout / 2)),
            max_retries=0,
            use_responses_api=False,
            disable_streaming=True,
            http_async_client=self._http,
            http_socket_options=(),
            openai_proxy=None,
        )

    async def complete(self, prompt: Prompt, send: Send | None = None) -> Completion:
        """Try dialects until the endpoint takes one. `send` wraps each request, to meter it."""
        dialect = known = self.dialect
        while True:
            try:
                completion = await (send or self.send)(prompt, dialect)
            except ModelFault as fault:
                if not (other := dialect.after(fault, prompt)):
                    raise
                dialect = other
            else:
                if dialect != known:
                    self.dialect = dialect
                return completion

    async def send(self, prompt: Prompt, dialect: Dialect) -> Completion:
        """Raises `ModelFault`, and nothing else."""
        # In `extra_body` a schema avoids the SDK's parser, which raises on a cut-off reply.
        fields: dict[str, Any] = {"extra_body": dialect.fields(self._model, prompt)}
        if prompt.tools:
            fields["tools"] = prompt.tools
        try:
            # An HTTP timeout would start again with every byte of a trickling reply.
            async with asyncio.timeout(self._model.timeout):
                reply = await self._chat.ainvoke(prompt.messages, **fields)
            return self._read(reply)
        except Exception as error:
            raise fault_of(error, self._model) from error

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _key(self) -> str:
        # The SDK insists on one, which a local server ignores.
        return self._model.api_key.get_secret_value() if self._model.api_key else "none"

    def _read(self, reply: AIMessage) -> Completion:
        finish_reason = str(reply.response_metadata.get("finish_reason") or "stop")
        extras = reply.additional_kwargs
        return Completion(
            text=str(reply.text),
            tool_calls=_tool_calls(extras["raw_calls"]),
            model=str(reply.response_metadata.get("model_name") or self._model.model),
            finish_reason=finish_reason,
            refused=bool(extras.get("refusal")) or finish_reason == "content_filter",
            tokens=_tokens(extras["raw_usage"]),
            thoughts=extras["thoughts"],
        )


def _tool_calls(raw_calls: list[dict[str, Any]]) -> list[ToolCall]:
    calls: dict[str, ToolCall] = {}
    for raw in raw_calls:
        function, given = raw.get("function") or {}, raw.get("id")
        usable = isinstance(given, str) and 0 < len(given) <= 1024 and given.isascii()
        call_id = str(given) if usable and given not in calls else f"call_{uuid4().hex[:12]}"
        arguments = function.get("arguments") or "{}"
        calls[call_id] = ToolCall(
            id=call_id,
            name=str(function.get("name") or "unnamed"),
            arguments=arguments if isinstance(arguments, str) else json.dumps(arguments),
        )
    return list(calls.values())


def _tokens(usage: Any) -> Tokens | None:
    if not isinstance(usage, dict):
        return None
    sent, written = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    # Some gateways report zeros for "not counted"; no real prompt is empty.
    if not sent or written is None:
        return None
    # Gemini and Grok bill their thinking as output, but count it only in the total.
    written = max(written, (_count(usage.get("total_tokens")) or 0) - sent)
    details = usage.get("prompt_tokens_details")
    cached = _count(details.get("cached_tokens")) if isinstance(details, dict) else None
    return Tokens(sent, written, min(cached or 0, sent))


def _count(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value <= _MOST_TOKENS else None
