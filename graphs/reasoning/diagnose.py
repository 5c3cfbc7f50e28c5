"""One structured call, to whichever model the router chose."""

from collections.abc import Callable

from graphs.context import ReasoningContext
from graphs.reasoning.asking import NoAnswer, ask
from graphs.reasoning.drafts import ModelAnswer, read_draft, texts_of
from graphs.reasoning.metering import Meter
from graphs.reasoning.prompts import single_prompt
from graphs.state import ReasoningState
from infra.models.exchange import Prompt
from infra.settings.models import Tier

# A run may resume on a worker with other settings.
NO_LONGER_CONFIGURED = "is no longer configured"


async def diagnose(state: ReasoningState, context: ReasoningContext) -> ReasoningState:
    tier: Tier = "strong" if state["decisions"][-1]["route"] == "strong" else "cheap"
    if tier not in context.settings.models.configured:
        return gave_nothing(state, tier, NO_LONGER_CONFIGURED, requests=0)
    meter = Meter(state, context, "diagnose", tier)
    try:
        draft = await ask_for_draft(
            meter, lambda scale: single_prompt(state, context.settings, scale)
        )
    except NoAnswer as failure:
        return gave_nothing(state, tier, str(failure), requests=meter.spent["requests"])
    return {"draft": dict(draft), "final_route": tier, "model_tried": True}


async def ask_for_draft(meter: Meter, build: Callable[[float], Prompt]) -> ModelAnswer:
    model, mask = meter.model.model, meter.context.settings.mask
    return await ask(meter, build, lambda reply: read_draft(texts_of(reply), model, mask))


def gave_nothing(state: ReasoningState, tier: Tier, why: str, *, requests: int) -> ReasoningState:
    return {
        "draft": None,
        "model_tried": state.get("model_tried", False) or requests > 0,
        "failed_tiers": [*state.get("failed_tiers", []), tier],
        "setbacks": [*state.get("setbacks", []), f"model: the {tier} model {why}"],
        "no_answer": f"the {tier} model {why}",
    }
