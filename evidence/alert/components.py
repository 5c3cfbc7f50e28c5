"""Names the component that an alert's labels are about."""

import re
from collections.abc import Collection, Mapping, Sequence

from domain.labels import host_of, service_named

_EXPORTER_AFFIX = re.compile(r"^prometheus[-_]|^exporter[-_]|[-_]?(exporter|metrics)s?$")
_PRODUCTS = {"pg": "postgres", "mysqld": "mysql"}
_GROUP_LABELS = ("consumergroup", "consumer_group", "group_id", "group")
DESTINATION_LABELS = (
    *("destination_workload", "destination_app"),
    *("destination_canonical_service", "destination_service_name"),
)
_NODE_LABELS = ("node", "nodename", "hostname", "host")
_NODE_METRICS = ("node_", "windows_", "instance:", "disk_", "system_")


def component_of(
    metric: str, labels: Mapping[str, str], service_labels: Sequence[str], known: Collection[str]
) -> str | None:
    """What the metric describes, which for an exporter is not the job that is scraped.

    `known` has the names that the settings use.
    """
    service = service_named(labels, service_labels)
    own_name = None if service == labels.get("job") else service
    if metric.startswith(_NODE_METRICS):
        node = next(filter(None, map(labels.get, _NODE_LABELS)), None)
        return node or own_name or host_of(labels.get("instance", "")) or labels.get("job")
    if metric.startswith("probe_"):
        target = labels.get("target") or labels.get("instance", "")
        if own_name and "blackbox" not in own_name:
            return own_name
        return host_of(target) or labels.get("job")
    if metric.startswith("kubelet_volume") and "persistentvolumeclaim" in labels:
        return labels["persistentvolumeclaim"]
    if metric.startswith("istio_") and (callee := service_named(labels, DESTINATION_LABELS)):
        return callee
    if "consumer" in metric and (group := next(filter(None, map(labels.get, _GROUP_LABELS)), None)):
        return group
    if metric == "up":
        return service or labels.get("job")
    if service and "exporter" in service:
        return _watched(_EXPORTER_AFFIX.sub("", service) or metric.partition("_")[0], labels, known)
    return service or labels.get("sloth_service")


def _watched(name: str, labels: Mapping[str, str], known: Collection[str]) -> str:
    """One job scrapes the exporters of many servers, so the instance may say more."""
    product = _PRODUCTS.get(name, name)
    host = (host_of(labels.get("instance", "")) or "").partition(".")[0]
    if listed := next((one for one in (host, name, product) if one in known), None):
        return listed
    return host if product in host and "exporter" not in host else product
