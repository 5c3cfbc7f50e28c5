"""Sorts what a request can raise by what is worth doing about it."""

import re

import openai

from domain.masking import MASK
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
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError")


def fault_of(error: Exception, model: ModelSettings) -> ModelFault:
    if isinstance(error, openai.APIStatusError):
        detail = _detail(error, model)
        message = f"answered HTTP {error.status_code}" + (f": {detail}" if detail else "")
        wait = seconds_asked(error.response.headers.get("retry-after"))
        return ModelFault(_kind(error), message, wait)
    if _never_sent(error):
        return ModelFault("busy", "could not be reached")
    if isinstance(error, TimeoutError | openai.APITimeoutError):
        return ModelFault("hung", f"did not answer within {model.timeout:g} s")
    if isinstance(error, openai.APIConnectionError):
        return ModelFault("broken", "dropped the connection")
    return ModelFault("broken", f"sent something that is no completion ({type(error).__name__})")


def _kind(error: openai.APIStatusError) -> FaultKind:
    status, text = error.status_code, f"{error.code} {error.message}"
    if status in (401, 402, 403, 404, 405) or "insufficient_quota" in text:
        return "closed"
    if status in (408, 409, 429):
        return "busy"
    if status == 413 or _TOO_LONG.search(text):
        return "too_long"
    return "busy" if status >= 500 and not _LACKS_FEATURE.search(text) else "rejected"


def _detail(error: openai.APIStatusError, model: ModelSettings) -> str:
    body = error.body
    text = str((body.get("message") or body) if isinstance(body, dict) else body or "")
    if model.api_key:
        text = text.replace(model.api_key.get_secret_value(), MASK)
    return text[:2000]


def _never_sent(error: BaseException) -> bool:
    cause = error.__cause__
    return type(error).__name__ in _NEVER_SENT or (cause is not None and _never_sent(cause))
