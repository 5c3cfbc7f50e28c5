"""Metrics, logs and the call graph of running services."""

from infra.settings.section import Section


class PrometheusSettings(Section):
    pass


class LokiSettings(Section):
    pass


class LogSettings(Section):
    pass


class ServiceSettings(Section):
    pass
