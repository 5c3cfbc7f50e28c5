"""Names the component that the labels of an alert or a series are about."""

import re
from collections.abc import Mapping

from domain.labels import host_of, is_exporter, service_named
from domain.names import split_address
from domain.places import WIDER, level_of, with_place
from domain.query_templates import literal, quoted
from evidence.discovery.estate import Estate
from evidence.knowledge import knowledge_of
from evidence.knowledge.format import Software
from infra.settings import Settings

_EXPORTER_AFFIX = re.compile(r"^prometheus[-_]|^exporter[-_]|[-_]?(exporter|metrics)s?$")
_PRODUCTS = {"pg": "postgres", "mysqld": "mysql"}
_GROUP_LABELS = ("consumergroup", "consumer_group", "group_id", "group")
DESTINATION_LABELS = (
    *("destination_workload", "destination_app"),
    *("destination_canonical_service", "destination_service_name"),
)
_NODE_LABELS = ("node", "nodename", "hostname", "host")
NODE_METRICS = ("node_", "windows_", "instance:", "disk_", "system_")


class Components:
    def __init__(self, settings: Settings, estate: Estate | None = None) -> None:
        self.estate = estate or Estate()
        self.knowledge = knowledge_of(settings)
        self.service_labels = settings.services.labels
        # The names that the settings use.
        self.listed = {*settings.logs.files, *settings.databases}

    def of(self, metric: str, labels: Mapping[str, str]) -> str | None:
        """What the metric describes, which for an exporter is not the job that is scraped."""
        return self.subject_of(metric, labels) or self.reporter_of(metric, labels)

    def subject_of(self, metric: str, labels: Mapping[str, str]) -> str | None:
        """Another component that the software reports on, as a proxy does on a backend."""
        software = self.software_of(metric)
        about = software.targets.about if software else {}
        names = next((own for prefix, own in about.items() if metric.startswith(prefix)), ())
        return next(filter(None, map(labels.get, names)), None)

    def reporter_of(self, metric: str, labels: Mapping[str, str]) -> str | None:
        service, job = service_named(labels, self.service_labels), labels.get("job")
        own_name = None if service == job else service
        if metric.startswith(NODE_METRICS):
            node = next(filter(None, map(labels.get, _NODE_LABELS)), None)
            return node or own_name or self.host_at(labels.get("instance", "")) or job
        if metric.startswith("probe_"):
            target = labels.get("target") or labels.get("instance", "")
            if service and (own_name or service in self.listed):
                return service
            # Two ports of this machine are two servers.
            return host_of(target) or service or re.sub(r"^\w+://|/.*", "", target) or job
        if metric.startswith("kubelet_volume") and "persistentvolumeclaim" in labels:
            return labels["persistentvolumeclaim"]
        if metric.startswith("istio_") and (callee := service_named(labels, DESTINATION_LABELS)):
            return callee
        if "consumer" in metric and (group := service_named(labels, _GROUP_LABELS)):
            return group
        if metric == "up":
            return self.exporter_of(labels) or service or job
        if service and "exporter" in service:
            name = _EXPORTER_AFFIX.sub("", service) or metric.partition("_")[0]
            return self._watched(name, labels)
        return service or labels.get("sloth_service")

    def exporter_of(self, labels: Mapping[str, str]) -> str | None:
        """A name for the scraped target, if it only reports on something else."""
        name = service_named(labels, self.service_labels) or labels.get("job", "")
        if "exporter" in name or is_exporter(name):
            return name
        if (target := self.estate.target_of(labels)) and target.software:
            is_apart = target.is_exporter
        else:
            # With none of its metrics to go by: software that has no metrics of its own.
            software = self.knowledge.named(_PRODUCTS.get(name, name))
            software = software or self.knowledge.named(f"{name}-exporter")
            is_apart = bool(software and software.targets.exporter and not software.targets.itself)
            # A pod that is named for its server goes down with it.
            is_apart &= "namespace" not in with_place(labels)
        return f"{name}-exporter" if is_apart else None

    def software_of(self, metric: str) -> Software | None:
        files = self.knowledge.software
        return next((one for one in files if metric.startswith(one.recognise.metrics)), None)

    def host_at(self, instance: str) -> str:
        """The name of a target's host. An address stands in where nothing else is known."""
        address = split_address(instance)[0]
        is_named = host_of(instance) and not re.fullmatch(r"[\d.]+|\[.*", address)
        return address.lower() if is_named else self.estate.hosts.get(address, address)

    def _watched(self, name: str, labels: Mapping[str, str]) -> str:
        """One job scrapes the exporters of many servers, so the instance may say more."""
        product = _PRODUCTS.get(name, name)
        host = (host_of(labels.get("instance", "")) or "").partition(".")[0]
        if listed := next((one for one in (host, name, product) if one in self.listed), None):
            return listed
        return host if product in host and "exporter" not in host else product


def on_host_of(labels: Mapping[str, str]) -> str:
    """Matchers for every target on the host of their `instance`. Two places may share addresses."""
    patterns = {"instance": literal(split_address(labels.get("instance", ""))[0]) + "(:[0-9]+)?"}
    for name, value in sorted(labels.items()):
        if level_of(name) in WIDER and name.isidentifier():
            patterns[name] = f"{literal(value)}|"
    return ",".join(f"{name}=~{quoted(pattern)}" for name, pattern in patterns.items())
