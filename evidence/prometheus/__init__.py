"""Asking Prometheus, and reading its series and an alert's link. Several sources share it."""

from functools import partial
from typing import TYPE_CHECKING

from infra.settings.services import PrometheusSettings

if TYPE_CHECKING:
    from evidence.prometheus.client import Prometheus
    from evidence.sources import Sources


def shared_prometheus(settings: PrometheusSettings, sources: "Sources") -> "Prometheus":
    from evidence.prometheus.client import Prometheus

    return sources.shared("prometheus", partial(Prometheus, settings))
