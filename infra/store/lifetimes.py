"""The settings that scripts need to tell how long an incident lives."""

from domain.clock import millis
from infra.settings import Settings


def lifetimes(settings: Settings) -> dict[str, int]:
    retention = settings.retention
    return {
        "reopen_window": millis(settings.incidents.reopen_window),
        "stale_after": millis(settings.incidents.stale_after),
        "shed_after": millis(min(retention.checkpoints, retention.incidents)),
        "expire_after": millis(retention.incidents),
    }
