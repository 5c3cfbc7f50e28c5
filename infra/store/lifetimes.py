"""The settings that scripts need to tell how long an incident lives."""

from domain.clock import millis
from infra.settings import Settings


def lifetimes(settings: Settings) -> dict[str, int]:
    retention = settings.retention
    return {
        "reopen_window": millis(settings.incidents.reopen_window),
        "stale_after": millis(settings.incidents.stale_after),
        "max_age": millis(settings.incidents.max_age),
        "second_look_after": millis(settings.incidents.second_look_after),
        "max_second_looks": settings.incidents.max_second_looks,
        "shed_after": millis(min(retention.checkpoints, retention.incidents)),
        "expire_after": millis(retention.incidents),
    }
