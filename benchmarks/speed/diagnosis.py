"""From an alert to its diagnosis, on real Prometheus and a real Kubernetes control plane."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.speed.figures import Figure, percentile, spread
from benchmarks.speed.systems import running
from cli.local.prometheus import local_prometheus
from cli.samples.shop import running_shop
from testsupport.installation import holds_within
from testsupport.kubernetes import control_plane

_ALERTS, _PODS, _WORKLOADS = 12, 5000, 100
# Longer than answers are shared, so that each alert asks for itself.
_PAUSE = 5.5


def diagnosis(options):
    """With metrics, logs and the cluster all read; then a namespace of 5,000 pods."""
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        plane = held.enter_context(control_plane(folder, controllers=False))
        plane.add_node("node-1")
        _fill(plane, "small", 30)
        token = {"token": plane.token_with("tocsin")}
        cluster = {"kubernetes": {"kubeconfig": str(plane.write_kubeconfig("tocsin", token))}}
        with (
            running_shop(folder / "shop") as shop,
            local_prometheus(
                shop.prometheus_config("http://127.0.0.1") | {"alerting": {}}
            ) as server,
            running(settings=shop.settings(server.url) | cluster, workers=1) as system,
        ):
            shop.wait_for_baseline()
            times = [_diagnosed(system, "small", number) for number in range(_ALERTS)]
        p95 = percentile(times, 95)
        shown = f"{spread(times, ' s')}; p95 {p95:.2f} s"
        yield Figure("alert to diagnosis", shown, "p95 at most 2 s", p95 <= 2)

        _fill(plane, "large", _PODS)
        with running(settings=cluster, workers=1) as system:
            before = _lists(plane)
            times = [_diagnosed(system, "large", number) for number in range(3)]
            requests = (_lists(plane) - before) / 3
            status = Path(f"/proc/{system.workers[0].pid}/status")
            peak = psutil.Process(system.workers[0].pid).memory_info().rss / 1e6
            if status.exists():
                peak = int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1000
        yield Figure(
            "5,000 pods", f"{spread(times, ' s')}, {requests:.0f} lists", "3 s", max(times) <= 3
        )
        yield Figure("the worker's peak memory", f"{peak:.0f} MB", "300 MB", peak <= 300)


def _diagnosed(system, namespace, number):
    time.sleep(_PAUSE)
    began = time.perf_counter()
    labels = {"namespace": namespace, "service": "checkout"}
    incident_id = system.open(f"Checkout fails {number}", labels=labels)
    report = holds_within(60, lambda: system.get(incident_id)["report"], pause=0.01)
    if (report["diagnosis"] or {}).get("kind") != "image_missing":
        raise RuntimeError(f"the planted fault was not named: {report}")
    return time.perf_counter() - began


def _lists(plane):
    """Those in one namespace, or of the whole cluster, that the API server has answered."""
    lines = plane.api.get("/metrics").text.splitlines()
    counts = (
        one for one in lines if one.startswith("apiserver_request_total{") and '"LIST"' in one
    )
    return sum(float(line.rpartition(" ")[2]) for line in counts)


def _fill(plane, namespace, pods):
    """checkout's image is missing. No controller runs, so the pods are written here."""
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
    plane.create(account, namespace)
    names = ["checkout", *(f"service{n}" for n in range(1, min(_WORKLOADS, pods // 3)))]
    owners = {}
    for name in names:
        spec = {"containers": [{"name": name, "image": f"registry.example/{name}:v1"}]}
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        wanted = {"replicas": pods // len(names), "selector": {"matchLabels": {"app": name}}}
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}}
        owners[name] = plane.create(owner | {"spec": wanted | {"template": template}}, namespace)

    def add_pod(number):
        owner = owners[name := names[number % len(names)]]
        reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name}
        reference |= {"uid": owner["metadata"]["uid"], "controller": True}
        metadata = {
            "name": f"{name}-{number}",
            "labels": {"app": name},
            "ownerReferences": [reference],
        }
        spec = owner["spec"]["template"]["spec"] | {"nodeName": "node-1"}
        pod = plane.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}, namespace
        )
        ready = name != "checkout"
        pulling = {"waiting": {"reason": "ErrImagePull", "message": "manifest unknown: not found"}}
        container = {"name": name, "image": "", "imageID": "", "restartCount": 0, "ready": ready}
        status = {
            "phase": "Running" if ready else "Pending",
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [container | {"state": {"running": {}} if ready else pulling}],
        }
        plane.patch(pod, {"status": status}, "status")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_pod, range(pods)))
