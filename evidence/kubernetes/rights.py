"""Asks the API server for each right that the analysis needs."""

import asyncio

from domain.wording import listed
from evidence.checks import CheckResult
from evidence.kubernetes.cluster import BUILT_IN, Cluster
from evidence.kubernetes.live import LiveCluster, rule_for

_RIGHTS = [
    *(("list", resource.group, resource.plural) for resource in BUILT_IN.values()),
    ("get", "", "pods/log"),
]


async def check_rights(name: str, cluster: Cluster) -> list[CheckResult]:
    if not isinstance(cluster, LiveCluster):
        return []
    granted = await asyncio.gather(*(cluster.allows(*right) for right in _RIGHTS))
    lacking = [right for right, is_granted in zip(_RIGHTS, granted, strict=True) if not is_granted]
    if not lacking:
        return [CheckResult(name, "ok", f"answers, and grants all {len(_RIGHTS)} rights")]
    resources = [resource for *_, resource in lacking]
    detail = f"RBAC does not grant {listed(resources, 6)} in every namespace"
    mend = f"Add to its ClusterRole: {', '.join(rule_for(*right) for right in lacking)}"
    return [CheckResult(name, "fail" if "pods" in resources else "warn", detail, mend)]
