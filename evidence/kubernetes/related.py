"""Objects that are read only when something leads to them: custom resources, budgets and roles."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from domain.errors import SourceUnavailable
from evidence.kubernetes.causes.controllers import autoscalers_of
from evidence.kubernetes.cluster import BUILT_IN, Cluster, NotRecorded, Resource
from evidence.kubernetes.conditions import Reference, Trouble, owners_of, references_in, trouble_of
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, name_of
from evidence.kubernetes.workloads import Workload

# How many lists of custom resources one look may ask for.
MOST_LISTS = 40
# From a certificate to its challenge there are three steps.
DEEPEST = 4
ROUTING_GROUP = "gateway.networking.k8s.io"
_ADD_ONS = (ROUTING_GROUP, "snapshot.storage.k8s.io")


def is_custom(group: str | None) -> bool:
    return bool(group and "." in group and (group in _ADD_ONS or not group.endswith(".k8s.io")))


def group_of(item: Object) -> str:
    return str(item.get("apiVersion", "")).rpartition("/")[0]


@dataclass
class Related:
    cluster: Cluster
    may_enter: Callable[[str], bool]
    # By kind and namespace, which is None for the whole cluster.
    lists: dict[tuple[Resource, str | None], list[Object]] = field(default_factory=dict)
    # Why a kind that something led to could not be read.
    gaps: dict[str, str] = field(default_factory=dict)
    # Why any kind could not be read.
    failures: dict[Resource, str] = field(default_factory=dict)
    _custom: list[Resource] = field(default_factory=list)
    _asked: set[tuple[Resource, str | None]] = field(default_factory=set)
    # Those that are known only by their warnings, by namespace.
    _unread: dict[str, list[Object]] = field(default_factory=dict)

    async def read(self, resource: Resource, namespace: str | None, *, is_led: bool = True) -> bool:
        """Whether it has been read. A kind that nothing led to leaves no gap."""
        key = resource, namespace if resource.is_namespaced else None
        # A reference may hold any text, and a recording makes a folder of it.
        if key[1] and not re.fullmatch(r"[a-z0-9-]{1,63}", key[1]):
            return False
        if key in self._asked or (key[1] and not self.may_enter(key[1])):
            return key in self.lists
        if resource.key not in BUILT_IN and len(self._asked) >= MOST_LISTS:
            self.gaps["more custom resources"] = f"only {MOST_LISTS} kinds are read"
            return False
        self._asked.add(key)
        try:
            self.lists[key] = await self.cluster.items(*key)
        except SourceUnavailable as error:
            if not isinstance(error, NotRecorded):
                self.failures[resource] = str(error)
                if is_led:
                    self.gaps[resource.plural] = str(error)
        return key in self.lists

    def built_in(self, kind: str, namespace: str | None = None) -> list[Object] | None:
        """None if they were not read."""
        return self.lists.get((BUILT_IN[kind], namespace))

    def custom(self, namespace: str | None) -> list[Object]:
        read = (
            v for (one, at), v in self.lists.items() if at == namespace and is_custom(one.group)
        )
        return [item for items in read for item in items] + self._unread.get(namespace or "", [])

    def find(self, reference: Reference, namespace: str | None) -> Object | None:
        near = [*self.custom(reference.namespace or namespace), *self.custom(None)]
        same = (one for one in near if (one["kind"], name_of(one)) == reference[:2])
        return next((one for one in same if reference.group in (None, group_of(one))), None)

    def owners(self, namespace: Namespace, workload: Workload) -> list[Object]:
        """The custom resources that make it or scale it, the nearest first."""
        found: list[Object] = []
        waiting = _owner_references(namespace, workload)
        while waiting:
            owner = self.find(waiting.pop(0), namespace.name)
            if owner and not any(owner is one for one in found):
                found.append(owner)
                waiting += owners_of(owner)
        return found

    def trouble(self, namespace: Namespace, item: Object) -> Trouble | None:
        warnings = [one for one in namespace.events(item) if one.reason != "Killing"]
        return trouble_of(item, warnings, namespace.now)

    async def follow(
        self,
        namespace: Namespace,
        workloads: Iterable[Workload],
        wanted: Callable[[Resource], bool],
        labels: Mapping[str, str],
    ) -> None:
        """Reads owners, what has warnings and the `wanted` kinds, then what those name."""
        with suppress(SourceUnavailable):  # the warnings are still there to be read
            self._custom = [one for one in await self.cluster.resources() if is_custom(one.group)]
        warned = _warned_of(namespace)
        led = [one for workload in workloads for one in _owner_references(namespace, workload)]
        led += (Reference(one["kind"], name_of(one), group_of(one)) for one in warned)
        await self._read_named(led, namespace.name)
        await self._try(self._hinted(labels), namespace.name, is_led=True)
        await self._try(filter(wanted, self._custom), namespace.name)
        read = {(one.kind, one.group) for one, at in self.lists if at == namespace.name}
        self._unread[namespace.name] = [i for i in warned if (i["kind"], group_of(i)) not in read]

        for _ in range(DEEPEST):
            before, known = len(self._asked), self.custom(namespace.name)
            ill = [one for one in known if self.trouble(namespace, one)]
            led = [one for item in known for one in owners_of(item)]
            led += (one for item in ill for one in references_in(item))
            await self._read_named(led, namespace.name)
            # What an object owns is of its own group, and only names its owner.
            groups = tuple({group_of(one) for one in ill})
            kin = (one for one in self._custom if one.has_status and one.group.endswith(groups))
            await self._try(kin, namespace.name)
            if len(self._asked) == before:
                break

    async def _read_named(self, references: Iterable[Reference], namespace: str) -> None:
        kinds = dict.fromkeys((one.kind, one.group, one.namespace) for one in references)
        await asyncio.gather(
            *(
                self.read(resource, at or namespace)
                for kind, group, at in kinds
                for resource in self._custom
                if resource.kind == kind and group in (None, resource.group)
                if group or kind not in BUILT_IN
            )
        )

    async def _try(
        self, resources: Iterable[Resource], namespace: str, *, is_led: bool = False
    ) -> None:
        """Rights go by group, so one that is refused is asked no further."""

        async def read_group(own: list[Resource]) -> None:
            if await self.read(own[0], namespace, is_led=is_led):
                await asyncio.gather(*(self.read(r, namespace, is_led=is_led) for r in own[1:]))

        ordered = sorted((one for one in resources if one.is_namespaced), key=lambda r: r.group)
        groups = groupby(ordered, key=lambda one: one.group)
        await asyncio.gather(*(read_group(list(own)) for _, own in groups))

    def _hinted(self, labels: Mapping[str, str]) -> list[Resource]:
        """An alert about a custom resource has its kind in a label, or its maker's in its name."""
        words = {word.lower() for pair in labels.items() for word in pair}
        rule = re.sub("[^a-z]", "", labels.get("alertname", "").lower())
        return [
            one
            for one in self._custom
            if one.kind.lower() in words - {"service", "cluster", "prometheus"}
            or ("name" in labels and rule.startswith(one.group.replace("-", "")[:4]))
        ]


def _owner_references(namespace: Namespace, workload: Workload) -> list[Reference]:
    scalers = autoscalers_of(namespace, workload)
    owned = [workload.item, *workload.children[:1], *(p.item for p in workload.pods[:1]), *scalers]
    return [one for item in owned for one in owners_of(item) if is_custom(one.group)]


def _warned_of(namespace: Namespace) -> list[Object]:
    """Custom resources, with no more than their names."""
    subjects = (one.get("involvedObject") or one.get("regarding") for one in namespace.all("Event"))
    found = {
        (about.get("apiVersion"), about["kind"], about["name"])
        for about in subjects
        if about and is_custom(group_of(about)) and about.get("kind") and about.get("name")
    }
    return [
        {
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": name, "namespace": namespace.name},
        }
        for version, kind, name in sorted(found)
    ]
