"""The Helm chart on a real control plane. No pod runs, so its commands are started here."""

import json
import re
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from cli.local.redis import REDIS
from infra.settings.warehouses import WarehouseSettings
from testsupport.forks import TOCSIN
from testsupport.kubernetes import control_plane
from testsupport.programs import HELM
from testsupport.stack import Process
from testsupport.waiting import free_port, listening, require, wait_for

pytestmark = pytest.mark.timeout(400)
CHART = Path(__file__).parents[2] / "infra/deploy/helm/tocsin"
SECRET = {"ADMIN_TOKEN": "a" * 32, "INTAKE_TOKEN": "i" * 32, "REDIS_PASSWORD": "r" * 32}
RUNBOOK = {"files": {"DiskFull.md": "# DiskFull\n\n## Steps\n\n1. Delete the {{ old }} logs.\n"}}


def helm(*arguments):
    done = subprocess.run([require(HELM), *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as plane:
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        metadata = {"name": "ops", "labels": labels}
        plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        yield plane


def upgrade(plane, **values):
    (file := plane.folder / "values.json").write_text(json.dumps(values))
    place = ("-n", "ops", f"--kubeconfig={plane.kubeconfig}")
    assert "violate" not in helm("upgrade", "--install", "tocsin", CHART, "-f", file, *place)


def pods(plane, count):
    found = wait_for(lambda: len(all_ := plane.items("v1", "Pod", "ops")) >= count and all_, "pods")
    return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod["spec"] for pod in found}


def test_it_lints_with_its_defaults_and_with_everything_switched():
    helm("lint", "--strict", CHART)
    switched = "redis.enabled=false,rbac.create=false,ingress.enabled=true,ingress.host=t.example"
    rendered = helm("template", CHART, "--set", switched)
    assert ("StatefulSet" in rendered, "ClusterRole" in rendered) == (False, False)
    assert "kind: Ingress" in rendered


def test_it_leaves_user_ids_to_openshift_and_grants_no_group_that_holds_secrets():
    assert "runAsUser" in helm("template", CHART)
    groups = "rbac.customGroups={cert-manager.io}"
    rendered = helm("template", CHART, "--api-versions=security.openshift.io/v1", "--set", groups)
    assert not re.search("runAsUser|fsGroup", rendered)
    assert '{apiGroups: ["cert-manager.io"], resources: ["*"], verbs: [list]}' in rendered
    with pytest.raises(AssertionError, match="could reach Secrets"):
        helm("template", CHART, "--set", "rbac.customGroups={*}")


def test_a_worker_has_room_for_the_comparisons_that_it_may_run():
    limit = yaml.safe_load((CHART / "values.yaml").read_text())["worker"]["resources"]["limits"]
    usual = WarehouseSettings(url="duckdb:///a.db")
    comparisons = usual.max_comparisons * usual.memory_mb * 10**6
    assert int(limit["memory"].removesuffix("Gi")) * 2**30 >= 2**30 + comparisons


def test_restricted_pods_are_admitted_and_roll_when_the_settings_change(plane):
    upgrade(plane)
    assert set(pods(plane, 5)) == {"api", "worker", "redis"}
    upgrade(plane)
    assert len(plane.items("apps/v1", "ReplicaSet", "ops")) == 2
    upgrade(plane, runbooks=RUNBOOK, ingress={"enabled": True, "host": "tocsin.example"})
    wait_for(lambda: len(plane.items("apps/v1", "ReplicaSet", "ops")) == 4, "the rollout")

    def may(account, verb, resource):
        asked = {"user": f"system:serviceaccount:ops:tocsin-{account}"}
        asked["resourceAttributes"] = {"verb": verb, "resource": resource}
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview"}
        return plane.create(review | {"spec": asked}, None)["status"]["allowed"]

    assert may("worker", "list", "pods")
    for refused in (
        ("api", "list", "pods"),
        ("worker", "list", "secrets"),
        ("worker", "delete", "pods"),
    ):
        assert not may(*refused)


def test_the_rendered_commands_start_on_the_rendered_settings(plane, tmp_path):
    upgrade(plane, runbooks=RUNBOOK)
    for one in plane.items("v1", "ConfigMap", "ops"):
        (folder := tmp_path / one["metadata"]["name"].removeprefix("tocsin-")).mkdir()
        for name, text in one["data"].items():
            (folder / name).write_text(text)
    redis_port, port = free_port(), free_port()
    moved = {"/etc/tocsin": tmp_path, "tocsin-redis:6379": f"127.0.0.1:{redis_port}"}
    moved |= {"0.0.0.0": "127.0.0.1", "8000": port, "$(REDIS_PASSWORD)": SECRET["REDIS_PASSWORD"]}

    def here(text):
        return re.sub("|".join(map(re.escape, moved)), lambda found: str(moved[found[0]]), text)

    def start(kind, name, *program):
        [owner] = [o for o in plane.items("apps/v1", kind, "ops") if name in o["metadata"]["name"]]
        [container] = owner["spec"]["template"]["spec"]["containers"]
        given = {one["name"]: here(one["value"]) for one in container["env"] if "value" in one}
        given |= SECRET | {"KUBECONFIG": str(plane.kubeconfig)}
        arguments = [here(word) for word in container["args"] if word != "redis-server"]
        process = Process([*program, *arguments], tmp_path / f"{name}.log", given)
        running.callback(process.kill)
        return process, container

    def is_ready():
        with suppress(httpx.TransportError):
            answer = http.get(api["readinessProbe"]["httpGet"]["path"])
            return answer.is_success and answer.json()["workers"]

    with ExitStack() as running, httpx.Client(base_url=f"http://127.0.0.1:{port}") as http:
        start(
            "StatefulSet", "redis", require(REDIS), "--bind", "127.0.0.1", "--port", str(redis_port)
        )
        wait_for(lambda: listening(redis_port), "Redis")
        worker, _ = start("Deployment", "worker", *TOCSIN)
        _, api = start("Deployment", "api", *TOCSIN)
        worker.wait_until(is_ready, "the API and a worker were ready")
        http.headers["Authorization"] = f"Bearer {SECRET['ADMIN_TOKEN']}"
        opened = http.post("/v1/incidents", json={"title": "DiskFull"}).json()["id"]
        report = wait_for(lambda: http.get(f"/v1/incidents/{opened}").json()["report"], "a report")
        assert report["steps"] == ["Delete the {{ old }} logs."]
        assert worker.terminate() == 0
