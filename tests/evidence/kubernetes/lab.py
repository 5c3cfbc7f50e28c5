"""One namespace with two nodes of its own, and the part of their kubelets."""

import time
from uuid import uuid4

from domain.clock import stamp_of_seconds
from graphs.summary import from_findings
from tests.evidence.support import context_for, gathered, subject
from testsupport.waiting import wait_for

APPS = "apps/v1"
TCP_PROBE = {"tcpSocket": {"port": 8080}}


def ago(seconds):
    return stamp_of_seconds(int(time.time() - seconds)).replace(".000", "")


def running(since=600, ready=True, restarts=0, last=None):
    status = {
        "ready": ready,
        "restartCount": restarts,
        "state": {"running": {"startedAt": ago(since)}},
    }
    return status | ({"lastState": {"terminated": last}} if last else {})


def waiting(reason, message="", restarts=0, last=None):
    state = {"waiting": {"reason": reason, "message": message}}
    status = {"ready": False, "restartCount": restarts, "state": state}
    return status | ({"lastState": {"terminated": last}} if last else {})


def ended(code=1, reason="Error", lived=5):
    return {"exitCode": code, "reason": reason, "startedAt": ago(20 + lived), "finishedAt": ago(20)}


def crashing(code=1, reason="Error", lived=5):
    return waiting("CrashLoopBackOff", restarts=2, last=ended(code, reason, lived))


def container(name="app", env=None, port=8080, **fields):
    variables = [{"name": key, "value": value} for key, value in (env or {}).items()]
    ports = [{"containerPort": port}] if port else []
    return {
        "name": name,
        "image": "registry.test/shop/app:1",
        "env": variables,
        "ports": ports,
    } | fields


class Lab:
    def __init__(self, plane, settings, name="shop"):
        self.plane, self.settings = plane, settings
        self.name = f"{name}-{uuid4().hex[:6]}"
        self.create("v1", "Namespace", self.name)
        self.nodes = [plane.add_node(f"{self.name}-{n}", {"pool": self.name}) for n in "ab"]
        wait_for(lambda: self.items("v1", "ServiceAccount"), "the default account")

    def create(self, version, kind, name, **fields):
        manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}
        return self.plane.create(manifest, self.name)

    def items(self, version, kind, **query):
        return self.plane.items(version, kind, self.name, **query)

    def template(self, name, main=None, **spec):
        spec = {"nodeSelector": {"pool": self.name}, "containers": [main or container()]} | spec
        return {"metadata": {"labels": {"app": name}}, "spec": spec}

    def workload(self, name, main=None, *, kind="Deployment", replicas=1, **spec):
        own = {
            "selector": {"matchLabels": {"app": name}},
            "template": self.template(name, main, **spec),
        }
        return self.create(
            APPS, kind, name, spec=own | ({} if kind == "DaemonSet" else {"replicas": replicas})
        )

    def service(self, name, selector=None, **port):
        spec = {"selector": selector or {"app": name}, "ports": [{"port": 8080} | port]}
        return self.create("v1", "Service", name, spec=spec)

    def pods(self, name, count=1, placed=True):
        def found():
            pods = self.items("v1", "Pod", labelSelector=f"app={name}")
            pods = [pod for pod in pods if "nodeName" in pod["spec"] or not placed]
            return len(pods) >= count and pods

        return wait_for(found, f"the pods of {name}")

    def report(self, pod, status, phase="Running", **others):
        """`status` is that of the first container, and `others` those of the rest, by name."""
        statuses = {pod["spec"]["containers"][0]["name"]: status, **others}
        is_ready = all(one["ready"] for one in statuses.values())
        ready = {
            "type": "Ready",
            "status": str(is_ready),
            "lastTransitionTime": ago(600 if is_ready else 60),
        }
        update = {"phase": phase, "conditions": [ready]}
        for specs, field in (
            ("containers", "containerStatuses"),
            ("initContainers", "initContainerStatuses"),
        ):
            update[field] = [
                {"name": one["name"], "image": one["image"], "imageID": ""} | statuses[one["name"]]
                for one in pod["spec"].get(specs, [])
            ]
        return self.plane.patch(pod, {"status": update}, "status") | {
            "apiVersion": "v1",
            "kind": "Pod",
        }

    def run(self, name, main=None, status=None, **spec):
        """A workload of one pod, behind a Service. Returns the pod."""
        self.workload(name, main, **spec)
        self.service(name)
        return self.report(self.pods(name)[0], status or running())

    def event(self, pod, reason, message, count=5, age=10):
        about = {
            "kind": "Pod",
            **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")},
        }
        times = {"firstTimestamp": ago(age + 60), "lastTimestamp": ago(age), "count": count}
        kind = "Normal" if reason == "Killing" else "Warning"
        fields = {"involvedObject": about, "reason": reason, "message": message, "type": kind}
        self.create("v1", "Event", uuid4().hex, **fields, **times)

    def log(self, pod, text, times=1, previous=False, of="app", age=15):
        lines = [f"{ago(age)} {line}" for line in text.splitlines()] * times
        self.plane.kubelet.logs[self.name, pod["metadata"]["name"], of, previous] = lines

    def await_event(self, reason):
        wait_for(lambda: self.items("v1", "Event", fieldSelector=f"reason={reason}"), reason)

    def await_status(self, version, kind):
        wait_for(lambda: all(one.get("status") for one in self.items(version, kind)), "a status")

    def set_node(self, node, **condition):
        condition = {"type": "Ready", "lastTransitionTime": ago(90)} | condition
        self.plane.patch(node, {"status": {"conditions": [condition]}}, "status")

    def subject(self, later=0, **labels):
        about = subject({"namespace": self.name, **labels})
        return about | ({"recorded_at": ago(-later)} if later else {})

    async def diagnose(self, later=0, **labels):
        """The report, with the state's findings and gaps beside it."""
        context = context_for(self.settings)
        try:
            state = await gathered(self.subject(later, **labels), context)
        finally:
            await context.sources.aclose()
        gaps = [gap["reason"] for gap in state["unchecked"] if gap["source"] == "cluster"]
        return from_findings(state, context.settings) | {
            "findings": state["findings"],
            "gaps": gaps,
        }
