"""A scenario's alert, as Alertmanager sends those of kube-prometheus."""

from domain.clock import stamp
from testsupport.lab.stage import is_ready

# The summary, then the description.
_WORDING = {
    "KubePodCrashLooping": (
        "Pod is crash looping.",
        'Pod {namespace}/{pod} ({container}) is in waiting state (reason: "CrashLoopBackOff").',
    ),
    "KubePodNotReady": (
        "Pod has been in a non-ready state for more than 15 minutes.",
        "Pod {namespace}/{pod} has been in a non-ready state for longer than 15 minutes.",
    ),
    "KubeContainerWaiting": (
        "Pod container waiting longer than 1 hour",
        "pod/{pod} in namespace {namespace} on container {container} has been in waiting state "
        'for longer than 1 hour. (reason: "{reason}").',
    ),
    "KubeDeploymentReplicasMismatch": (
        "Deployment has not matched the expected number of replicas.",
        "Deployment {namespace}/{deployment} has not matched the expected number of replicas "
        "for longer than 15 minutes.",
    ),
    "KubeDeploymentRolloutStuck": (
        "Deployment rollout is not progressing.",
        "Rollout of deployment {namespace}/{deployment} is not progressing "
        "for longer than 15 minutes.",
    ),
    "KubeStatefulSetReplicasMismatch": (
        "StatefulSet has not matched the expected number of replicas.",
        "StatefulSet {namespace}/{statefulset} has not matched the expected number of replicas "
        "for longer than 15 minutes.",
    ),
    "KubeDaemonSetNotScheduled": (
        "DaemonSet pods are not scheduled.",
        "1 Pods of DaemonSet {namespace}/{daemonset} are not scheduled.",
    ),
    "KubeJobFailed": (
        "Job failed to complete.",
        "Job {namespace}/{job_name} failed to complete. "
        "Removing failed job after investigation should clear this alert.",
    ),
    "KubeHpaMaxedOut": (
        "HPA is running at max replicas",
        "HPA {namespace}/{horizontalpodautoscaler} has been running at max replicas "
        "for longer than 15 minutes.",
    ),
    "KubePdbNotEnoughHealthyPods": (
        "PDB does not have enough healthy pods.",
        "PDB {namespace}/{poddisruptionbudget} expects 1 more healthy pods. "
        "The desired number of healthy pods has not been met for at least 15m.",
    ),
    "KubeNodeNotReady": ("Node is not ready.", "{node} has been unready for more than 15 minutes."),
}


def notification(stage, given):
    labels = {"job": "kube-state-metrics", "prometheus": "monitoring/k8s", "severity": "warning"}
    labels |= given if "node" in given else given | {"namespace": stage.namespace}
    if "pod" in given:
        ailing = min(reversed(stage.pods(given["pod"])), key=is_ready)
        labels["pod"] = ailing["metadata"]["name"]
    if given["alertname"] == "KubePodCrashLooping":
        labels["reason"] = "CrashLoopBackOff"
    summary, description = _WORDING[given["alertname"]]
    alert = {
        "status": "firing",
        "labels": labels,
        "annotations": {"summary": summary, "description": description.format(**labels)},
        "startsAt": stamp(),
    }
    group = {key: labels[key] for key in ("alertname", "namespace") if key in labels}
    head = {"version": "4", "status": "firing", "groupKey": str(group), "groupLabels": group}
    return head | {"alerts": [alert]}
