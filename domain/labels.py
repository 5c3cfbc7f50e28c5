"""Which service a set of labels is about, on an alert or on a series."""

import re
from collections.abc import Mapping, Sequence

SERVICE_LABELS = (
    *("service", "service_name", "app"),
    *("deployment", "statefulset", "daemonset", "pod", "job"),
)
WORKLOAD_LABELS = ("deployment", "statefulset", "daemonset", "job_name", "pod")
# These name a machine or a database. A fault there reaches the alert.
PLACE_LABELS = ("node", "nodename", "host", "hostname", "instance", "database", "datname")

# Kubernetes draws the random parts of a pod's name from letters that spell no words.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
POD_SUFFIX = rf"-(?:(?:{_RANDOM}{{6,10}}-|[0-9]{{8,}}-)?{_RANDOM}{{5}}|[0-9]+)"
# These report on others, so their name on a series says only who did the measuring.
_EXPORTERS = re.compile(r"kube-state-metrics|kubelet|cadvisor|node.exporter|^kubernetes-")


def workload_of(pod: str) -> str:
    match = re.fullmatch(rf"(.+?){POD_SUFFIX}", pod)
    return match[1] if match else pod


def is_exporter(name: str) -> bool:
    return bool(_EXPORTERS.search(name))


def service_named(labels: Mapping[str, str], names: Sequence[str]) -> str | None:
    for name in names:
        if (value := labels.get(name)) and not is_exporter(value):
            return workload_of(value) if name == "pod" else value
    return None
