"""Each model, by one real request through the client that workers use."""

import time

from evidence.checks import CheckResult
from evidence.tools import text_parameters
from infra.models.client import ModelClient
from infra.models.exchange import Completion, FaultKind, ModelFault, Prompt, Tokens
from infra.settings.models import ModelSettings
from observability.prices import cost_nano

_PATIENCE = 30
_GREETING = Prompt([{"role": "user", "content": "Say ok."}])
_TOOL = {
    "name": "ping",
    "description": "Check that a host answers.",
    "parameters": text_parameters("host"),
}
_TOOL_REQUEST = Prompt(
    [{"role": "user", "content": "Call the tool ping for the host db."}],
    tools=[{"type": "function", "function": _TOOL}],
)
_MENDS: dict[FaultKind, str] = {
    "busy": "Check {0}.base_url, and that the server runs and is not over its limits.",
    "closed": "Check {0}.api_key (or OPENAI_API_KEY), {0}.model and {0}.base_url.",
    "hung": "Check the server's load; a local model may still be loading.",
    "broken": "{0}.base_url must be an OpenAI-compatible endpoint; most end in /v1.",
    "too_long": "Give the model a larger context.",
    "rejected": "Check {0}.model, {0}.api, {0}.temperature and {0}.extra_body.",
}
_TOOLS_MEND = 'Try {0}.api = "responses", or switch on tool calls in the server.'


async def check_model(name: str, model: ModelSettings, *, tools: bool) -> list[CheckResult]:
    try:
        completion, seconds = await _try(model, _TOOL_REQUEST if tools else _GREETING)
    except ModelFault as fault:
        if tools and fault.kind == "rejected":
            [plain] = await check_model(name, model, tools=False)
            if plain.status != "fail":
                detail = f"{model.model} takes no tools: it {fault}"
                return [CheckResult(name, "warn", detail, _TOOLS_MEND.format(name))]
        return [
            CheckResult(name, "fail", f"{model.model} {fault}", _MENDS[fault.kind].format(name))
        ]
    detail = f"{model.model} answered in {seconds:.1f} s"
    if completion.is_starved:
        detail = f"{model.model} used all {completion.limit:,} output tokens on reasoning"
        return [CheckResult(name, "fail", detail, f"Raise {name}.max_output_tokens, or unset it.")]
    if tools and not completion.tool_calls:
        detail = f"{detail}, but did not call the tool that it was asked to"
        return [CheckResult(name, "warn", detail, _TOOLS_MEND.format(name))]
    detail += ", and called a tool" if tools else ""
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


async def _try(model: ModelSettings, prompt: Prompt) -> tuple[Completion, float]:
    client = ModelClient(model.model_copy(update={"timeout": min(model.timeout, _PATIENCE)}))
    began = time.monotonic()
    try:
        return await client.complete(prompt), time.monotonic() - began
    finally:
        await client.aclose()
