"""One namespace at one moment, with the links between its objects worked out."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from domain.errors import SourceUnavailable
from evidence.kubernetes.addresses import Address, addresses_in, service_named_by
from evidence.kubernetes.cluster import RESOURCES, Cluster, NotRecorded
from evidence.kubernetes.objects import (
    Object,
    created_at,
    dig,
    each,
    has_labels,
    moment,
    name_of,
    owner_of,
)
from evidence.kubernetes.workloads import Pod, Workload

_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "ReplicaSet")
_ONLY_FOR_CLAIMS = ("PersistentVolume", "StorageClass")
# Of the Normal events, which are most, only a probe's kill says anything.
_EVENTS = ("type=Warning", "reason=Killing")
# The Normal events by which the cluster autoscaler and Karpenter tell a pod of its node.
NODE_ON_ITS_WAY = ("TriggeredScaleUp", "Nominated")
_OF_A_CRONJOB = re.compile(r"(.+)-\d{8}")


class Event(NamedTuple):
    reason: str
    message: str
    times: int
    first_at: float
    last_at: float
    # The container that it is about, if it says so.
    container: str | None


class Setting(NamedTuple):
    """A variable, a key of a ConfigMap or a command line, as far as masking has left it."""

    name: str
    value: str
    configmap: str | None = None
    # Where the port is written, if this holds only the host.
    of_port: "Setting | None" = None

    def __str__(self) -> str:
        return f"{self.name} of ConfigMap {self.configmap}" if self.configmap else self.name


@dataclass(eq=False)
class Namespace:
    name: str
    now: float
    # By kind and name. A kind that is not here could not be read.
    objects: dict[str, dict[str, Object]] = field(default_factory=dict)
    gaps: dict[str, SourceUnavailable] = field(default_factory=dict)

    @classmethod
    async def read(cls, cluster: Cluster, name: str, now: float) -> Self:
        """Raises SourceUnavailable if a live one's pods cannot be listed."""
        namespace = cls(name, now)

        async def add(kind: str, where: str = "") -> None:
            try:
                items = await cluster.items(kind, name, where)
            except SourceUnavailable as error:
                namespace.gaps[kind] = error
            else:
                namespace.objects.setdefault(kind, {}).update({name_of(i): i for i in items})

        first = [kind for kind in RESOURCES if kind not in (*_ONLY_FOR_CLAIMS, "Event")]
        await asyncio.gather(*map(add, first), *(add("Event", where) for where in _EVENTS))
        has_other = any(v for kind, v in namespace.objects.items() if RESOURCES[kind].is_namespaced)
        if (gap := namespace.gaps.get("Pod")) and not (isinstance(gap, NotRecorded) and has_other):
            raise gap
        if not all(pod.node for pod in namespace.pods):
            await asyncio.gather(*(add("Event", f"reason={one}") for one in NODE_ON_ITS_WAY))
        if namespace.all("PersistentVolumeClaim") and not all(pod.node for pod in namespace.pods):
            await asyncio.gather(*map(add, _ONLY_FOR_CLAIMS))
        return namespace

    def all(self, kind: str) -> list[Object]:
        return list(self.objects.get(kind, {}).values())

    def get(self, kind: str, name: str | None) -> Object | None:
        return self.objects.get(kind, {}).get(name or "")

    def lacks(self, kind: str, name: str) -> bool:
        """True only where the kind could be read."""
        return kind in self.objects and name not in self.objects[kind]

    @cached_property
    def pods(self) -> list[Pod]:
        return [Pod(item) for item in self.all("Pod")]

    @cached_property
    def workloads(self) -> list[Workload]:
        found: dict[tuple[str, str], Workload] = {}

        def top(item: Object) -> Workload:
            kind, name = item["kind"], name_of(item)
            for _ in range(3):
                owner = owner_of(item)
                # An operator's Deployment or StatefulSet goes by its own name, as alerts do.
                if not owner or kind not in ("Pod", "ReplicaSet", "Job", "ControllerRevision"):
                    break
                if owner[0] == "Node":  # a static pod
                    name = name.removesuffix(f"-{owner[1]}")
                    break
                template_hash = dig(item, "metadata", "labels", "pod-template-hash")
                kind, name = owner
                item = self.get(kind, name) or {}
                if not item and kind == "ReplicaSet" and template_hash:
                    kind, name = "Deployment", name.removesuffix(f"-{template_hash}")
                    item = self.get(kind, name) or {}
                elif not item and kind == "Job" and (timed := _OF_A_CRONJOB.fullmatch(name)):
                    kind, name = "CronJob", timed[1]
                    item = self.get(kind, name) or {}
            return found.setdefault((kind, name), Workload(kind, name, self.name, item))

        for kind in (*_WORKLOAD_KINDS, "ControllerRevision"):
            for item in self.all(kind):
                if (workload := top(item)).item is not item:
                    workload.children.append(item)
        for pod in self.pods:
            top(pod.item).pods.append(pod)
        # An Argo Rollout with a workloadRef holds the Deployment that it stands in for at zero.
        heirs = [one for one in found.values() if one.children and one.kind not in RESOURCES]
        return [
            one
            for one in found.values()
            if one.pods or one.item.get("spec") or one in heirs
            if one.pods or one.wanted != 0 or not any(_stands_in(heir, one) for heir in heirs)
        ]

    @cached_property
    def _by_name(self) -> dict[str, Workload]:
        names = {pod.name: one for one in self.workloads for pod in one.pods}
        names |= {name_of(child): one for one in self.workloads for child in one.children}
        return names | {one.name: one for one in reversed(self.workloads)}

    def workload(self, name: str | None) -> Workload | None:
        """By its own name, or that of one of its pods, ReplicaSets or Jobs."""
        return self._by_name.get(name or "")

    @cached_property
    def _events(self) -> dict[tuple[str, str], list[Object]]:
        found = defaultdict(list)
        for item in self.all("Event"):
            about = item.get("involvedObject") or item.get("regarding") or {}
            found[about.get("kind", ""), about.get("name", "")].append(item)
        return found

    def events(self, item: Object, *reasons: str) -> list[Event]:
        """Newest first. A StatefulSet's pod does not inherit those of its namesake."""
        found, uid = [], item["metadata"].get("uid")
        for event in self._events.get((item["kind"], name_of(item)), ()):
            about = event.get("involvedObject") or event["regarding"]
            if (uid and about.get("uid", uid) != uid) or (
                reasons and event.get("reason") not in reasons
            ):
                continue
            first = moment(event, "firstTimestamp") or moment(event, "eventTime")
            last = moment(event, "series", "lastObservedTime") or moment(event, "lastTimestamp")
            last = last or first or created_at(event) or self.now
            container = about.get("fieldPath", "").partition("{")[2].rstrip("}") or None
            times = dig(event, "series", "count") or event.get("count") or 1
            message = event.get("message") or event.get("note") or ""
            found.append(
                Event(event.get("reason", ""), message, times, first or last, last, container)
            )
        return sorted(found, key=lambda event: -event.last_at)

    def last_stop(self, workload: Workload) -> float | None:
        """When a kubelet last stopped one of its pods, which may be gone by now."""
        owners = {name_of(one) for one in workload.children} | {workload.name}
        pods = (
            {"kind": kind, "metadata": {"name": name}}
            for kind, name in self._events
            if kind == "Pod" and name.rpartition("-")[0] in owners
        )
        return max((e.last_at for pod in pods for e in self.events(pod, "Killing")), default=None)

    @cached_property
    def _backends(self) -> dict[str, list[Workload]]:
        bearers = defaultdict(list)
        for workload in self.workloads:
            for label in {label for labels in workload.label_sets for label in labels.items()}:
                bearers[label].append(workload)
        found = {}
        for service in self.all("Service"):
            if selector := dig(service, "spec", "selector"):
                fewest = min((bearers[label] for label in selector.items()), key=len)
                found[name_of(service)] = [
                    one
                    for one in fewest
                    if any(has_labels(selector, labels) for labels in one.label_sets)
                    and (one.active or not one.is_batch)
                ]
        return found

    def backends(self, service: Object) -> list[Workload]:
        return self._backends.get(name_of(service), [])

    @cached_property
    def _services(self) -> dict[Workload, list[Object]]:
        found = defaultdict(list)
        for service in self.all("Service"):
            for workload in self.backends(service):
                found[workload].append(service)
        return found

    def services_of(self, workload: Workload) -> list[Object]:
        return self._services.get(workload, [])

    @cached_property
    def _by_ip(self) -> dict[str, Object]:
        found = {dig(one, "spec", "clusterIP"): one for one in self.all("Service")}
        for workload, services in self._services.items():
            for pod in workload.active:
                if not pod.spec.get("hostNetwork"):
                    found[dig(pod.item, "status", "podIP")] = services[0]
        return {ip: service for ip, service in found.items() if ip and ip != "None"}

    def service_at(self, host: str, seen_from: str | None = None) -> Object | None:
        """The Service here that a host name or an address leads to."""
        seen_from = seen_from or self.name
        name, at = service_named_by(host, seen_from) or ("", "")
        if at == self.name:
            return self.get("Service", name)
        # db-0.db is a pod behind a headless Service.
        of_pod = self.get("Service", at) if seen_from == self.name and self.workload(name) else None
        return of_pod or self._by_ip.get(host)

    def settings(self, container: Object) -> Iterator[Setting]:
        """Its variables and its command line."""

        def data(name: str) -> dict[str, str]:
            return dig(self.get("ConfigMap", name), "data") or {}

        variables: dict[str, Setting] = {}
        for source in each(container, "envFrom"):
            name, prefix = dig(source, "configMapRef", "name"), source.get("prefix", "")
            variables |= {prefix + k: Setting(prefix + k, v, name) for k, v in data(name).items()}
        for one in each(container, "env"):
            key = dig(one, "valueFrom", "configMapKeyRef") or {}
            value = one.get("value") or data(key.get("name", "")).get(key.get("key", ""), "")
            variables[one["name"]] = Setting(one["name"], value, key.get("name"))
        yield from variables.values()
        if words := [*each(container, "command"), *each(container, "args")]:
            yield Setting("its command line", " ".join(words))

    @cached_property
    def addresses(self) -> dict[Workload, dict[Address, Setting]]:
        """What each workload is set up to call, and where that is written."""
        return {workload: self._addresses_of(workload) for workload in self.workloads}

    def _addresses_of(self, workload: Workload) -> dict[Address, Setting]:
        containers = workload.containers
        # A mesh's proxy is in no template, and cannot start without its control plane.
        if stuck := next((pod for pod in workload.active if not pod.is_ready), None):
            containers += (
                one.spec for one in stuck.containers if one.is_proxy and not one.is_ready
            )
        settings = [one for container in containers for one in self.settings(container)]
        for volume in each(workload.template, "spec", "volumes"):
            name = dig(volume, "configMap", "name")
            files = dig(self.get("ConfigMap", name), "data") or {}
            settings += (Setting(key, text, name) for key, text in files.items())
        ports = {one.name: one for one in settings if one.value.isdecimal()}
        found: dict[Address, Setting] = {}
        for setting in settings:
            stem, suffix = (
                (setting.name.removesuffix("host"), "port")
                if setting.name.islower()
                else (setting.name.removesuffix("HOST"), "PORT")
            )
            for address in addresses_in(setting.name, setting.value):
                if not address.port and (port := ports.get(stem + suffix)):
                    whole = Address(address.host, int(port.value))
                    found.setdefault(whole, setting._replace(of_port=port))
                else:
                    found.setdefault(address, setting)
        return found

    def called_ports(self, service: Object) -> set[int]:
        return {
            address.port
            for caller in self.callers.get(name_of(service), ())
            for address in self.addresses[caller]
            if address.port and self.service_at(address.host) is service
        }

    @cached_property
    def callers(self) -> dict[str, list[Workload]]:
        """By the name of the Service that they are set up to call."""
        found = defaultdict(list)
        for workload, addresses in self.addresses.items():
            services = filter(None, (self.service_at(address.host) for address in addresses))
            for service in {name_of(one): one for one in services}.values():
                if workload not in self.backends(service):
                    found[name_of(service)].append(workload)
        return dict(found)


def _stands_in(heir: Workload, idle: Workload) -> bool:
    labels = dig(idle.template, "metadata", "labels")
    return bool(labels) and any(has_labels(labels, own) for own in heir.label_sets)
