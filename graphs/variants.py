"""Which experiment group an incident falls in, and the settings that its group runs with."""

from hashlib import blake2b
from typing import Any

from pydantic import BaseModel

from infra.settings import Settings
from infra.settings.connection import ConnectionSettings
from infra.settings.experiments import CONTROL, VariantSettings
from infra.settings.models import ModelSettings, RouterSettings, RouteRule

# In the route decision of a pinned trial whose worker has the variant otherwise, or not at all.
STALE = "this worker's settings do not have the variant as it was asked for"


def assign(settings: Settings, incident_id: str) -> str | None:
    """The same in every process. None when no variant takes a share of incidents."""
    live = sorted(
        (name, each.share) for name, each in settings.experiments.variants.items() if each.share
    )
    if not live:
        return None
    point = int.from_bytes(blake2b(incident_id.encode(), digest_size=6).digest()) / 2**48
    for name, share in live:
        if point < share:
            return name
        point -= share
    return CONTROL


def pinned(name: str, variant: VariantSettings) -> str:
    """A name that only this very definition answers to, as workers may not have been restarted."""
    defined = variant.model_dump_json(exclude_unset=True, exclude={"share"})
    return f"{name}@{blake2b(defined.encode(), digest_size=3).hexdigest()}"


def settings_for(settings: Settings, variant: str | None) -> Settings:
    """An incident may outlive its variant's section; it then runs with the main settings."""
    if variant is None:
        return settings
    name, is_pinned, _ = variant.partition("@")
    defined = settings.experiments.known.get(name)
    if defined and variant in (name, pinned(name, defined)):
        return _apply(settings, defined)
    if not is_pinned:
        return settings
    refusal = RouterSettings(rules=[RouteRule(route="none", reason=STALE)])
    return settings.model_copy(update={"router": refusal})


def _apply(settings: Settings, variant: VariantSettings) -> Settings:
    models = {name: value for name, value in variant.models if value is not None}
    for tier in models.keys() & {"cheap", "strong"}:
        models[tier] = _in_place_of(getattr(settings.models, tier), models[tier])
    changes: dict[str, BaseModel] = {"models": settings.models.model_copy(update=models)}
    if variant.router:
        changes["router"] = variant.router
    if variant.route:
        rule = RouteRule(route=variant.route, escalate=False, reason="the variant's one route")
        changes["router"] = RouterSettings(rules=[rule])
    if variant.investigator:
        caps = _given(variant.investigator)
        changes["investigator"] = settings.investigator.model_copy(update=caps)
    return settings.model_copy(update=changes)


def _in_place_of(main: ModelSettings | None, model: ModelSettings) -> ModelSettings:
    """A key never follows to another address, nor a price to another model."""
    given = _given(model)
    if main is None or given.get("base_url", main.base_url) != main.base_url:
        return model
    if model.model == main.model:
        return main.model_copy(update=given)
    shared = ("base_url", "api_key", "aws_region", "headers", *ConnectionSettings.model_fields)
    return model.model_copy(update={name: getattr(main, name) for name in shared} | given)


def _given(section: BaseModel) -> dict[str, Any]:
    return {name: getattr(section, name) for name in section.model_fields_set}
