"""Faults of what workloads share and of objects that are no pods, and what is no fault at all."""

import pytest

from diagnosis.causes import causes_in
from tests.evidence.kubernetes.lab import ago, container, crashing, ended, running, waiting
from tests.evidence.kubernetes.sketch import WEEK, Sketch

LOOKUP = "ERROR dial tcp: lookup stock on 10.96.0.10:53: read udp 10.96.0.10:53: i/o timeout"
FORBIDDEN = (
    'ERROR pods is forbidden: User "system:serviceaccount:shop:default" cannot list resource '
    '"pods" in API group "" in the namespace "shop"\nFATAL timed out waiting for caches to sync'
)


@pytest.fixture
def sketch(tmp_path):
    return Sketch(tmp_path)


def condition(kind, status="False", message="", **more):
    one = {"type": kind, "status": status, "message": message, "lastTransitionTime": ago(900)}
    return {"conditions": [one | more]}


def custom(sketch, kind, name, group="example.com", **fields):
    return sketch.add(kind, name, apiVersion=f"{group}/v1", **fields)


def creating(sketch, owner, reason, message, number=0):
    pod = sketch.pod(owner, waiting("ContainerCreating"), number, age=600)
    pod["status"]["phase"] = "Pending"
    sketch.event(pod, reason, message)
    return pod


def add_on(sketch, name, *statuses, kind="Deployment", namespace="kube-system"):
    sketch.namespace = namespace
    owner = sketch.workload(name, kind=kind)
    sketch.service(name)
    for number, status in enumerate(statuses):
        sketch.pod(owner, status, number)
    sketch.namespace = "shop"


@pytest.mark.parametrize(
    ("status", "expected"),
    [(crashing(), ("coredns", "dns", "proved")), (running(WEEK), ("coredns", "dns", "likely"))],
)
async def test_lookups_that_fail_on_every_node_are_the_name_servers(sketch, status, expected):
    add_on(sketch, "coredns", status)
    sketch.run("stock")
    for number, name in enumerate(("cart", "web")):
        owner = sketch.workload(name, container(env={"STOCK_ADDR": "stock:8080"}))
        sketch.log(sketch.pod(owner, number=number), LOOKUP, (90, 60, 30))
    assert await sketch.blamed() == [expected]


@pytest.mark.parametrize(("nodes", "component"), [(1, "a"), (2, "calico-node")])
async def test_a_lack_of_addresses_is_one_nodes_only_if_it_is_on_one(sketch, nodes, component):
    add_on(sketch, "calico-node", running(), running(), kind="DaemonSet", namespace="calico-system")
    cart = sketch.workload("cart", replicas=nodes)
    for number in range(nodes):
        said = "failed to setup network for sandbox: no IP addresses available in range set"
        creating(sketch, cart, "FailedCreatePodSandBox", said, number)
    [(blamed, kind, _)] = await sketch.blamed(deployment="cart")
    assert (blamed, kind) == (component, "node_network")


async def test_a_storage_driver_that_is_down(sketch):
    oom = crashing(137, "OOMKilled")
    add_on(sketch, "ebs-csi-node", oom, running(), kind="DaemonSet")
    add_on(sketch, "efs-csi-node", crashing(), kind="DaemonSet")
    said = "driver name ebs.csi.aws.com not found in the list of registered CSI drivers"
    creating(sketch, sketch.workload("cart"), "FailedMount", said)
    assert await sketch.blamed(deployment="cart") == [("ebs-csi-node", "oom", "proved")]


@pytest.mark.parametrize(("named", "count"), [("nginx", 1), ("traefik", 0)])
async def test_only_an_ingresss_own_controller_is_blamed(sketch, named, count):
    add_on(sketch, "ingress-nginx-controller", crashing(137, "OOMKilled"), namespace="edge")
    sketch.run("cart")
    backend = {"service": {"name": "cart", "port": {"number": 8080}}}
    sketch.add("Ingress", "shop", spec={"ingressClassName": named, "defaultBackend": backend})
    expected = [("ingress-nginx-controller", "oom", "proved")]
    assert await sketch.blamed(ingress="shop") == expected[:count]


@pytest.mark.parametrize(
    ("why", "expected"),
    [
        ("no endpoints available", ("guard", "oom", "proved")),
        ('service "guard" not found', ("guard", "admission", "proved")),
    ],
)
async def test_an_admission_webhook_that_does_not_answer(sketch, why, expected):
    if "endpoints" in why:
        add_on(sketch, "guard", crashing(137, "OOMKilled"), namespace="policy")
    said = f'failed calling webhook "v.guard.io": Post "https://guard.policy.svc:443/v": {why}'
    sketch.event(sketch.workload("cart", kind="StatefulSet"), "FailedCreate", said)
    assert await sketch.blamed(statefulset="cart") == [expected]
    assert "webhook v.guard.io" in sketch.report["summary"]


async def test_a_certificate_is_followed_to_its_issuer_and_blames_no_namesake(sketch):
    sketch.run("cart")
    spec = {"secretName": "tls", "issuerRef": {"name": "acme"}}
    custom(sketch, "Certificate", "cart", spec=spec, status=condition("Ready", message="Issuing"))
    custom(sketch, "Issuer", "acme", status=condition("Ready", message="account is deactivated"))

    assert await sketch.blamed(name="cart") == [("acme", "certificate", "proved")]
    assert "account is deactivated" in sketch.report["summary"]
    assert await sketch.blamed(service="cart") == []


async def test_a_route_that_is_not_accepted(sketch):
    sketch.run("cart")
    status = {"parents": [condition("Accepted", message="no listener allows this namespace")]}
    spec = {"rules": [{"backendRefs": [{"name": "cart"}]}]}
    custom(sketch, "HTTPRoute", "site", "gateway.networking.k8s.io", spec=spec, status=status)
    assert await sketch.blamed(service="cart") == [("site", "wrong_address", "likely")]


@pytest.mark.parametrize(
    "status",
    [
        condition("Ready", "True"),
        condition("Ready", reason="Hibernated"),
        {"conditions": "none", "health": 3},
    ],
)
async def test_a_custom_resource_that_is_well_or_odd_is_no_cause(sketch, status):
    sketch.run("cart")
    sketch.event(custom(sketch, "Database", "db", status=status), "Slow", "it was slow once")
    assert await sketch.blamed() == []


@pytest.mark.parametrize(
    ("home", "why"), [("staging", "account in staging"), ("shop", "now grants")]
)
async def test_a_forbidden_workload_is_told_why_until_it_is_granted(sketch, home, why):
    sketch.log(sketch.run("cart", crashing()), FORBIDDEN)
    sketch.add("Role", "read", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["*"]}])
    subjects = [{"kind": "ServiceAccount", "name": "default", "namespace": home}]
    sketch.add("RoleBinding", "read", subjects=subjects, roleRef={"kind": "Role", "name": "read"})

    assert (await sketch.blamed(deployment="cart"))[0][:2] == ("cart", "permission")
    assert why in sketch.report["summary"]


async def test_a_finalizer_explains_its_own_pod_and_not_a_service_that_has_its_replicas(sketch):
    sketch.pod(cart := sketch.workload("cart"))
    old = sketch.pod(cart, waiting("ContainerCreating"), 1)
    old["metadata"] |= {"deletionTimestamp": ago(900), "finalizers": ["example.com/hold"]}

    assert await sketch.blamed(pod="cart-1") == [("cart", "stuck_terminating", "proved")]
    assert await sketch.blamed(service="cart") == []


async def test_a_budget_that_holds_up_a_drain(sketch):
    sketch.run("cart")
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "cart"}}}
    status = dict.fromkeys(("expectedPods", "currentHealthy", "desiredHealthy"), 1)
    sketch.add("PodDisruptionBudget", "keep", spec=spec, status=status)
    assert await sketch.blamed() == []

    sketch.nodes[0]["spec"] = {"unschedulable": True}
    for labels in ({"node": "a"}, {"poddisruptionbudget": "keep"}):
        assert await sketch.blamed(**labels) == [("cart", "disruption_budget", "proved")]


async def test_an_autoscaler_at_its_maximum_is_a_cause_only_if_it_wants_more(sketch):
    sketch.run("cart")
    spec = {"scaleTargetRef": {"name": "cart"}, "maxReplicas": 1}
    scaler = sketch.add("HorizontalPodAutoscaler", "cart", spec=spec)
    scaler["status"] = condition("ScalingLimited", "True", reason="TooManyReplicas")
    assert await sketch.blamed(horizontalpodautoscaler="cart") == [
        ("cart", "autoscaling", "likely")
    ]

    scaler["status"] = condition("ScalingLimited") | {"currentReplicas": 1, "desiredReplicas": 1}
    assert await sketch.blamed(horizontalpodautoscaler="cart") == []
    assert "is not limited" in sketch.report["summary"]


@pytest.mark.parametrize(("age", "is_fault"), [(20, False), (1200, True)])
async def test_a_pod_whose_node_is_on_its_way(sketch, age, is_fault):
    pod = sketch.pod(sketch.workload("cart"), age=age)
    del pod["spec"]["nodeName"]
    pod["status"] = condition("PodScheduled", message="0/2 nodes are available: 2 Insufficient cpu")
    sketch.event(pod, "Nominated", "Pod should schedule on: nodeclaim/default-x")

    assert bool(await sketch.blamed(deployment="cart")) == is_fault
    assert is_fault or "one is on its way" in sketch.report["summary"]


async def test_a_node_that_is_scaled_down_kills_no_pod_for_memory(sketch):
    sketch.pod(sketch.workload("agent", kind="DaemonSet"), crashing(137))
    sketch.nodes[0]["spec"] = {"taints": [{"key": "ToBeDeletedByClusterAutoscaler"}]}
    assert await sketch.blamed(pod="agent-0") == []
    assert "scale-down. Its exit code 137" in sketch.report["summary"]


async def test_an_idle_revision_is_not_to_be_scaled_up(sketch):
    sketch.workload("cart", replicas=0)["metadata"]["labels"] = {
        "serving.knative.dev/revision": "1"
    }
    assert await sketch.blamed(deployment="cart") == []
    assert "idle by design" in sketch.report["summary"]


async def test_a_deployment_that_a_rollout_stands_in_for_hides_nothing(sketch):
    template = sketch.workload("cart", replicas=0)["spec"]["template"]
    rollout = custom(sketch, "Rollout", "cart", "argoproj.io")
    for number, image in enumerate(("app:1", "app:2"), 1):
        noted = {"annotations": {"rollout.argoproj.io/revision": str(number)}}
        spec = {"template": template | {"spec": {"containers": [container(image=image)]}}}
        new = sketch.add("ReplicaSet", f"cart-{number}", 900 // number, rollout, noted, spec=spec)
    sketch.log(sketch.pod(new, crashing(), age=450), "FATAL no such flag")

    assert await sketch.blamed(service="cart") == [("cart", "crash", "proved")]
    assert "argo rollouts undo cart -n shop --to-revision=1" in sketch.report["steps"][0]


@pytest.mark.parametrize(("last", "count"), [("Failed", 1), ("Succeeded", 0)])
async def test_the_pods_of_jobs_that_were_not_recorded_are_examined(sketch, last, count):
    sketch.run("cart")
    for number, phase in enumerate(("Failed", last)):
        job = {"kind": "Job", "metadata": {"name": f"backup-2901234{number}"}}
        job["spec"] = {"template": {"metadata": {}, "spec": {"containers": [container()]}}}
        status = {"ready": False, "state": {"terminated": ended(int(phase == "Failed"))}}
        pod = sketch.pod(job, status, age=900 - 300 * number)
        pod["status"]["phase"] = phase
        sketch.log(pod, "FATAL bucket is not set")
    assert await sketch.blamed() == [("backup", "crash", "proved")][:count]


async def test_a_bundle_with_no_pods_is_read(sketch):
    sketch.workload("cart")["status"] = condition("Progressing", message="it has timed out")
    del sketch._items["shop", "Pod"]
    assert await sketch.blamed(deployment="cart") == [("cart", "down", "likely")]


async def test_each_distinct_cause_is_told_however_old_and_no_victim_is(sketch):
    sketch.run("stock", crashing(137, "OOMKilled"))
    cart = sketch.run("cart", crashing(), env={"STOCK_ADDR": "stock:8080"})
    sketch.log(cart, "FATAL dial tcp stock:8080: connect: connection refused")
    old = sketch.run("docs", waiting("ErrImagePull", "not found"))
    old["status"]["conditions"][0]["lastTransitionTime"] = ago(WEEK)

    await sketch.blamed()

    causes = causes_in(sketch.report, sketch.findings)
    assert [one["component"] for one in causes] == ["stock", "docs"]


async def test_the_figures_are_those_in_force_for_the_container_or_its_pod(sketch):
    wished, held = ({"limits": {"memory": size}} for size in ("1Gi", "64Mi"))
    oom = crashing(137, "OOMKilled")
    sketch.run("cart", oom | {"resources": held}, resources=wished)
    sketch.run("stock", oom)["spec"]["resources"] = held

    for name in ("cart", "stock"):
        assert await sketch.blamed(deployment=name) == [(name, "oom", "proved")]
        assert "memory limit of 64Mi" in sketch.report["summary"]


async def test_a_certificate_that_may_not_be_read_is_known_by_its_orders_warnings(sketch):
    sketch.run("cart")
    order = {"apiVersion": "acme.cert-manager.io/v1", "kind": "Order"}
    sketch.event(order | {"metadata": {"name": "tls-1-2387"}}, "Failed", "too many certificates")
    assert await sketch.blamed(name="tls") == [("tls-1-2387", "certificate", "likely")]
    assert await sketch.blamed(service="cart") == []


@pytest.mark.parametrize(("addresses", "count"), [([], 1), ([{"ip": "192.0.2.1"}], 0)])
async def test_a_load_balancers_warning_is_a_cause_while_it_has_no_address(
    sketch, addresses, count
):
    sketch.pod(sketch.workload("cart"))
    service = sketch.service("cart")
    service["spec"]["type"] = "LoadBalancer"
    service["status"] = {"loadBalancer": {"ingress": addresses}}
    sketch.event(service, "SyncLoadBalancerFailed", "could not find any suitable subnets")
    assert await sketch.blamed(deployment="cart") == [("cart", "other", "likely")][:count]
    assert "suitable subnets" in sketch.report["summary"]


async def test_the_conditions_that_others_set_on_pods_and_nodes(sketch):
    pod = sketch.run("cart")
    pod["spec"]["readinessGates"] = [{"conditionType": "target-health"}]
    pod["status"]["conditions"][0]["status"] = "False"
    pod["status"]["conditions"] += condition("target-health", message="timed out")["conditions"]
    sketch.nodes[1]["status"]["conditions"] += condition("KernelDeadlock", "True")["conditions"]

    assert await sketch.blamed(pod="cart-0") == [("cart", "other", "likely")]
    assert "readiness gate target-health" in sketch.report["summary"]
    assert await sketch.blamed(node="b") == [("b", "node_runtime", "likely")]
