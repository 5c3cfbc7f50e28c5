"""What has been mended, is still under way, or only looks like a common fault."""

import time

import pytest

from domain.clock import seconds_of_stamp
from tests.evidence.kubernetes.lab import ago, container, crashing, ended, running, waiting
from tests.evidence.kubernetes.sketch import WEEK, Sketch
from tests.evidence.kubernetes.test_remedies import NEW, OLD, PANIC, mounts, pending, report_on

HERE = {"namespace": "shop"}
REFUSED = "probe failed: dial tcp 10.0.0.1:8081: connection refused"
NOT_FOUND = "probe failed: HTTP probe failed with statuscode: 404"
OVER_QUOTA = "exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2"


@pytest.fixture
def shop(tmp_path):
    return Sketch(tmp_path)


def sign(kind, status, age, **fields):
    return {"type": kind, "status": status, "lastTransitionTime": ago(age), **fields}


@pytest.mark.parametrize("said", ['secret "tls" not found', "Multi-Attach error"])
async def test_a_pod_that_has_its_address_has_its_volumes(shop, said):
    pod = shop.pod(shop.workload("cart"), waiting("ContainerCreating"), age=200)
    pod["status"]["podIP"] = "10.1.1.1"
    shop.event(pod, "FailedMount", said)
    assert await shop.blamed(deployment="cart") == []


async def test_a_configmap_that_has_since_been_made(shop):
    shop.event(
        shop.run("cart", waiting("ContainerCreating")), "FailedMount", 'configmap "c" not found'
    )
    shop.add("ConfigMap", "c", 30)
    assert await shop.blamed(deployment="cart") == []
    assert "does not exist" not in shop.report["summary"]


@pytest.mark.parametrize(("hard", "is_blamed"), [("2", True), ("20", False)])
async def test_a_quota_that_has_since_been_raised(shop, hard, is_blamed):
    shop.add("ResourceQuota", "q", spec={"hard": {"pods": hard}}, status={"used": {"pods": "2"}})
    shop.event(shop.workload("cart", kind="StatefulSet"), "FailedCreate", OVER_QUOTA)
    assert bool(await shop.blamed(statefulset="cart")) == is_blamed


@pytest.mark.parametrize(
    ("reason", "said"),
    [
        ("FailedMount", "mount.nfs: access denied by server"),
        ("FailedCreatePodSandBox", "failed to setup network for sandbox: permission denied"),
        ("FailedCreatePodSandBox", 'failed to get sandbox image "pause": pull access denied'),
    ],
)
async def test_what_a_node_is_denied_is_not_the_pods_security_context(shop, reason, said):
    shop.event(shop.run("cart", waiting("ContainerCreating")), reason, said)
    assert "securityContext" not in str((await report_on(shop))["steps"])


@pytest.mark.parametrize(
    ("said", "told"),
    [
        ("failed to copy: unexpected EOF", "unexpected EOF"),
        ("pull QPS exceeded", "pull QPS exceeded"),
        ("no match for platform in manifest: not found", "not built for the platform of a"),
    ],
)
async def test_a_pull_that_fails_of_an_image_that_exists(shop, said, told):
    shop.run("cart", waiting("ErrImagePull", said))
    report = await report_on(shop)
    assert told in report["cause"]
    assert "image that exists" not in str(report["steps"])


@pytest.mark.parametrize("said", [REFUSED, NOT_FOUND])
@pytest.mark.parametrize(("uptime", "has_twin"), [(900, False), (900, True), (15, False)])
async def test_a_probe_that_a_twin_passes_or_that_has_only_begun(shop, said, uptime, has_twin):
    cart = shop.workload("cart", container(readinessProbe={"httpGet": {"port": 8081}}))
    shop.event(shop.pod(cart, running(uptime, False), age=uptime), "Unhealthy", f"Readiness {said}")
    if has_twin:
        shop.pod(cart, number=1)
    is_wrong = uptime > 15 and not has_twin
    assert ("Correct the" in str((await report_on(shop))["steps"])) == is_wrong


async def test_a_hasty_probe_kills_what_waits_for_its_database(shop):
    probe = {"httpGet": {"port": 8080}, "periodSeconds": 3}
    pod = shop.run("cart", crashing(137, lived=35), env={"DB": "db:8080"}, livenessProbe=probe)
    shop.event(pod, "Unhealthy", f"Liveness {REFUSED}")
    shop.log(pod, "WARN dial tcp db:8080: connection refused", (50, 40, 30))
    shop.run("db", waiting("ErrImagePull", "manifest unknown"))
    assert [name for name, *_ in await shop.blamed(deployment="cart")] == ["db"]


async def test_a_container_that_ended_with_its_node_did_not_crash(shop):
    shop.run("cart", running(15, restarts=1, last=ended(255, "Unknown", WEEK)))
    assert await shop.blamed(deployment="cart") == []
    assert "a restart of node a" in shop.report["summary"]


async def test_a_first_failure_after_a_week_began_then(shop):
    shop.run("cart", running(15, False, 1, ended(137, "OOMKilled", WEEK)))
    assert seconds_of_stamp((await report_on(shop))["diagnosis"]["since"]) > time.time() - 3600


@pytest.mark.parametrize(("age", "is_blamed"), [(5, False), (900, True)])
async def test_a_volume_takes_a_while_to_be_made(shop, age, is_blamed):
    shop.add("StorageClass", "gp3", provisioner="ebs.csi.aws.com")
    shop.add("PersistentVolumeClaim", "data", age, spec={"storageClassName": "gp3"})
    mounts(pending(shop, "0/2 nodes are available: pod has unbound PersistentVolumeClaims."))
    assert bool(await shop.blamed(deployment="cart")) == is_blamed


@pytest.mark.parametrize(
    "key", ["node.cilium.io/agent-not-ready", "ToBeDeletedByClusterAutoscaler", "gpu"]
)
async def test_the_taint_of_a_node_that_comes_or_goes_is_not_to_be_tolerated(shop, key):
    for node in shop.nodes:
        node["spec"] = {"taints": [{"key": key, "effect": "NoSchedule"}]}
    pending(shop, f"0/2 nodes are available: 2 node(s) had untolerated taint {{{key}: }}.")
    steps = str((await report_on(shop))["steps"])
    assert ("Add a toleration" in steps) == ("kubectl taint" in steps) == (key == "gpu")


@pytest.mark.parametrize("said", ["Insufficient cpu", "Too many pods"])
async def test_another_node_is_of_no_use_to_a_daemon_sets_pod(shop, said):
    pod = pending(shop, f"0/2 nodes are available: 1 {said}.")
    pod["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "agent"}]
    await shop.blamed(daemonset="agent")
    assert "priorityClassName" in shop.report["steps"][0]


@pytest.mark.parametrize(("age", "is_blamed"), [(15, False), (900, True)])
async def test_a_budget_that_waits_for_a_pod_is_not_to_be_relaxed(shop, age, is_blamed):
    shop.pod(shop.workload("cart", replicas=2))
    shop.nodes[0]["spec"] = {"unschedulable": True}
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "cart"}}}
    status = {"expectedPods": 2, "desiredHealthy": 1, "currentHealthy": 1}
    status["conditions"] = [sign("DisruptionAllowed", "False", age)]
    shop.add("PodDisruptionBudget", "cart", metadata=HERE, spec=spec, status=status)
    assert bool(await shop.blamed()) == is_blamed
    assert "relax" not in str(shop.report["steps"])


async def test_a_custom_resource_that_has_only_just_ceased_to_be_ready(shop):
    shop.run("cart")
    status = {"conditions": [sign("Ready", "False", 10, message="Renewing")]}
    shop.add("Certificate", "tls", apiVersion="cert-manager.io/v1", spec={}, status=status)
    assert await shop.blamed() == []


@pytest.mark.parametrize("is_declared", [True, False])
async def test_a_port_for_metrics_does_not_show_where_requests_go(shop, is_declared):
    ports = [{"name": "http-metrics", "containerPort": 9090}] * is_declared
    pod = shop.run("cart", ports=ports, readinessProbe={"httpGet": {"port": 9090}})
    shop.log(pod, "INFO metrics server listening on :9090")
    assert await shop.blamed(service="cart") == []


@pytest.mark.parametrize(
    ("age", "said", "is_blamed"),
    [
        (300, "INFO served", True),
        (WEEK, "INFO served", False),
        (WEEK, "ERROR dial tcp db:8080: i/o timeout", True),
        (300, "ERROR db:8080: password authentication failed for user cart", False),
    ],
)
async def test_a_policy_that_calls_get_past(shop, age, said, is_blamed):
    shop.log(shop.run("cart", env={"DB": "db:8080"}), said, (90, 60, 30))
    shop.run("db")
    shop.add("NetworkPolicy", "deny", age, metadata=HERE, spec={"podSelector": {}})
    assert ("network_policy" in str(await shop.blamed(service="cart"))) == is_blamed


async def test_a_rollout_did_not_begin_what_the_old_pods_had_before_it(shop):
    cart = shop.workload("cart", NEW)
    for number, main, age in ((1, OLD, WEEK), (2, NEW, 200)):
        shop.log(shop.pod(shop.revision(cart, number, main, age), crashing(), age=age), PANIC)
    assert "rollout" not in (await report_on(shop))["summary"]


@pytest.mark.parametrize(("age", "is_doubted"), [(700, True), (86_400, False)])
async def test_a_rollback_to_a_revision_that_was_soon_replaced(shop, age, is_doubted):
    third = container(image="registry.test/shop/app:3")
    cart = shop.workload("cart", third)
    shop.revision(cart, 1, OLD, WEEK), shop.revision(cart, 2, NEW, age)
    shop.log(shop.pod(shop.revision(cart, 3, third, 300), crashing(), age=300), PANIC)
    assert ("may not have worked" in (await report_on(shop))["steps"][0]) == is_doubted


async def test_a_pod_of_a_revision_that_was_not_recorded_is_no_twin(shop):
    cart = shop.workload("cart", container(readinessProbe={"httpGet": {"port": 8081}}), "DaemonSet")
    shop.event(shop.pod(cart, running(900, False)), "Unhealthy", f"Readiness {REFUSED}")
    shop.pod(cart, number=1)["metadata"]["labels"] = {
        "app": "cart",
        "controller-revision-hash": "x",
    }
    assert "Correct the port" in (await report_on(shop))["steps"][0]
