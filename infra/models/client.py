"""One request to one model, through langchain-openai. It never retries: its caller does."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import langsmith
import openai
from langchain_openai import ChatOpenAI

from infra.connection import client_options
from infra.models import chat, responses
from infra.models.bedrock import BedrockTokens
from infra.models.dialect import Dialect
from infra.models.exchange import Completion, ModelFault, Prompt
from infra.models.faults import fault_of, restore_status
from infra.settings.models import ModelSettings

Send = Callable[[Prompt, Dialect], Awaitable[Completion]]

_CONNECT_TIMEOUT = 5.0
_LONGEST_THOUGHTS = 200_000

# A LANGSMITH_TRACING left in the environment would send every prompt to a third party.
langsmith.configure(enabled=False)


class ModelClient:
    def __init__(self, model: ModelSettings) -> None:
        self._model = model
        self._tokens = (
            BedrockTokens(model.aws_region) if model.aws_region and not model.api_key else None
        )
        # The last dialect that worked.
        self.dialect = Dialect.first_guess(model)
        # LangChain's own HTTP client is shared by the whole process, and outlives its event loop.
        self._http = openai.DefaultAsyncHttpxClient(
            event_hooks={"response": [restore_status]}, **client_options(model)
        )
        # Azure's portal gives a deployment's URL with the route and `api-version` on it.
        url = urlsplit(model.base_url)
        path = re.sub(r"/(?:chat/completions|responses)/?$", "", url.path)
        self._chat = ChatOpenAI(
            model=model.model,
            base_url=url._replace(path=path, query="").geturl(),
            default_query=dict(parse_qsl(url.query)),
            # Given as a coroutine, the key spares us a second, synchronous client.
            api_key=self._key,
            temperature=model.temperature,
            timeout=openai.Timeout(None, connect=min(_CONNECT_TIMEOUT, model.timeout / 2)),
            max_retries=0,
            use_responses_api=True,
            output_version="responses/v1",
            disable_streaming=True,
            http_async_client=self._http,
            http_socket_options=(),
            openai_proxy=None,
        )

    async def complete(self, prompt: Prompt, send: Send | None = None) -> Completion:
        """Try dialects until the endpoint takes one. `send` wraps each request, to meter it."""
        dialect = known = self.dialect
        faults: list[ModelFault] = []
        while True:
            try:
                completion = await (send or self.send)(prompt, dialect)
            except ModelFault as fault:
                if not (other := dialect.after(fault, prompt)):
                    raise
                faults.append(fault)
            else:
                if dialect != known:
                    self.dialect = dialect.to_remember(known, faults)
                has_grown = dialect.output_tokens > known.output_tokens
                if has_grown or not (other := dialect.with_room(completion, self._model)):
                    return completion
            dialect = other

    async def send(self, prompt: Prompt, dialect: Dialect) -> Completion:
        """Raises `ModelFault`, and nothing else."""
        # In `extra_body` a schema avoids the SDK's parser, which raises on a cut-off reply.
        fields: dict[str, Any] = {
            "extra_body": dialect.fields(self._model, prompt),
            "extra_headers": self._headers(),
        }
        if prompt.tools:
            fields["tools"] = prompt.tools
        exchange = chat.exchange if dialect.api == "chat" else responses.exchange
        try:
            # An HTTP timeout would start again with every byte of a trickling reply.
            async with asyncio.timeout(self._model.timeout):
                if self._tokens:
                    token = await asyncio.to_thread(self._tokens.token)
                    fields["extra_headers"]["Authorization"] = f"Bearer {token}"
                completion = await exchange(self._chat, prompt, fields)
        except Exception as error:
            raise fault_of(error, self._model) from error
        thoughts = completion.thoughts if len(completion.thoughts) <= _LONGEST_THOUGHTS else ""
        return replace(completion, thoughts=thoughts, limit=dialect.output_tokens)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _key(self) -> str:
        # The SDK insists on one.
        return self._model.api_key.get_secret_value() if self._model.api_key else "none"

    def _headers(self) -> dict[str, Any]:
        own = {name.title(): text.get_secret_value() for name, text in self._model.headers.items()}
        # A gateway that takes its key in another header would refuse a made-up one in this.
        return own if self._model.api_key or not own else {"Authorization": openai.omit, **own}
