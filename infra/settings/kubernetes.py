"""The Kubernetes clusters that are read."""

from collections.abc import Mapping

from pydantic import Field

from domain.places import Place, level_of, place_of
from infra.settings.section import LocalPath, Period, Section
from infra.settings.services import Count, LabelName


class ClusterSettings(Section):
    # Default: the pod's own ServiceAccount, else $KUBECONFIG, else ~/.kube/config.
    kubeconfig: LocalPath | None = None
    context: str | None = None


class KubernetesSettings(ClusterSettings):
    # By the value of an alert's `cluster_label`. With any here, no other value is looked into.
    clusters: dict[str, ClusterSettings] = Field(default_factory=dict)
    cluster_label: LabelName = "cluster"
    # For one request, and for how long the server may be silent while others wait in line.
    timeout: Period = 5
    # Per cluster and process, over all incidents.
    max_parallel: Count = 8
    # How many containers' logs one look reads, and how many lines of each.
    max_logs: Count = 60
    log_lines: Count = 300

    def place_of(self, labels: Mapping[str, str]) -> Place:
        """With a `cluster_label` of the user's own, no other label names the cluster."""
        if self.cluster_label == "cluster":
            return place_of(labels)
        others = {name: value for name, value in labels.items() if level_of(name) != "cluster"}
        return place_of({**others, "cluster": labels.get(self.cluster_label)})

    def cluster_of(self, labels: Mapping[str, str]) -> str | None:
        """A key of `clusters`, "" for the section's own cluster, or None for an unknown one."""
        name = self.place_of(labels).get("cluster") if self.clusters else ""
        if name:
            return name if name in self.clusters else None
        return "" if self.has_own_cluster else None

    @property
    def has_own_cluster(self) -> bool:
        """Beside named clusters, a kubeconfig alone is only the file that they share."""
        return not self.clusters or self.context is not None

    def connection_to(self, cluster: str) -> ClusterSettings:
        own = self.clusters.get(cluster, self)
        return ClusterSettings(kubeconfig=own.kubeconfig or self.kubeconfig, context=own.context)
