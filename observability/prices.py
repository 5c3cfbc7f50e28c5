"""What a call costs: by the prices in the settings, else by the genai-prices library."""

from contextlib import suppress
from decimal import Decimal

from domain.usage import NANO
from infra.models.exchange import Completion, ModelFault, Prompt, Tokens
from infra.settings.models import ModelSettings
from infra.store.ledger import CallOutcome, WorstCase


def worst_case(model: ModelSettings, prompt: Prompt, output_tokens: int) -> WorstCase:
    sent = prompt.most_tokens
    # A provider may write the whole prompt to its cache unasked, and charge more for that.
    costs = [cost_nano(model, Tokens(sent, output_tokens, 0, kept)) for kept in (0, sent)]
    return WorstCase(sent + output_tokens, max(costs, key=lambda cost: cost or 0))


def outcome_of(model: ModelSettings, result: Completion | ModelFault, ms: int) -> CallOutcome:
    """What the ledger is told of a request. A fault's text must be masked already."""
    if isinstance(result, ModelFault):
        return CallOutcome(
            state="unanswered" if result.may_be_billed else "rejected", ms=ms, error=str(result)
        )
    outcome = CallOutcome(state="answered", ms=ms)
    if tokens := result.tokens:
        outcome["input_tokens"], outcome["output_tokens"] = tokens.input, tokens.output
        outcome["cached_tokens"] = tokens.cached
        if (cost := cost_nano(model, tokens)) is not None:
            outcome["cost_nano"] = cost
    return outcome


def cost_nano(model: ModelSettings, tokens: Tokens) -> int | None:
    """Billionths of a dollar, or None when a price is unknown."""
    sent = written = None
    if model.input_price is None or model.output_price is None:
        if (listed := _listed(model, tokens)) is None:
            return None
        sent, written = listed
    if model.input_price is not None:
        sent = _at(model.input_price, tokens.input - tokens.cached - tokens.cache_written)
        for price, count in (
            (model.cached_input_price, tokens.cached),
            (model.cache_write_price, tokens.cache_written),
        ):
            sent += _at(model.input_price if price is None else price, count)
    if model.output_price is not None:
        written = _at(model.output_price, tokens.output)
    return round(((sent or 0) + (written or 0)) * NANO)


def _at(per_million: float, count: int) -> Decimal:
    return Decimal(str(per_million)) * count / 1_000_000


def _listed(model: ModelSettings, tokens: Tokens) -> tuple[Decimal, Decimal] | None:
    # `Models` has loaded it by now; a process with no model never does.
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
        output_tokens=tokens.output,
    )
    # Behind a gateway the address names no provider, and the model's name has to.
    for url in (model.base_url, None):
        with suppress(LookupError):
            price = calc_price(usage, model.model, provider_api_url=url)
            return price.input_price, price.output_price
    return None
