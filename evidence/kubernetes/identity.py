"""Whether a cluster that the settings do not name is the one that an alert is from."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from domain.errors import SourceUnavailable
from domain.labels import workload_of
from domain.places import Place, envs_in, place_in_words, words_in
from domain.wording import clipped
from evidence.kubernetes.live import LiveCluster
from evidence.kubernetes.objects import Object, dig, name_of

_NAME_LABELS = (
    *("alpha.eksctl.io/cluster-name", "eks.amazonaws.com/cluster-name"),
    *("kops.k8s.io/cluster-name", "cluster.x-k8s.io/cluster-name"),
)
_REGION_LABEL = "topology.kubernetes.io/region"
_POD_LABELS = ("exported_pod", "pod", "pod_name", "k8s_pod_name", "kubernetes_pod_name")
# Installers give these to every cluster, and its context.
_EMPTY_WORDS = {"kubernetes", "k8s", "cluster", "local", "default", "admin", "context", "kind"}


@dataclass(frozen=True)
class Identity:
    # From the kubeconfig. A person chose them, and may call the cluster something else in alerts.
    nicknames: list[str]
    # Those of the kubeconfig's other clusters.
    strangers: list[str]
    # What the cluster says of itself.
    names: list[str]
    regions: list[str]
    nodes: frozenset[str]

    @classmethod
    async def read(cls, cluster: LiveCluster) -> "Identity":
        nodes, kubeadm = await asyncio.gather(
            _items(cluster, "Node"), _items(cluster, "ConfigMap", "kube-system", "kubeadm-config")
        )
        labels = [dig(node, "metadata", "labels") or {} for node in nodes]
        names = {own.get(label, "") for own in labels for label in _NAME_LABELS}
        names |= {one.get("clusterName", "") for one in kubeadm}
        nicknames, strangers = await asyncio.to_thread(cluster.kubeconfig_names)
        return cls(
            [name for name in dict.fromkeys(map(_bare, nicknames)) if _words(name)],
            list(map(_bare, strangers)),
            sorted(filter(_words, names)),
            sorted({own.get(_REGION_LABEL, "") for own in labels} - {""}),
            frozenset(map(name_of, nodes)),
        )

    def is_from_here(self, place: Place) -> bool | None:
        """None where the names do not tell."""
        known, region = [*self.names, *self.nicknames], place.get("region", "")
        wanted = _words(_bare(place.get("cluster", "")))
        if wanted in map(_words, known):
            return True
        if self.regions and all(_differ(_words(region), _words(one)) for one in self.regions):
            return False
        if "cluster" not in place:
            # One cluster may hold several environments, so its name rules none out.
            envs = set().union(*map(envs_in, known))
            env = envs_in(place.get("env", "")) - envs_in(place.get("namespace", ""))
            return None if envs and env and not envs & env else True
        if wanted and wanted in map(_words, self.strangers):
            return False
        if not all(_differ(wanted, _words(name)) for name in known):
            return None
        # `prod-eu` and `prod-us` are names of one scheme. `main` may be either.
        is_of_one_scheme = any(
            wanted & _words(name) or (envs_in(name) and envs_in(place["cluster"]))
            for name in self.nicknames
        )
        return False if self.names or is_of_one_scheme else None


async def doubt_about(
    cluster: LiveCluster, identity: Identity, place: Place, labels: Mapping[str, str]
) -> str | None:
    """Why the alert may be from another cluster, if it may. Raises SourceUnavailable if it is."""
    fits = identity.is_from_here(place)
    if fits or await _has_pod(cluster, place, labels):
        return None
    # Every cluster may have a worker-1, but not an ip-10-0-4-17.
    node = labels.get("node", "")
    if fits is None and node in identity.nodes and len(re.findall(r"\d", node)) > 3:
        return None
    there = clipped(place_in_words(place | Place(namespace="")), 160)
    here = ", ".join([*identity.names[:1], *identity.nicknames[:1], *identity.regions[:1]])
    mend = "If it is, name it under kubernetes.clusters." if "cluster" in place else ""
    if fits is False:
        reason = f"the alert is from {there}, and the connected cluster is {here or 'another'}."
        raise SourceUnavailable(f"{reason} {mend.replace('it is', 'they are one')}".strip())
    looked = f"looked in the connected cluster{here and f' ({here})'}"
    return f"{looked}, which may not be the alert's ({there}). {mend}".strip()


async def _has_pod(cluster: LiveCluster, place: Place, labels: Mapping[str, str]) -> bool:
    """Only a name with random letters tells: each cluster may have its `db-0`."""
    for label in _POD_LABELS:
        name = labels.get(label, "")
        is_unique = workload_of(name) != name and not re.search(r"-\d+$", name)
        # Beside `exported_pod`, `pod` is the exporter's, which runs in the same cluster.
        namespace = (label == "pod" and labels.get("namespace")) or place.get("namespace")
        pods = await _items(cluster, "Pod", namespace, name) if name else []
        if any(is_unique or one["metadata"].get("uid") == labels.get("uid") for one in pods):
            return True
    return False


async def _items(
    cluster: LiveCluster, kind: str, namespace: str | None = None, name: str = ""
) -> list[Object]:
    """Empty if they cannot be read, which leaves the question open."""
    with suppress(SourceUnavailable):
        return await cluster.items(kind, namespace, name and f"metadata.name={name}")
    return []


def _bare(name: str) -> str:
    """Without the account, project or user that EKS, GKE, kubeadm and eksctl put around it."""
    return re.sub(r"^arn:.*/|^gke_[^_]+_[^_]+_|^.*@|\.[^.]+\.eksctl\.io$", "", name)


def _words(name: str) -> set[str]:
    return words_in(name) - _EMPTY_WORDS


def _differ(one: set[str], other: set[str]) -> bool:
    """`prod` may be short for `acme-prod-eu`."""
    return bool(one - other and other - one)
