"""The deciding line, the onset, and a first step that cures."""

import json

import pytest

from domain.clock import seconds_of_stamp
from tests.evidence.kubernetes.lab import ago, container, crashing, ended, running, waiting
from tests.evidence.kubernetes.sketch import WEEK, Sketch

OLD, NEW = container(), container(image="registry.test/shop/app:2")
UNPULLED = waiting("ErrImagePull", "manifest unknown")
PANIC = "panic: index out of range\ngoroutine 1 [running]:"
LOCKED = "ERROR LockException: Could not acquire change log lock. Currently locked by cart-x"
FULL = {"error_severity": "FATAL", "message": "could not write to file x: No space left on device"}
ZONE = "topology.kubernetes.io/zone"


@pytest.fixture
def shop(tmp_path):
    return Sketch(tmp_path)


def rolled(shop, status, new=NEW, kind="Deployment", age=1500):
    """Returns the old pod, which is ready, and the new one."""
    cart = shop.workload("cart", new)
    old, latest = shop.revision(cart, 1, OLD, WEEK), shop.revision(cart, 2, new, age)
    if kind != "Deployment":
        cart["metadata"]["name"], cart["spec"] = "unused", {}
        for one in (old, latest):
            one["metadata"]["ownerReferences"] = [{"kind": kind, "name": "cart"}]
    return shop.pod(old), shop.pod(latest, status, 1, age)


def pending(shop, said, **fields):
    pod = shop.pod(shop.workload("cart", container(**fields)), waiting(""), age=900)
    del pod["spec"]["nodeName"]
    refusal = {"type": "PodScheduled", "status": "False", "message": said}
    pod["status"] = {"phase": "Pending", "conditions": [refusal]}
    return pod


def mounts(pod, claim="data"):
    pod["spec"]["volumes"] = [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]


async def report_on(shop):
    await shop.blamed(deployment="cart")
    return shop.report


@pytest.mark.parametrize(
    ("said", "kind", "is_undone"), [(PANIC, "crash", True), (LOCKED, "lock", False)]
)
async def test_a_rollback_is_offered_only_where_it_cures(shop, said, kind, is_undone):
    shop.log(rolled(shop, crashing())[1], said)
    report = await report_on(shop)
    assert report["diagnosis"]["kind"] == kind
    assert ("rollout undo deployment/cart --to-revision=1" in report["steps"][0]) is is_undone
    assert not any(" logs " in step for step in report["steps"])


@pytest.mark.parametrize("is_new", [True, False])
async def test_a_rollback_does_not_bring_back_a_secret_that_both_revisions_need(shop, is_new):
    new = NEW | ({"envFrom": [{"secretRef": {"name": "keys"}}]} if is_new else {})
    rolled(shop, waiting("CreateContainerConfigError", 'secret "keys" not found'), new)
    assert ("undo" in (await report_on(shop))["steps"][0]) is is_new


async def test_a_rollback_is_not_rolled_back(shop):
    cart = shop.workload("cart")
    shop.revision(cart, 2, NEW, 900)
    shop.log(shop.pod(shop.revision(cart, 3, OLD, WEEK), crashing(), age=300), PANIC)
    assert "undo" not in str((await report_on(shop))["steps"])


async def test_no_step_is_offered_for_a_rollout_that_broke_nothing(shop):
    rolled(shop, running(900))
    assert (await report_on(shop))["steps"] == []


@pytest.mark.parametrize(
    ("kind", "step"),
    [("Rollout", "`kubectl argo rollouts undo cart -n shop"), ("CloneSet", "in cloneset/cart")],
)
async def test_kubectl_cannot_undo_a_custom_kind(shop, kind, step):
    rolled(shop, UNPULLED, kind=kind)
    assert step in (await report_on(shop))["steps"][0]


@pytest.mark.parametrize("is_mended", [True, False])
async def test_a_stateful_set_waits_for_its_broken_pod(shop, is_mended):
    cart = shop.workload("cart", OLD if is_mended else NEW, "StatefulSet")
    for name, number, main, age in (("ok", 1 + 2 * is_mended, OLD, WEEK), ("bad", 2, NEW, 900)):
        template = cart["spec"]["template"] | {"spec": {"containers": [main]}}
        data = {"spec": {"template": template}}
        shop.add("ControllerRevision", f"cart-{name}", age, cart, revision=number, data=data)
    pod = shop.pod(cart, UNPULLED, age=900)
    pod["metadata"]["labels"] = {"app": "cart", "controller-revision-hash": "cart-bad"}
    first = (await report_on(shop))["steps"][0]
    assert "delete pod cart-0" in first
    assert ("undo" in first) is not is_mended


@pytest.mark.parametrize(("has_event", "basis"), [(True, "proved"), (False, "likely")])
async def test_a_volume_that_the_old_pod_holds(shop, has_event, basis):
    shop.add("PersistentVolumeClaim", "data", spec={"accessModes": ["ReadWriteOnce"]})
    old, new = rolled(shop, waiting("ContainerCreating"))
    mounts(old), mounts(new)
    if has_event:
        fields = {"reason": "FailedAttachVolume", "message": "Multi-Attach", "type": "Warning"}
        shop.add("Event", "e", 1500, involvedObject={"kind": "Pod", "name": "cart-r2-1"}, **fields)
    assert await shop.blamed(deployment="cart") == [("cart", "volume_attach", basis)]
    assert '"type":"Recreate"' in shop.report["steps"][0]


async def test_a_volume_in_a_zone_that_has_no_node(shop):
    for node in shop.nodes:
        node["metadata"]["labels"] = {ZONE: "west"}
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["east"]}]}]
    shop.add(
        "PersistentVolume", "pv", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    )
    shop.add("PersistentVolumeClaim", "data", spec={"volumeName": "pv"}, status={"phase": "Bound"})
    mounts(pending(shop, "0/2 nodes are available: 2 node(s) had volume node affinity conflict."))
    assert "zone=east, and the nodes that it may use have west" in (await report_on(shop))["cause"]


async def test_every_reason_that_a_pod_is_not_scheduled(shop):
    for node in shop.nodes:
        node["status"]["allocatable"] = {"cpu": "4", "memory": "8Gi"}
    said = "0/2 nodes are available: 2 Insufficient cpu, 2 Insufficient nvidia.com/gpu."
    pending(shop, said, resources={"requests": {"cpu": "3", "nvidia.com/gpu": "1"}})
    cause = (await report_on(shop))["cause"]
    assert "requests 1 nvidia.com/gpu, and no node offers any" in cause
    assert "2 Insufficient cpu" in cause


@pytest.mark.parametrize(
    ("said", "deciding"),
    [
        ("ERROR no column x\n" + "INFO closing\n" * 20, "no column x"),
        ("ERROR no column x\nk8s.io/client-go/cache.ErrorHandler\n\t/go/a.go:1", "no column x"),
        ("ERROR open /d: permission denied\nERROR timed out waiting for caches", "denied"),
        (json.dumps({"level": "info", "record": FULL}) + "\nINFO done", "No space left"),
        ("mkdir: can't create '/var/cache': Read-only file system\nINFO exiting", "Read-only"),
        ("FAILED TO START\n\nDescription:\n\nNo bean of type Cart\n\nAction:\n\nDefine", "No bean"),
    ],
    ids=["tidying", "frame", "timeout", "wrapped", "shell", "spring"],
)
async def test_the_deciding_line(shop, said, deciding):
    shop.log(shop.run("cart", crashing()), said)
    assert deciding in (await report_on(shop))["cause"]


async def test_a_kubelet_that_has_lost_a_log_is_not_quoted(shop):
    said = "unable to retrieve container logs for containerd://4f"
    shop.log(shop.run("cart", crashing()), said, ages=())
    assert "retrieve" not in (await report_on(shop))["summary"]


async def test_a_crash_loop_began_with_its_first_failure(shop):
    shop.pod(shop.workload("cart"), crashing() | {"restartCount": 10}, age=1700)
    since = (await report_on(shop))["diagnosis"]["since"]
    assert seconds_of_stamp(since) == pytest.approx(seconds_of_stamp(ago(1700)), abs=60)


async def test_evictions_began_with_the_first(shop):
    cart = shop.workload("cart")
    for number, age in enumerate((WEEK, 2400, 1200, 60)):
        unready = {"type": "Ready", "status": "False", "lastTransitionTime": ago(age)}
        shop.pod(cart, number=number, age=age + 50)["status"] = {
            "phase": "Failed",
            "reason": "Evicted",
            "message": 'Usage of EmptyDir volume "tmp" exceeds the limit "1Gi".',
            "conditions": [unready],
        }
    since = (await report_on(shop))["diagnosis"]["since"]
    assert seconds_of_stamp(since) == pytest.approx(seconds_of_stamp(ago(2400)), abs=60)


@pytest.mark.parametrize(("has_other", "blamed"), [(True, "a"), (False, "cart")])
async def test_a_kernels_limit_is_the_nodes_if_other_nodes_run_the_pod(shop, has_other, blamed):
    cart = shop.workload("cart", kind="DaemonSet")
    shop.log(shop.pod(cart, crashing()), "ERROR cannot watch: too many open files")
    if has_other:
        shop.pod(cart, number=1)
    assert (await report_on(shop))["diagnosis"]["component"] == blamed


async def test_the_cpu_limit_behind_a_slow_start(shop):
    probe = {"tcpSocket": {"port": 8080}}
    limits = {"limits": {"cpu": "100m"}}
    pod = shop.run("cart", crashing(137, lived=30), livenessProbe=probe, resources=limits)
    shop.event(pod, "Unhealthy", "Liveness probe failed: connection refused")
    assert "Its CPU limit of 100m" in (await report_on(shop))["cause"]


async def test_an_exec_probe_whose_command_is_not_there(shop):
    pod = shop.run("cart", running(100, False), readinessProbe={"exec": {"command": ["curl"]}})
    shop.event(pod, "Unhealthy", 'Readiness probe errored: exec: "curl": executable file not found')
    assert await shop.blamed(deployment="cart") == [("cart", "other", "proved")]


def with_proxy(pod, status, **fields):
    pod["spec"]["containers"] = [OLD, container("istio-proxy", port=15090, **fields)]
    pod["status"]["containerStatuses"].append({"name": "istio-proxy"} | status)


@pytest.mark.parametrize(("uptime", "is_early"), [(24, True), (WEEK, False)])
async def test_a_program_that_starts_before_its_proxy(shop, uptime, is_early):
    pod = shop.run("cart", {"ready": False, "state": {"terminated": ended(lived=2)}})
    with_proxy(pod, running(uptime))
    shop.log(pod, "ERROR dial tcp 10.96.0.1:443: connection refused")
    assert ("istio-proxy start first" in (await report_on(shop))["steps"][0]) is is_early


async def test_a_proxys_standard_probe_is_not_why_it_is_not_ready(shop):
    pod = shop.run("cart")
    with_proxy(pod, running(900, False), readinessProbe={"httpGet": {"port": 15021}})
    pod["spec"]["dnsPolicy"], pod["status"]["conditions"][0]["status"] = "Default", "False"
    shop.event(pod, "Unhealthy", "Readiness probe failed: connection refused")
    assert await shop.blamed(deployment="cart") == [("cart", "dns", "likely")]


async def test_a_job_whose_sidecar_outlives_its_work(shop):
    done = {"terminated": {"exitCode": 0, "finishedAt": ago(900)}}
    pod = shop.pod(shop.workload("cart", kind="Job"), {"ready": False, "state": done})
    with_proxy(pod, running(1000))
    assert "the Job never completes" in (await report_on(shop))["cause"]


async def test_a_quota_that_demands_a_limit_is_not_raised(shop):
    refusal = "Error creating: pods is forbidden: failed quota: q: must specify limits.cpu for: app"
    shop.event(shop.workload("cart", kind="StatefulSet"), "FailedCreate", refusal)
    assert "requests and limits" in (await report_on(shop))["steps"][0]


async def test_a_dead_node_is_not_drained(shop):
    shop.run("cart")
    shop.nodes[0]["status"]["conditions"][0]["status"] = "Unknown"
    steps = (await report_on(shop))["steps"]
    assert "drain" not in str(steps)
    assert "out-of-service" in steps[1]
