"""Which service, workload or other thing a set of labels is about."""

import re
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from urllib.parse import urlsplit

from domain.places import SPELLINGS

SERVICE_LABELS = (
    *("service", "service_name", "app"),
    *("deployment", "statefulset", "daemonset", "pod", "job"),
)
WORKLOAD_LABELS = ("deployment", "statefulset", "daemonset", "job_name", "pod")
# These name a machine or a database. A fault there reaches the alert.
PLACE_LABELS = ("node", "nodename", "host", "hostname", "instance", "database", "datname")
# Their values say who is told, or where. That a service has the same name is chance.
NO_SUBJECTS = {
    *("alertname", "severity", "priority", "team", "owner", "squad", "receiver", "channel"),
    *("prometheus", "monitor", "container", "endpoint", "job"),
    *(name for names in SPELLINGS.values() for name in names),
}
# Of a question such as "why can't A reach B?": the address of B.
CALLEE_LABEL = "tocsin_callee"
# With this label and no namespace, every namespace that shows trouble is looked into.
WHOLE_CLUSTER = {"tocsin_scope": "cluster"}

# Kubernetes draws the random parts of a pod's name from letters that spell no words.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
POD_SUFFIX = rf"-(?:(?:{_RANDOM}{{6,10}}-|[0-9]{{8,}}-)?{_RANDOM}{{5}}|[0-9]+)"
# These report on many others, so their name on a series says only who did the measuring. The last
# are the jobs of Prometheus' own example for Kubernetes, each of which scrapes a whole cluster.
_EXPORTERS = re.compile(
    r"kube.state.metrics|kubelet|cadvisor|blackbox|pushgateway"
    r"|(?:node|windows|snmp|ipmi|process|cloudwatch|stackdriver|certificate).exporter"
    r"|^kubernetes-(?:pods|nodes|services?|endpoints|ingresses|apiservers)(?:-|$)"
)
# Where `job` is one of these, `pod` and the like name what is measured, even another exporter.
_OF_WORKLOADS = re.compile(r"kube.state.metrics|kubelet|cadvisor")
# In the spellings of Prometheus, OpenTelemetry, Datadog, Google Cloud and CloudWatch.
_CONTROLLERS = (
    *("deployment", "statefulset", "daemonset", "cronjob", "workload", "horizontalpodautoscaler"),
    *("k8s_deployment_name", "k8s_statefulset_name", "k8s_daemonset_name"),
    *("kube_deployment", "kube_stateful_set", "kube_daemon_set", "kube_cronjob"),
)
# Their values end in a number or in random letters.
_INSTANCES = (
    *("job_name", "kube_job", "exported_pod", "pod"),
    *("pod_name", "k8s_pod_name", "kubernetes_pod_name", "PodName"),
)
_OTHER_THINGS = ("persistentvolumeclaim", "ingress", "table", *PLACE_LABELS, "resource")
# All that `thing_of` reads by default.
THING_LABELS = tuple(dict.fromkeys((*SERVICE_LABELS, *_CONTROLLERS, *_INSTANCES, *_OTHER_THINGS)))


def workload_of(pod: str) -> str:
    match = re.fullmatch(rf"(.+?){POD_SUFFIX}", pod)
    return match[1] if match else pod


def host_of(target: str) -> str | None:
    """The host of an instance or a URL. Loopback names no machine."""
    try:
        host = urlsplit(target if "//" in target else f"//{target}").hostname
    except ValueError:
        return None
    try:
        return None if host == "localhost" or ip_address(host or "").is_loopback else host
    except ValueError:
        return host


def is_exporter(name: str) -> bool:
    return bool(_EXPORTERS.search(name))


def service_named(labels: Mapping[str, str], names: Sequence[str]) -> str | None:
    for name in names:
        if (value := labels.get(name)) and not _is_measurer(name, value, labels):
            return workload_of(value) if name == "pod" else value
    return None


def workload_named(
    labels: Mapping[str, str], service_labels: Sequence[str] = SERVICE_LABELS
) -> str | None:
    """The service or workload that an alert is about, which is the same for all its pods."""
    workloads = (*_CONTROLLERS, *_INSTANCES)
    services = [name for name in service_labels if name not in (*workloads, "job")]
    jobs = ["job"] if "job" in service_labels and labels.get("job") != "node" else []
    is_of_workload = _OF_WORKLOADS.search(labels.get("job", ""))
    for name in (*workloads, *services) if is_of_workload else (*services, *workloads, *jobs):
        value = labels.get(name, "")
        # One job scrapes the exporters of many servers, such as every Redis.
        is_of_server = "exporter" in value and not is_of_workload
        if value and not is_of_server and not _is_measurer(name, value, labels):
            return workload_of(value) if name in _INSTANCES else value
    return None


def thing_of(
    labels: Mapping[str, str], service_labels: Sequence[str] = SERVICE_LABELS
) -> str | None:
    """What an alert is about: its workload, or else a volume, table, machine or probed address."""
    others = filter(None, map(labels.get, _OTHER_THINGS))
    return workload_named(labels, service_labels) or next(others, None)


def is_about_state(labels: Mapping[str, str]) -> bool:
    """Whether an alert is about the state of pods, such as a crash loop, and not their requests."""
    of_pods = (*_CONTROLLERS, *_INSTANCES, "replicaset", "persistentvolumeclaim")
    is_scraped = service_named(labels, ("service", "service_name", "app", "job"))
    return any(map(labels.get, of_pods)) and not is_scraped


def _is_measurer(name: str, value: str, labels: Mapping[str, str]) -> bool:
    job = _OF_WORKLOADS.search(labels.get("job", ""))
    if job and name in (*_CONTROLLERS, *_INSTANCES):
        return job[0] in value and name == "pod"
    return is_exporter(value)
