"""Sorts what a request can raise by what is worth doing about it."""

import json
import re
from typing import Any

import openai

from domain.masking import MASK
from domain.wording import cut
from infra.models.exchange import FaultKind, ModelFault
from infra.retry_after import seconds_asked
from infra.settings.models import ModelSettings

_TOO_LONG = re.compile(
    r"context.?(?:length|window|size)|maximum context|too many (?:input )?tokens"
    r"|(?:prompt|input|request) (?:is )?too (?:long|large)|input tokens exceed",
    re.I,
)
# llama.cpp and some gateways answer 500 to a feature that they lack.
_LACKS_FEATURE = re.compile(r"response.format|json.schema|tools param|support tools", re.I)
# Gemini and xAI answer a bad key with 400, and Anthropic an empty account.
_CLOSED = re.compile(
    r"insufficient_quota|credit balance|(?:invalid|incorrect|valid|missing).api.?key"
    r"|api.?key.(?:is )?(?:not valid|invalid|expired)",
    re.I,
)
_SHORTEST_REAL_KEY = 8
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")


async def restore_status(response: Any) -> None:
    """A hook of the HTTP client. OpenRouter sends 200 before it knows, and an error after it."""
    if response.status_code != 200 or b'"error"' not in await response.aread():
        return
    try:
        body = json.loads(response.content)
    except ValueError:
        return
    # With usage beside it, the request was worked on and may be billed.
    if (
        isinstance(body, dict)
        and body.get("error")
        and not (body.get("usage") or body.get("choices"))
    ):
        code = str(body["error"].get("code")) if isinstance(body["error"], dict) else ""
        response.status_code = int(code) if re.fullmatch(r"[45]\d\d", code) else 502


def fault_of(error: Exception, model: ModelSettings) -> ModelFault:
    if isinstance(error, ModelFault):
        return ModelFault(error.kind, _without_keys(str(error), model))
    if isinstance(error, openai.APIStatusError):
        detail = _detail(error, model)
        message = f"answered HTTP {error.status_code}" + (f": {detail}" if detail else "")
        wait = seconds_asked(error.response.headers.get("retry-after"))
        return ModelFault(_kind(error, detail), message, wait, error.status_code)
    if _never_sent(error):
        return ModelFault("busy", "could not be reached")
    if isinstance(error, TimeoutError | openai.APITimeoutError):
        return ModelFault("hung", f"did not answer within {model.timeout:g} s")
    if isinstance(error, openai.APIConnectionError):
        return ModelFault("broken", "dropped the connection")
    return ModelFault("broken", f"sent something that is no completion ({type(error).__name__})")


def _kind(error: openai.APIStatusError, detail: str) -> FaultKind:
    status, text = error.status_code, f"{error.code} {error.message} {detail}"
    if status in (401, 402, 403, 404, 405) or _CLOSED.search(text):
        return "closed"
    if status in (408, 409, 429):
        return "busy"
    if status == 413 or _TOO_LONG.search(text):
        return "too_long"
    return "busy" if status >= 500 and not _LACKS_FEATURE.search(text) else "rejected"


def _detail(error: openai.APIStatusError, model: ModelSettings) -> str:
    body: Any = error.body
    if isinstance(body, list) and body and isinstance(body[0], dict):  # Gemini's
        body = body[0].get("error")
    text = str((body.get("message") or body) if isinstance(body, dict) else body or "")
    # OpenRouter's own message is only "Provider returned error".
    if isinstance(body, dict) and isinstance(more := body.get("metadata"), dict) and "raw" in more:
        text += f": {more['raw']}"
    return cut(_without_keys(text, model), 2000)


def _without_keys(text: str, model: ModelSettings) -> str:
    for secret in filter(None, (model.api_key, *model.headers.values())):
        key = secret.get_secret_value()
        # A local server's placeholder, such as "x", is part of many words.
        whole = r"(?<![\w-]){}(?![\w-])" if len(key) < _SHORTEST_REAL_KEY else "{}"
        text = re.sub(whole.format(re.escape(key)), MASK, text)
    return re.sub(r"bedrock-api-key-[\w+/=]+", MASK, text)


def _never_sent(error: BaseException) -> bool:
    cause = error.__cause__
    return type(error).__name__ in _NEVER_SENT or (cause is not None and _never_sent(cause))
