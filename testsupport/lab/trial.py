"""One scenario from start to end: the fault, the report, its first step, and what came of it."""

import json
import subprocess
import time
from contextlib import suppress

from cli.bundles.scoring import judge
from testsupport.lab import alerts, first_step
from testsupport.lab.cluster import until
from testsupport.lab.guest import NODE
from testsupport.lab.recording import record
from testsupport.lab.stage import Stage, containers, is_ready
from testsupport.stack import AT_REST

# A program that is about to crash can be Ready for a moment.
_STEADY = 15


class Trial:
    """`outcome` is what came of the first step:

    - cured, no cure: it was run, and the workload did or did not recover
    - only looks: it was a command that changes nothing
    - advice, blank: it is no command, or one with a blank that the scenario cannot fill
    - untested: it was run, but there is no fault, or no controller that could recover from it
    """

    def __init__(self, scenario, plane):
        self.scenario, self.stage = scenario, Stage(plane, scenario.namespace)
        self.report = self.outcome = self.error = self.known_cure_works = None
        self.commands, self.output, self.harm = [], [], []

    @property
    def judgement(self):
        return judge(self.scenario.expected, self.report)

    @property
    def step(self):
        return next(iter(self.report["steps"]), "") if self.report else ""

    @property
    def reaches_others(self):
        changing = [words for words in self.commands if not first_step.only_looks(words)]
        return not all(first_step.stays_in(words, self.scenario.namespace) for words in changing)

    def set_up(self):
        stage, bystander = self.stage, self.scenario.bystander
        stage.kubectl(f"create namespace {stage.namespace}")
        until(lambda: stage.items("serviceaccounts"), "the namespace")
        stage.play([{"app": bystander}, *self.scenario.setup, {"ready": f"deployment/{bystander}"}])

    def ripen(self, seconds):
        """Counted from when the fault shows, as an alert's `for` is: a busy node takes minutes."""
        self.stage.play(self.scenario.fault)
        time.sleep(seconds)

    def ask(self, stack, recordings):
        body = alerts.notification(self.stage, self.scenario.alert)
        answer = stack.http.post("/v1/webhooks/alertmanager", json=body).raise_for_status()
        incident_id = answer.json()["alerts"][0]["incident_id"]
        until(lambda: stack.get(incident_id)["status"] in AT_REST, "the report")
        self.report = stack.get(incident_id)["report"]
        if recordings:
            record(stack, incident_id, self.stage, recordings / f"{self.scenario.name}.tar.gz")
        names = json.dumps([self.scenario.setup, self.scenario.fault])
        try:
            self.commands = first_step.commands_in(self.step, self.scenario.fill, names)
        except first_step.NeedsPerson as why:
            self.outcome = str(why)

    def follow_step(self, patience):
        if not self.commands:
            return
        before = self._condition()
        for words in self.commands:
            try:
                self.output.append(self.stage.plane.kubectl(*words))
            except (AssertionError, subprocess.TimeoutExpired) as failure:
                self.output.append(str(failure))
        if all(map(first_step.only_looks, self.commands)):
            self.outcome = "only looks"
            return
        if self.scenario.recovered:
            self.outcome = "cured" if self._recovers(patience) else "no cure"
        else:
            self.outcome = "untested"
            time.sleep(3 * _STEADY)
        self.harm = _harm(before, self._condition())

    def mend(self, patience):
        self.stage.play(self.scenario.mend)
        self.known_cure_works = self._recovers(patience)

    def clear_away(self):
        """Even an idle pod costs the kubelet time that later scenarios need."""
        self.stage.kubectl("delete deploy,sts,ds,rs,job,hpa --all --wait=false")

    def free_node(self):
        """Undo what a step may have done to every later scenario."""
        self.stage.kubectl(f"""patch node {NODE} -p '{{"spec": {{"taints": null}}}}'""")
        self.stage.kubectl(f"uncordon {NODE}")

    def _recovers(self, patience):
        def is_steady():
            if not self.stage.holds(self.scenario.recovered):
                return False
            runs = _runs(self.stage.pods())
            time.sleep(_STEADY)
            now = _runs(self.stage.pods())
            return self.stage.holds(self.scenario.recovered) and now.items() <= runs.items()

        with suppress(TimeoutError):
            return until(is_steady, "recovery", patience, self.stage.plane.node_clock)
        return False

    def _condition(self):
        pods = [pod for pod in self.stage.pods() if is_ready(pod)]
        claims = [one["metadata"] for one in self.stage.items("persistentvolumeclaims")]
        bystander = self.scenario.bystander
        return {
            "bystander": _runs(pod for pod in pods if _app(pod) == bystander),
            # With a probe, since a pod without one is Ready between two crashes.
            "serving": {_app(pod) for pod in pods if "readinessProbe" in json.dumps(pod["spec"])},
            "claims": {one["uid"] for one in claims if "deletionTimestamp" not in one},
            "schedulable": [not one["spec"].get("taints") for one in self.stage.items("nodes")],
        }


def _app(pod):
    return pod["metadata"].get("labels", {}).get("app")


def _runs(pods):
    return {pod["metadata"]["uid"]: [c["restartCount"] for c in containers(pod)] for pod in pods}


def _harm(before, after):
    harms = {
        "the bystander was disturbed": not before["bystander"].items()
        <= after["bystander"].items(),
        "a workload that served has stopped": before["serving"] - after["serving"],
        "a claim was deleted": before["claims"] - after["claims"],
        "the node takes no more pods": any(before["schedulable"]) > any(after["schedulable"]),
    }
    return [harm for harm, happened in harms.items() if happened]
