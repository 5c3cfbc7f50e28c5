"""Each model, by one real request through the client that workers use."""

import time

from evidence.checks import CheckResult
from infra.models.client import ModelClient
from infra.models.exchange import Completion, FaultKind, ModelFault, Prompt, Tokens
from infra.settings.models import ModelSettings
from observability.prices import cost_nano

_PATIENCE = 30
_PROMPT = Prompt([{"role": "user", "content": "Say ok."}])
_MENDS: dict[FaultKind, str] = {
    "busy": "Check {0}.base_url, and that the server runs and is not over its limits.",
    "closed": "Check {0}.api_key (or OPENAI_API_KEY), {0}.model and {0}.base_url.",
    "hung": "Check the server's load; a local model may still be loading.",
    "broken": "{0}.base_url must be an OpenAI-compatible endpoint; most end in /v1.",
    "too_long": "Give the model a larger context.",
    "rejected": "Check {0}.model, {0}.temperature and {0}.extra_body.",
}


async def check_model(name: str, model: ModelSettings) -> list[CheckResult]:
    try:
        completion, seconds = await _greet(model)
    except ModelFault as fault:
        return [
            CheckResult(name, "fail", f"{model.model} {fault}", _MENDS[fault.kind].format(name))
        ]
    detail = f"{model.model} answered in {seconds:.1f} s"
    if completion.tokens is None:
        mend = "Use an endpoint that reports usage."
        return [
            CheckResult(name, "warn", f"{detail}, with no token counts: costs are unknown", mend)
        ]
    if cost_nano(model, Tokens(1, 1)) is None:
        mend = f"Set {name}.input_price and {name}.output_price, in USD per million tokens."
        return [
            CheckResult(
                name, "warn", f"{detail}; with no price, only the token caps bound it", mend
            )
        ]
    return [CheckResult(name, "ok", detail)]


async def _greet(model: ModelSettings) -> tuple[Completion, float]:
    brief = {"max_output_tokens": 16, "timeout": min(model.timeout, _PATIENCE)}
    client = ModelClient(model.model_copy(update=brief))
    began = time.monotonic()
    try:
        return await client.complete(_PROMPT), time.monotonic() - began
    finally:
        await client.aclose()
