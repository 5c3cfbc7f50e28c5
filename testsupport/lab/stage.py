"""Carries out a scenario's steps in its namespace."""

import json
import re
import shlex
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import yaml

from testsupport.lab import guest, manifests
from testsupport.lab.cluster import until

# On every object that a scenario applies outside its namespace, with the namespace as its value.
OWNER_LABEL = "lab.test/namespace"
# In seconds of the node's time.
_LONGEST_STEP = 600
_GROUPS = {
    **dict.fromkeys(("deployments", "statefulsets", "daemonsets"), "apis/apps/v1"),
    "jobs": "apis/batch/v1",
    "horizontalpodautoscalers": "apis/autoscaling/v2",
    "poddisruptionbudgets": "apis/policy/v1",
}


class Stage:
    """A step is a mapping. Its first key names a method here: an action, or a check to wait for."""

    _CHECKS = ("ready", "unready", "shows", "logs", "restarts")

    def __init__(self, plane, namespace):
        self.plane, self.namespace = plane, namespace
        self._apps = {}

    def play(self, steps):
        for step in steps:
            verb, argument = next(iter(step.items()))
            if verb in self._CHECKS:
                what = f"{step} in {self.namespace}"
                until(partial(self.holds, [step]), what, _LONGEST_STEP, self.plane.node_clock)
            else:
                getattr(self, verb)(step if verb == "app" else argument)

    def holds(self, checks):
        """Whether all are true now. A check may name another `namespace`."""
        for check in checks:
            verb, argument = next(iter(check.items()))
            there = Stage(self.plane, check.get("namespace", self.namespace))
            if not getattr(there, verb)(argument):
                return False
        return True

    def get(self, plural, name=""):
        scope = "" if plural == "nodes" else f"/namespaces/{self.namespace}"
        path = f"/{_GROUPS.get(plural, 'api/v1')}{scope}/{plural}/{name}"
        return self.plane.api.get(path.rstrip("/"))

    def items(self, plural):
        return self.get(plural).raise_for_status().json()["items"]

    def pods(self, app=""):
        """Oldest first."""
        found = [pod for pod in self.items("pods") if pod["metadata"]["name"].startswith(app)]
        return sorted(found, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def log(self, pod, container, previous=False):
        """None where the kubelet has no log to give."""
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod['metadata']['name']}/log"
        query = {"container": container, "timestamps": True, "tailLines": 300, "previous": previous}
        answer = self.plane.api.get(path, params=query, timeout=300)
        return answer.text if answer.is_success else None

    # Actions

    def kubectl(self, words):
        return self.plane.kubectl("-n", self.namespace, *shlex.split(words))

    def node(self, command):
        guest.shell(command)

    def apply(self, *objects):
        listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        now = datetime.now(UTC).strftime('"%Y-%m-%dT%H:%M:%SZ"')
        listing = json.loads(listing.replace('"NOW"', now))
        for one in listing["items"]:
            if one["kind"].endswith(("Volume", "Configuration", "Definition")):
                one["metadata"]["labels"] = {OWNER_LABEL: self.namespace}
        self.plane.kubectl("-n", self.namespace, "apply", "-f-", stdin=json.dumps(listing))

    def app(self, change):
        """A later step for the same app changes only what it names."""
        if "owner" in change:
            owner = json.loads(self.kubectl(f"get {change['owner']} -o json"))
            reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
            reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
            change = change | {"owner": reference}
        before = self._apps.get(change["app"])
        # The first is kept as it is, since its None removes a default.
        self._apps[change["app"]] = app = manifests.merged(before, change) if before else change
        self.apply(*manifests.workload(self.namespace, app))

    def volume(self, wanted):
        guest.shell(f"mkdir -p {wanted['path']}")
        self.apply(*manifests.local_volume(self.namespace, **wanted))

    def autoscale(self, wanted):
        self.apply(manifests.autoscaler(**wanted))

    def define(self, typed):
        self.apply(definition := manifests.definition(*typed.split()))
        name = definition["metadata"]["name"]
        path = f"/apis/{typed.split()[0]}/{name.partition('.')[0]}"
        until(lambda: self.plane.api.get(path).is_success, name)

    def restore(self, name):
        """Put back an object of system.yaml."""
        system = yaml.safe_load_all(Path(__file__).with_name("system.yaml").read_text())
        wanted = [one for one in system if one["metadata"]["name"] == name]
        Stage(self.plane, "kube-system").apply(*wanted)

    # Checks

    def ready(self, workload):
        """It wants pods, and has just those: up to date and ready."""
        kind, name = workload.split("/")
        if not (answer := self.get(f"{kind}s", name)).is_success:
            return False
        found = answer.json()
        status = found["status"]
        if kind == "daemonset":
            wanted, counts = 1, ("numberReady", "updatedNumberScheduled")
        else:
            wanted = found["spec"]["replicas"] or None
            counts = ("replicas", "readyReplicas", "updatedReplicas")
        is_seen = status.get("observedGeneration") == found["metadata"]["generation"]
        return is_seen and all(status.get(count, 0) == wanted for count in counts)

    def unready(self, workload):
        return not self.ready(workload)

    def shows(self, patterns):
        """Each pattern is in the JSON of the list that its key names."""
        return all(re.search(text, self.get(plural).text) for plural, text in patterns.items())

    def logs(self, patterns):
        return all(
            any(
                re.search(text, self.log(pod, container["name"]) or "")
                for pod in self.pods(app)[-1:]
                for container in containers(pod)
            )
            for app, text in patterns.items()
        )

    def restarts(self, app):
        return any(one["restartCount"] >= 2 for pod in self.pods(app) for one in containers(pod))


def containers(pod):
    """Their statuses."""
    status = pod["status"]
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def is_ready(pod):
    conditions = {one["type"]: one["status"] for one in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]
