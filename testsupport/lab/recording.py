"""A scenario's bundle: that of `tocsin record`, with all else that the cluster can list."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from infra.archives import pack, unpack
from testsupport.lab.stage import OWNER_LABEL, Stage, containers

# Secrets are never read. The others are copies of another kind, or only bookkeeping.
_LEFT_OUT = {"secrets", "endpoints", "leases", "componentstatuses", "ipaddresses", "apiservices"}
_GROUPS_LEFT_OUT = ("events.k8s.io", "external.metrics.k8s.io", "flowcontrol.apiserver.k8s.io")


def record(stack, incident_id, stage, file):
    """Holds the scenario's namespace, kube-system, and what belongs to no other scenario."""
    with TemporaryDirectory() as scratch:
        first, folder = Path(scratch, "recorded.tar.gz"), Path(scratch, "bundle")
        done = stack.command("record", incident_id, str(first))
        assert done.returncode == 0, done.stderr
        unpack(first, folder)
        shutil.rmtree(folder / "cluster", ignore_errors=True)
        for namespace in (stage.namespace, "kube-system"):
            _write_logs(Stage(stage.plane, namespace), folder / "cluster" / namespace)
        _write_objects(stage, folder / "cluster")
        with file.open("wb") as sink:
            pack(folder, sink)


def _resources(api):
    groups = [
        group["preferredVersion"]["groupVersion"] for group in api.get("/apis").json()["groups"]
    ]
    for version in ("v1", *(one for one in groups if not one.startswith(_GROUPS_LEFT_OUT))):
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        for resource in api.get(root).json()["resources"]:
            if "list" in resource["verbs"] and resource["name"] not in _LEFT_OUT:
                yield root, version, resource


def _write_objects(stage, folder):
    api = stage.plane.api
    definitions = stage.plane.items("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    foreign = {one["spec"]["group"] for one in definitions if not _belongs(one, stage.namespace)}
    for root, version, resource in _resources(api):
        if version.partition("/")[0] in foreign:
            continue
        for namespace in (stage.namespace, "kube-system") if resource["namespaced"] else ("",):
            scope = f"/namespaces/{namespace}" if namespace else ""
            listed = api.get(f"{root}{scope}/{resource['name']}").raise_for_status().json()
            typed = {"apiVersion": version, "kind": resource["kind"]}
            found = [typed | one for one in listed["items"]]
            items = [_trimmed(one) for one in found if _belongs(one, stage.namespace)]
            (folder / namespace).mkdir(parents=True, exist_ok=True)
            listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
            (folder / namespace / f"{resource['name']}.json").write_text(listing)


def _belongs(item, namespace):
    """False for another scenario's objects, and for the many roles that Kubernetes ships."""
    name, labels = item["metadata"]["name"], item["metadata"].get("labels", {})
    if item["kind"] == "Namespace":
        return name in (namespace, "kube-system")
    if item["kind"] == "ServiceAccount" and name.endswith("-controller"):
        return False
    is_stock = "kubernetes.io/bootstrapping" in labels or name == "kube-root-ca.crt"
    return not is_stock and labels.get(OWNER_LABEL, namespace) == namespace


def _trimmed(item):
    """Less what kubectl hides or repeats, and a node's list of every scenario's images."""
    metadata = item["metadata"]
    metadata.pop("managedFields", None)
    metadata.get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    if item["kind"] == "Node":
        item["status"].pop("images", None)
    return item


def _write_logs(stage, folder):
    for pod in stage.pods():
        name = pod["metadata"]["name"]
        for container in containers(pod):
            title = f"logs for container {container['name']} of pod {stage.namespace}/{name} ===="
            for file, previous in (("logs.txt", False), ("logs.previous.txt", True)):
                if (text := stage.log(pod, container["name"], previous)) is not None:
                    (folder / name).mkdir(parents=True, exist_ok=True)
                    with (folder / name / file).open("a") as sink:
                        sink.write(f"==== START {title}\n{text.rstrip()}\n==== END {title}\n")
