"""Models, the choice between them and what they may spend."""

import os
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    NonNegativeInt,
    PositiveInt,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)

from domain.incidents import RiskLevel
from domain.reports import Route
from infra.settings.connection import ConnectionSettings
from infra.settings.section import Headers, LabelMatch, OneOrMany, Period, Seconds, Section, WebUrl

Tier = Literal["cheap", "strong"]
Dollars = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]

OPENAI_URL = "https://api.openai.com/v1"
_OPENAI_MODELS = {"cheap": {"model": "gpt-6-luna"}, "strong": {"model": "gpt-6.2-sol"}}


def _standard_key() -> SecretStr | None:
    return SecretStr(key) if (key := os.environ.get("OPENAI_API_KEY")) else None


def _takes_standard_key(base_url: str) -> bool:
    url = urlsplit(base_url)
    if url.scheme == "https" and f".{url.hostname}".endswith(".api.openai.com"):
        return True
    named = os.environ.get("OPENAI_BASE_URL", "").strip()
    return bool(named) and base_url.rstrip("/") == named.rstrip("/")


class ModelSettings(ConnectionSettings):
    """One model behind an OpenAI-compatible endpoint."""

    model: Annotated[str, Field(min_length=1)]
    base_url: WebUrl = Field(
        default_factory=lambda: os.environ.get("OPENAI_BASE_URL") or OPENAI_URL,
        validate_default=True,
    )
    api_key: SecretStr | None = Field(default_factory=_standard_key, validate_default=True)
    # Amazon Bedrock in this region, with AWS's credentials unless `api_key` is given.
    aws_region: Annotated[str, Field(pattern=r"^[a-z]+(-[a-z]+)+-\d+$")] | None = None
    headers: Headers = Field(default_factory=dict)
    # auto: Responses at OpenAI and wherever a refusal points to it, else Chat Completions.
    api: Literal["auto", "chat", "responses"] = "auto"
    # USD per million tokens; by default, the price library's.
    input_price: Dollars | None = None
    cached_input_price: Dollars | None = None
    cache_write_price: Dollars | None = None
    output_price: Dollars | None = None
    timeout: Period = 90
    # By default it starts low, and grows for a model that reasons.
    max_output_tokens: PositiveInt | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    # Further fields of every request, such as `reasoning_effort`.
    extra_body: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _default_to_bedrock(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and (region := values.get("aws_region"))):
            return values
        url = f"https://bedrock-runtime.{region}.amazonaws.com/openai/v1"
        return {"base_url": url, "api_key": None, **values}

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        # A key read from a file often ends in a newline.
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("the key holds a character that cannot be sent in a header")
        return SecretStr(text) if text else None

    @model_validator(mode="after")
    def _keeps_standard_key_at_home(self) -> Self:
        if "api_key" not in self.model_fields_set and not _takes_standard_key(self.base_url):
            # The model is frozen, and the key must go on counting as not given.
            vars(self)["api_key"] = None
        return self


class ModelsSettings(Section):
    enabled: bool = True
    cheap: ModelSettings | None = None
    strong: ModelSettings | None = None
    # Added to the system prompt.
    instructions: Annotated[str, Field(max_length=8000)] = ""
    # How much of the findings one prompt holds.
    evidence_tokens: Annotated[int, Field(ge=100)] = 800
    retries: Annotated[int, Field(ge=0, le=10)] = 2
    # A longer Retry-After counts as an outage.
    max_retry_wait: Seconds = 20
    outage_memory: Seconds = 30
    trace_prompts: bool = False

    _are_implied: bool = PrivateAttr(default=False)

    @model_validator(mode="wrap")
    @classmethod
    def _default_to_openai(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        unnamed = isinstance(values, dict) and not values.keys() & _OPENAI_MODELS.keys()
        if not (unnamed and _standard_key()):
            return validate(values)
        models = validate(values | _OPENAI_MODELS)
        models._are_implied = True
        return models

    def if_named(self) -> Self:
        """Without the models that only `OPENAI_API_KEY` brought in."""
        return self.model_copy(update={"cheap": None, "strong": None} if self._are_implied else {})

    @property
    def configured(self) -> dict[Tier, ModelSettings]:
        tiers: dict[Tier, ModelSettings | None] = {"cheap": self.cheap, "strong": self.strong}
        return {tier: model for tier, model in tiers.items() if model and self.enabled}


class RouteRule(Section):
    """Applies when every condition that it gives holds."""

    risk: Annotated[tuple[RiskLevel, ...], OneOrMany] = ()
    match: LabelMatch = Field(default_factory=dict)
    # Any one of them, as whole words in the title, the description or the question.
    keywords: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMany] = ()
    proved: bool | None = None
    question: bool | None = None
    min_findings: NonNegativeInt = 0
    max_findings: NonNegativeInt | None = None
    min_evidence_tokens: NonNegativeInt = 0

    route: Route
    # By default the strong model gets tools unless the cause is proved.
    tools: bool | None = None
    # Whether a refused answer of the cheap model goes to the strong one.
    escalate: bool = True
    reason: str | None = None

    @model_validator(mode="after")
    def _tools_need_strong(self) -> Self:
        if self.tools and self.route != "strong":
            raise ValueError('tools = true needs route = "strong"')
        return self


class RouterSettings(Section):
    # The first that applies decides; the default policy follows them.
    rules: list[RouteRule] = Field(default_factory=list)


class BudgetSettings(Section):
    """Days are UTC. The token caps also bound models whose price is unknown."""

    per_incident_usd: Dollars = 1
    per_day_usd: Dollars = 25
    per_incident_tokens: NonNegativeInt = 300_000
    per_day_tokens: NonNegativeInt = 20_000_000
    # The part of each day's caps that only high-risk incidents may use.
    high_risk_share: Annotated[float, Field(ge=0, le=1)] = 0.2


class InvestigatorSettings(Section):
    """Caps on one run of the tool loop."""

    # Patterns for the names of the tools on offer.
    tools: Annotated[tuple[str, ...], OneOrMany] = ("*",)
    # How many open suspects get a specialist each. Below 2, one loop looks into them all.
    specialists: Annotated[int, Field(ge=0, le=5)] = 3
    max_rounds: Annotated[int, Field(ge=1, le=50)] = 8
    max_tool_calls: Annotated[int, Field(ge=1, le=100)] = 16
    max_tokens: PositiveInt = 40_000
    max_time: Period = 300
    tool_timeout: Period = 60
    max_result_tokens: Annotated[int, Field(ge=50)] = 600
    max_prompt_tokens: Annotated[int, Field(ge=1000)] = 8000
