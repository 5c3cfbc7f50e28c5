"""What Prometheus knows of the estate: targets, exporters, calls and request series. No source."""

from typing import TYPE_CHECKING

from evidence.prometheus import shared_prometheus
from infra.settings import Settings
from infra.settings.services import PrometheusSettings

if TYPE_CHECKING:
    from evidence.discovery.finder import Discovery
    from evidence.sources import Sources


def shared_discovery(
    settings: Settings, own: PrometheusSettings, sources: "Sources"
) -> "Discovery":
    from evidence.discovery.finder import Discovery

    return sources.shared("discovery", lambda: Discovery(settings, shared_prometheus(own, sources)))
