"""A recorded cluster written object by object, for judgements that need no control plane."""

import json
from collections import defaultdict

from diagnosis.outline import outlined
from diagnosis.scoring import weigh
from evidence.kubernetes.cluster import BUILT_IN
from evidence.kubernetes.inspector import Inspector
from evidence.kubernetes.recorded import RecordedCluster
from evidence.scope import AlertScope
from infra.settings import settings_from
from tests.evidence.kubernetes.lab import ago, container, running
from tests.evidence.support import subject

WEEK = 7 * 86_400


def _reference(item):
    version = {"apiVersion": item["apiVersion"]} if "apiVersion" in item else {}
    return {"kind": item["kind"], "name": item["metadata"]["name"], **version}


class Sketch:
    """What is added goes to `namespace`. The alert is always in `shop`."""

    def __init__(self, folder):
        self.folder, self.namespace, self._items = folder, "shop", defaultdict(list)
        ready = {"type": "Ready", "status": "True"}
        self.nodes = [self.add("Node", name, status={"conditions": [dict(ready)]}) for name in "ab"]

    def add(self, kind, name, age=WEEK, owner=None, metadata=(), **fields):
        own = {"name": name, "creationTimestamp": ago(age), **dict(metadata)}
        if owner:
            own["ownerReferences"] = [_reference(owner)]
        self._items.setdefault((self.namespace, "Pod"), [])
        item = {"kind": kind, "metadata": own, **fields}
        is_namespaced = kind not in BUILT_IN or BUILT_IN[kind].is_namespaced
        self._items[self.namespace if is_namespaced else "", kind].append(item)
        return item

    def service(self, name, app=None, **port):
        spec = {"selector": {"app": app or name}, "ports": [{"port": 8080} | port]}
        return self.add("Service", name, spec=spec)

    def workload(self, name, main=None, kind="Deployment", replicas=1):
        spec = {"containers": [main or container()]}
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        return self.add(kind, name, spec={"replicas": replicas, "template": template})

    def revision(self, workload, number, main, age):
        name, template = workload["metadata"]["name"], workload["spec"]["template"]
        noted = {"annotations": {"deployment.kubernetes.io/revision": str(number)}}
        spec = {"replicas": 0, "template": template | {"spec": {"containers": [main]}}}
        return self.add("ReplicaSet", f"{name}-r{number}", age, workload, noted, spec=spec)

    def pod(self, owner, status=None, number=0, age=WEEK):
        template, status = owner["spec"]["template"], status or running(WEEK)
        changed_at = ago(age if status["ready"] else min(age, 400))
        ready = {"type": "Ready", "status": str(status["ready"]), "lastTransitionTime": changed_at}
        statuses = [{"name": "app"} | status]
        return self.add(
            *("Pod", f"{owner['metadata']['name']}-{number}", age, owner, template["metadata"]),
            spec=template["spec"] | {"nodeName": "ab"[number % 2]},
            status={"phase": "Running", "conditions": [ready], "containerStatuses": statuses},
        )

    def run(self, name, status=None, **fields):
        """A workload of one pod, behind a Service. Returns the pod."""
        self.service(name)
        return self.pod(self.workload(name, container(**fields)), status)

    def event(self, about, reason, message, sort="Warning"):
        involved = _reference(about)
        fields = {"reason": reason, "message": message, "type": sort, "count": 9}
        self.add("Event", f"{involved['name']}.{reason}", 20, involvedObject=involved, **fields)

    def log(self, pod, text, ages=(30,)):
        """The text is written once for each age, or as it is if there is none."""
        path = self.folder / self.namespace / pod["metadata"]["name"] / "logs.txt"
        path.parent.mkdir(parents=True)
        dated = "".join(f"{ago(at)} {one}\n" for at in ages for one in text.splitlines())
        path.write_text(dated or text)

    async def blamed(self, **labels):
        """The diagnosis, or the hypotheses that tie for it, for an alert of high latency."""
        for (namespace, kind), items in self._items.items():
            path = (
                self.folder
                / namespace
                / f"{BUILT_IN[kind].plural if kind in BUILT_IN else kind}.json"
            )
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps({"items": items}))
        settings = settings_from({})
        alert = subject({"namespace": "shop", **labels})
        scope = AlertScope.of(alert, settings)
        evidence = await Inspector(RecordedCluster(self.folder, 300), settings).explain(scope)
        assert evidence["findings"], evidence["unchecked"]
        weighing = weigh(alert, evidence["findings"], evidence.get("dependencies", []))
        self.report = outlined(weighing, evidence["findings"], alert["started_at"])
        self.findings, self.unchecked = evidence["findings"], evidence["unchecked"]
        best = weighing.causes or weighing.tied
        return [(one.claim["component"], one.claim["kind"], weighing.basis) for one in best]
