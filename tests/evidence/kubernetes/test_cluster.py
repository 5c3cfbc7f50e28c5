"""Against a real control plane, under the RBAC rules that the chart ships. Kubelets are played."""

import gzip
import json
import sys
import time
from contextlib import aclosing

import pytest
import yaml
from click.testing import CliRunner

from cli.main import tocsin
from evidence.kubernetes.source import ClusterSource
from evidence.recheck import Recheck
from tests.evidence.kubernetes import faults
from tests.evidence.kubernetes.lab import (
    APPS,
    TCP_PROBE,
    Lab,
    container,
    crashing,
    running,
    waiting,
)
from tests.evidence.support import context_for, use_tool
from testsupport.http import LocalServer
from testsupport.kubernetes import RBAC_RULES, control_plane
from testsupport.lab import manifests
from testsupport.waiting import free_port, wait_for

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as running_plane:
        running_plane.token = running_plane.token_with("tocsin")
        yield running_plane


def settings_with(plane, name, user, **more):
    return {
        "kubernetes": {"kubeconfig": str(plane.write_kubeconfig(name, user)), "timeout": 60, **more}
    }


@pytest.fixture
def lab(plane):
    return Lab(plane, settings_with(plane, "tocsin", {"token": plane.token}))


def named(report):
    return report["diagnosis"] and (report["diagnosis"]["component"], report["diagnosis"]["kind"])


def investigate(*arguments):
    result = CliRunner().invoke(tocsin, ["investigate", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["report"]


@pytest.mark.parametrize("plant", faults.FAULTS, ids=lambda plant: plant.__name__)
async def test_each_fault_is_named_with_its_mechanism(lab, plant):
    bystander = lab.run("reports")
    component, kind, mechanism = plant(lab)

    of_namespace = await lab.diagnose()
    lab.report(bystander, crashing(137, "OOMKilled"))
    beside_a_bystander = await lab.diagnose(service="cart")

    for report in (of_namespace, beside_a_bystander):
        assert named(report) == (component, kind), report["summary"]
        assert mechanism in report["summary"]
        assert "reports is" not in report["summary"]
        assert report["steps"]
        assert not report["gaps"]


async def test_a_denial_to_a_pod_with_no_pull_secret_does_not_prove_that_the_image_exists(lab):
    faults.registry_denied(lab)
    assert (await lab.diagnose())["basis"] == "likely"


async def test_a_claim_that_a_quota_may_have_refused_is_not_proved_to_be_the_cause(lab):
    lab.create("v1", "ResourceQuota", "disks", spec={"hard": {"requests.storage": "50Gi"}})
    lab.await_status("v1", "ResourceQuota")
    faults.unscheduled(lab, volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "d"}}])

    report = await lab.diagnose()

    assert report["basis"] == "likely"
    assert "the quota disks may have refused it" in report["summary"]


async def test_the_service_named_after_a_workload_is_no_spare_though_nothing_here_calls_it(lab):
    lab.workload("web")
    lab.report(lab.pods("web")[0], running())
    lab.service("web-external", {"app": "web"})
    lab.service("web", {"app": "wbe"})
    assert named(await lab.diagnose()) == ("web", "service_selector")


async def test_a_scheduler_that_is_down(lab):
    resume = faults.stop_scheduler(lab)
    try:
        lab.workload("cart")
        lab.pods("cart", placed=False)
        assert named(await lab.diagnose()) is None
        assert named(await lab.diagnose(later=120)) == (None, "scheduler_down")
    finally:
        resume()


async def test_healed_warnings_rewritten_probes_and_unused_addresses_are_no_cause(lab):
    stock = lab.run("stock", container(readinessProbe=TCP_PROBE))
    lab.event(stock, "Unhealthy", "Readiness probe failed: connection refused", age=590)
    lab.event(stock, "FailedMount", 'configmap "stock" not found', age=650)
    proxied = {"httpGet": {"port": 15020, "path": "/app-health/app/readyz"}}
    env = {"STOCK_ADDR": "stock:8080", "ASSISTANT_ADDR": "assistant:80"}
    cart = lab.run("cart", container(env=env, readinessProbe=proxied))
    lab.log(cart, "ERROR dial tcp stock:8080: connect: connection refused", times=9, age=620)
    lab.workload("preview", replicas=0)

    for labels in ({}, {"service": "cart"}):
        report = await lab.diagnose(**labels)
        assert report["basis"] == "unknown"
        assert "2 of 2 pods" in report["summary"]


async def test_a_dependencys_stuck_rollout_does_not_explain_a_crash(lab):
    lab.run("stock")
    lab.plane.kubectl("-n", lab.name, "set", "image", "deployment/stock", "app=registry.test/app:2")
    new = next(pod for pod in lab.pods("stock", 2) if pod["status"]["phase"] == "Pending")
    lab.report(new, waiting("ErrImagePull", "not found"), "Pending")
    pod = faults.calling(lab, "stock:8080", status=crashing())
    lab.log(pod, "FATAL DEPLOY_ENV is not set")

    assert named(await lab.diagnose(pod=pod["metadata"]["name"])) == ("cart", "crash")


async def test_a_rollout_is_the_change_and_its_values_stay_masked(lab):
    old = lab.run("cart", container(env={"API_KEY": "hunter2-old", "MODE": "blue-sky"}))
    main = container(
        env={"API_KEY": "hunter2-new", "MODE": "blue-sky"}, image="registry.test/shop/app:2"
    )
    lab.plane.patch(
        lab.items(APPS, "Deployment")[0], {"spec": {"template": lab.template("cart", main)}}
    )
    new = next(
        pod for pod in lab.pods("cart", 2) if pod["metadata"]["uid"] != old["metadata"]["uid"]
    )
    lab.log(lab.report(new, crashing()), "FATAL cannot start with password=hunter2-log")

    report = await lab.diagnose(deployment="cart")

    assert report["diagnosis"]["change"]["kind"] == "rollout"
    assert "changed image from app:1 to app:2" in report["summary"]
    assert (
        f"kubectl -n {lab.name} rollout undo deployment/cart --to-revision=1" in report["steps"][0]
    )
    told = await use_tool(
        lab.settings, lab.subject(), "kube_describe", kind="deployments", name="cart"
    )
    assert "API_KEY" in told
    for secret in ("hunter2", "blue-sky"):
        assert secret not in json.dumps(report) + told


async def test_alerts_about_an_ingress_an_autoscaler_and_a_node(lab):
    pod = lab.run("cart")
    backend = {"service": {"name": "carts", "port": {"number": 8080}}}
    lab.create(faults.NETWORKING, "Ingress", "edge", spec={"defaultBackend": backend})
    target = {"apiVersion": APPS, "kind": "Deployment", "name": "cart"}
    lab.create(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "cart",
        spec={"scaleTargetRef": target, "maxReplicas": 2},
    )
    lab.await_event("FailedGetResourceMetric")
    wait_for(
        lambda: lab.items("autoscaling/v2", "HorizontalPodAutoscaler")[0]["status"].get(
            "conditions"
        )
    )
    idle = next(node for node in lab.nodes if node["metadata"]["name"] != pod["spec"]["nodeName"])
    lab.set_node(idle, status="Unknown")

    assert named(await lab.diagnose(ingress="edge")) == ("edge", "wrong_address")
    assert "cannot scale it" in (await lab.diagnose(horizontalpodautoscaler="cart"))["summary"]
    by_exporter = {"node": idle["metadata"]["name"], "pod": "kube-state-metrics-0"}
    assert named(await lab.diagnose(**by_exporter)) == (by_exporter["node"], "node_down")


async def test_a_dependency_in_another_namespace(plane, lab):
    other = Lab(plane, lab.settings)
    other.run("stock", status=crashing(137, "OOMKilled"))
    faults.calling(lab, f"http://stock.{other.name}.svc.cluster.local:8080/v1")

    assert named(await lab.diagnose(service="cart")) == ("stock", "oom")


def test_diagnose_tells_each_cause_and_follows_custom_resources(plane, lab, monkeypatch, tmp_path):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": "v1", "served": True, "storage": True, "schema": schema}
    names = {"kind": "VaultSecret", "plural": "vaultsecrets"}
    spec = {"group": "keys.example.com", "scope": "Namespaced", "names": names}
    spec["versions"] = [served | {"subresources": {"status": {}}}]
    name = "vaultsecrets.keys.example.com"
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    definition |= {"metadata": {"name": name}, "spec": spec}
    plane.kubectl("create", "-f", "-", stdin=json.dumps(definition))
    plane.kubectl("wait", "--for=condition=Established", f"crd/{name}")
    maker = lab.create("keys.example.com/v1", "VaultSecret", "keys", spec={"secretName": "login"})
    sealed = {"type": "Ready", "status": "False", "message": "the store is sealed"}
    plane.patch(maker, {"status": {"conditions": [sealed]}}, "status")
    lab.run("cart", status=waiting("CreateContainerConfigError", 'secret "login" not found'))
    lab.run("stock", status=crashing(137, "OOMKilled"))
    monkeypatch.chdir(tmp_path)

    def diagnose(kubeconfig, *arguments):
        result = CliRunner().invoke(
            tocsin, ["diagnose", *arguments], env={"KUBECONFIG": kubeconfig}
        )
        return result.stdout or str(result.exception)

    admin, shipped = str(plane.kubeconfig), lab.settings["kubernetes"]["kubeconfig"]
    told = wait_for(lambda: "sealed" in (said := diagnose(admin, "-n", lab.name)) and said, "it")
    one = json.loads(diagnose(shipped, "deploy/stock", "-n", lab.name, "--json"))

    assert "2 separate things are broken" in told
    assert 'VaultSecret keys is to make it, and has Ready=False: "the store is sealed"' in told
    assert "Create the Secret" not in told
    assert [cause["component"] for cause in one["causes"]] == ["stock"]
    assert "the store is sealed" in diagnose(admin, "keys", "-n", lab.name)
    assert "there is no namespace shpo" in diagnose(shipped, "-n", "shpo")
    assert "The cluster" in diagnose(shipped)


async def test_the_shipped_rights_reach_the_certificate_that_makes_a_secret(plane, lab):
    made = manifests.definition("cert-manager.io/v1", "Certificate")
    plane.kubectl("create", "-f", "-", stdin=json.dumps(made))
    plane.kubectl("wait", "--for=condition=Established", f"crd/{made['metadata']['name']}")
    lab.create("cert-manager.io/v1", "Certificate", "site", spec={"secretName": "tls"})
    lab.run("cart", status=waiting("CreateContainerConfigError", 'secret "tls" not found'))

    assert "Certificate site is to make it" in (await lab.diagnose())["summary"]


async def test_the_tools_reduce_their_answers(lab):
    faults.crash_told_by_the_previous_container(lab)
    lab.run("stock")

    async def ask(name, /, **arguments):
        return await use_tool(lab.settings, lab.subject(), name, **arguments)

    assert "Running, not ready" in (await ask("kube_get", kind="pods")).splitlines()[1]
    assert "KeyError" in await ask("kube_describe", name="cart")
    assert "KeyError: 'GBP'" in await ask("kube_logs", name="cart")
    with pytest.raises(Exception, match="the kinds are"):
        await ask("kube_get", kind="secrets")


async def checks(settings):
    context = context_for(settings)
    async with aclosing(context.sources):
        return await context.sources[ClusterSource].check()


async def test_what_rbac_refuses_is_unchecked_with_the_rule_to_add(plane, lab):
    rules = [r for r in yaml.safe_load(RBAC_RULES.read_text()) if "ingresses" not in r["resources"]]
    faults.image_missing(lab)
    [whole] = await checks(lab.settings)
    lab.settings = settings_with(plane, "narrow", {"token": plane.token_with("narrow", rules)})

    report, [narrow] = await lab.diagnose(), await checks(lab.settings)

    assert named(report) == ("cart", "image_missing")
    assert any("resources: [networkpolicies], verbs: [list]" in gap for gap in report["gaps"])
    assert (whole.status, narrow.status) == ("ok", "warn")
    assert "resources: [ingresses]" in narrow.mend
    granted = {one for rule in yaml.safe_load(RBAC_RULES.read_text()) for one in rule["resources"]}
    assert not granted & {"secrets", "*"}


async def test_the_alerts_label_chooses_the_cluster_and_an_exec_plugin_logs_in(plane, lab):
    faults.image_missing(lab)
    answer = json.dumps({"status": {"token": plane.token}})
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    east = plane.write_kubeconfig("exec", {"exec": plugin | {"args": ["-c", f"print({answer!r})"]}})
    west = plane.folder / "west.kubeconfig"
    west.write_text(east.read_text().replace(plane.url, f"https://127.0.0.1:{free_port()}"))
    clusters = {"east": {"kubeconfig": str(east)}, "west": {"kubeconfig": str(west)}}
    lab.settings = {"kubernetes": {"clusters": clusters, "timeout": 60}}

    assert named(await lab.diagnose(cluster="east")) == ("cart", "image_missing")
    assert "cannot reach the API server" in (await lab.diagnose(cluster="west"))["gaps"][0]
    assert "no entry for cluster=north" in (await lab.diagnose(cluster="north"))["gaps"][0]


async def test_a_namespace_counts_in_any_spelling_and_a_namesake_elsewhere_does_not(plane, lab):
    name, other = f"cart-{lab.name}", Lab(plane, lab.settings, "staging")
    other.run(name, status=crashing(137, "OOMKilled"))

    of_production = await lab.diagnose(namespace="", service=name, env="prod")
    lab.run(name, status=crashing())
    of_datadog = await lab.diagnose(namespace="", service=name, kube_namespace=other.name)
    of_staging = await lab.diagnose(namespace="", service=name, env="stg")

    assert named(of_production) is None
    assert named(of_datadog) == named(of_staging) == (name, "oom")
    assert f"kubectl -n {other.name} " in of_datadog["steps"][0]


async def test_nothing_is_proved_until_the_alert_is_seen_to_be_from_this_cluster(plane, lab):
    main = container(resources={"limits": {"memory": "64Mi"}})
    pod = lab.run("cart", main, crashing(137, "OOMKilled"))["metadata"]["name"]

    unsure = await lab.diagnose(service="cart", cluster="prod-us")
    by_pod = await lab.diagnose(pod=pod, cluster="prod-us")
    (path := plane.folder / "us.kubeconfig").write_text(
        plane.kubeconfig.read_text().replace('"lab"', '"prod-us"')
    )
    lab.settings = {"kubernetes": {"kubeconfig": str(path), "timeout": 60}}
    by_name = await lab.diagnose(service="cart", kube_cluster_name="prod-us")
    foreign = await lab.diagnose(service="cart", cluster="staging-eu")

    assert [one["basis"] for one in (unsure, by_pod, by_name)] == ["likely", "proved", "proved"]
    assert "(lab), which may not be the alert's (cluster prod-us)" in unsure["gaps"][0]
    assert (by_pod["gaps"], by_name["gaps"], foreign["findings"]) == ([], [], [])
    assert "the connected cluster is prod-us" in foreign["gaps"][0]
    with pytest.raises(Exception, match="the connected cluster is prod-us"):
        await use_tool(lab.settings, lab.subject(cluster="staging-eu"), "kube_get", kind="pods")


async def test_an_api_server_that_is_not_one_is_unchecked(plane, lab):
    with LocalServer(lambda call: (200, "<html>Sign in</html>")) as portal:
        path = plane.folder / "portal.kubeconfig"
        path.write_text(plane.kubeconfig.read_text().replace(plane.url, portal.url))
        lab.settings = {"kubernetes": {"kubeconfig": str(path)}}

        assert (await lab.diagnose())["gaps"] == ["the answer is not an API server's"]


def test_a_plain_dump_is_a_bundle(plane, lab, tmp_path):
    faults.service_selector(lab)
    plane.kubectl(
        "cluster-info", "dump", f"--namespaces={lab.name}", f"--output-directory={tmp_path}/dump"
    )

    assert named(investigate(tmp_path / "dump")) == ("stock", "service_selector")


async def test_a_fault_remains_until_its_pod_runs_again(lab):
    main = container(resources={"limits": {"memory": "64Mi"}})
    pod = lab.run("cart", main, crashing(137, "OOMKilled"))
    [found] = [one for one in (await lab.diagnose(service="cart"))["findings"] if "claim" in one]

    async def state():
        asked = Recheck(lab.subject(service="cart"), found, time.time() - 10, time.time(), [])
        async with aclosing(context_for(lab.settings).sources) as sources:
            return await sources[ClusterSource].recheck(asked)

    assert await state() == "remains"
    lab.report(pod, running())
    assert await state() == "cleared"


def test_a_recording_keeps_the_doubt_about_which_cluster_it_is(lab, stack):
    main = container(resources={"limits": {"memory": "64Mi"}})
    lab.run("cart", main, crashing(137, "OOMKilled"))
    stack.start(lab.settings)
    labels = {"namespace": lab.name, "service": "cart", "cluster": "prod-us"}
    live = stack.settled(stack.open("Cart is down", labels=labels))

    assert stack.command("record", live["id"], "case.tar.gz").returncode == 0

    again = investigate(stack.folder / "case.tar.gz")
    assert (live["report"]["basis"], again["basis"]) == ("likely", "likely")
    assert any("may not be the alert's" in gap for gap in again["unchecked"])


def test_a_live_incident_is_recorded_and_gives_the_same_diagnosis(lab, stack):
    faults.credentials(lab)
    lab.create("v1", "ConfigMap", "settings", data={"greeting": "a-private-value"})
    stack.start(lab.settings)
    live = stack.settled(
        stack.open("Cart is down", labels={"namespace": lab.name, "service": "cart"})
    )

    done = stack.command("record", live["id"], "case.tar.gz")

    assert done.returncode == 0, done.stderr
    again = investigate(stack.folder / "case.tar.gz")
    assert again["summary"] == live["report"]["summary"]
    assert named(again) == ("cart", "credentials")
    assert b"a-private-value" not in gzip.decompress((stack.folder / "case.tar.gz").read_bytes())
