"""Variants to compare on the same incidents."""

from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from domain.reports import ROUTES, Route
from infra.settings.models import (
    Dollars,
    InvestigatorSettings,
    ModelSettings,
    RouterSettings,
    Tier,
)
from infra.settings.section import Section

# The settings as they are, and the group of every incident that no variant takes.
CONTROL = "control"


class VariantModels(Section):
    """A model that names no `base_url` is asked at the address of the one it replaces."""

    cheap: ModelSettings | None = None
    strong: ModelSettings | None = None
    instructions: Annotated[str, Field(max_length=8000)] | None = None
    evidence_tokens: Annotated[int, Field(ge=100)] | None = None


class VariantSettings(Section):
    """What it leaves out stays as in the main settings."""

    # Of new incidents. With none, the variant is only for replays.
    share: Annotated[float, Field(ge=0, le=1)] = 0
    # Short for a router whose one rule takes this route and never escalates.
    route: Route | None = None
    router: RouterSettings | None = None
    models: VariantModels = Field(default_factory=VariantModels)
    investigator: InvestigatorSettings | None = None

    @model_validator(mode="after")
    def _one_policy(self) -> Self:
        if self.route and self.router:
            raise ValueError("give route or router, not both")
        return self


class ExperimentSettings(Section):
    variants: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]{0,39}$")], VariantSettings] = (
        Field(default_factory=dict)
    )
    # With fewer scored cases than this, nothing is ranked.
    min_cases: Annotated[int, Field(ge=2)] = 10
    replay_cap_usd: Dollars = 2
    judge: Tier = "strong"

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if (total := round(sum(variant.share for variant in self.variants.values()), 9)) > 1:
            raise ValueError(f"the variants' shares add up to {total:g}, which is more than 1")
        return self

    @cached_property
    def known(self) -> dict[str, VariantSettings]:
        """The configured variants, and those that need no configuring."""
        routes: dict[str, VariantSettings] = {name: VariantSettings(route=name) for name in ROUTES}
        return {CONTROL: VariantSettings(), **routes, **self.variants}
