"""Kubernetes objects from a scenario's shorthand."""

from pathlib import Path

from testsupport.lab.guest import NODE
from testsupport.lab.registry import COMMANDS, REGISTRY

_PROGRAMS = Path(__file__).with_name("programs.sh").read_text()


def merged(base, change):
    """As a JSON merge patch: None removes a key, and a list replaces a list."""
    if not isinstance(change, dict):
        return change
    base = base if isinstance(base, dict) else {}
    both = base | {key: merged(base.get(key), value) for key, value in change.items()}
    return {key: value for key, value in both.items() if value is not None}


def _image(namespace, name, version, script):
    COMMANDS[f"{namespace}/{name}:{version}"] = ["sh", "-c", f"{_PROGRAMS}\n{script}"]
    return f"{REGISTRY}/{namespace}/{name}:{version}"


def workload(namespace, app):
    """A workload, and with `port` a readiness probe and a Service.

    Its image runs the script `run`. `container`, `pod` and `spec` are merged into the defaults.
    """
    name, kind, port = app["app"], app.get("kind", "Deployment"), app.get("port")
    version, labels = app.get("version", "1.0.0"), {"app": name}
    container = {
        "name": name,
        "image": _image(namespace, name, version, app.get("run", "serve")),
        "env": [{"name": key, "value": value} for key, value in app.get("env", {}).items()],
        "resources": {"requests": {"cpu": "5m", "memory": "8Mi"}},
    }
    if port:
        probe = {"httpGet": {"path": "/healthz", "port": port}}
        container["readinessProbe"] = probe | {"periodSeconds": 10, "timeoutSeconds": 30}
        container["ports"] = [{"containerPort": port}]
    containers = [merged(container, app.get("container", {}))]
    if sidecar := dict(app.get("sidecar", {})):
        image = _image(namespace, sidecar["name"], "1.0.0", sidecar.pop("run"))
        containers.append(sidecar | {"image": image})
    pod = {"containers": containers, "terminationGracePeriodSeconds": 1}
    pod["automountServiceAccountToken"] = "serviceAccountName" in app.get("pod", {})
    metadata = {"name": app.get("name", name), "labels": labels | app.get("labels", {})}
    template = {"metadata": {"labels": metadata["labels"]}, "spec": merged(pod, app.get("pod", {}))}
    if kind == "CronJob":
        template["spec"]["restartPolicy"] = "Never"
        job = {"spec": {"backoffLimit": 1, "template": template}}
        group, spec = "batch", {"schedule": "0 0 29 2 *", "jobTemplate": job}
    else:
        group, spec = "apps", {"selector": {"matchLabels": labels}, "template": template}
    spec |= {"serviceName": name} if kind == "StatefulSet" else {}
    if owner := app.get("owner"):
        metadata["ownerReferences"] = [owner]
    head = {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata}
    service = _object("v1", "Service", name, selector=labels, ports=[{"port": port}])
    return [head | {"spec": merged(spec, app.get("spec", {}))}, *([service] if port else [])]


def _object(version, kind, name, /, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def local_volume(namespace, claim, path, mode="ReadWriteOnce", size="1Gi"):
    """A folder on the node, kept for a claim; then the claim."""
    common = {"storageClassName": "local", "accessModes": [mode]}
    here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [NODE]}
    volume = {
        "capacity": {"storage": size},
        "local": {"path": path},
        "claimRef": {"namespace": namespace, "name": claim},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
    }
    wanted = {"requests": {"storage": size}}
    return [
        _object("v1", "PersistentVolume", f"{namespace}-{claim}", **common, **volume),
        _object("v1", "PersistentVolumeClaim", claim, **common, resources=wanted),
    ]


def autoscaler(app, queue, most):
    """It wants a pod for every ten messages. The queue's name ends with their number."""
    metric = {"name": "queue_length", "selector": {"matchLabels": {"queue": queue}}}
    target = {"type": "AverageValue", "averageValue": "10"}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": app},
        "maxReplicas": most,
        "metrics": [{"type": "External", "external": {"metric": metric, "target": target}}],
    }
    return _object("autoscaling/v2", "HorizontalPodAutoscaler", app, **spec)


def definition(api_version, kind):
    """A custom resource with any fields, whose status is written with the rest."""
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    name = f"{plural}.{group}"
    return _object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, **spec)
