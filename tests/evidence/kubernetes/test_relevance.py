"""Faults that are real but beside the point, and causes that lie a step beyond the obvious one."""

import pytest

from tests.evidence.kubernetes.faults import JDBC
from tests.evidence.kubernetes.lab import TCP_PROBE, ago, container, crashing, running, waiting
from tests.evidence.kubernetes.sketch import WEEK, Sketch

LATELY = (90, 60, 30)
STOCK = {"STOCK_ADDR": "stock:8080"}
REFUSED = "ERROR dial tcp stock:8080: connect: connection refused"


@pytest.fixture
def shop(tmp_path):
    return Sketch(tmp_path)


def killed():
    return crashing(137, "OOMKilled")


def run_out_of_memory(shop, name):
    return shop.run(name, killed(), resources={"limits": {"memory": "1Gi"}})


def rolled_out(shop, before, after, age, status=None):
    cart = shop.workload("cart", after)
    shop.revision(cart, 1, before, 2 * WEEK)
    return shop.pod(shop.revision(cart, 2, after, age), status, age=age)


@pytest.mark.parametrize("labels", [{"pod": "cart-0"}, {"service": "cart"}])
async def test_an_exception_of_its_own_is_not_put_down_to_a_dependency(shop, labels):
    run_out_of_memory(shop, "stock")
    shop.log(shop.run("cart", crashing(), env=STOCK), JDBC.format("java.lang.NoSuchMethodError: a"))
    assert await shop.blamed(**labels) == [("cart", "crash", "likely")]


async def test_a_crash_that_follows_a_refused_call_is_put_down_to_the_callee(shop):
    run_out_of_memory(shop, "stock")
    shop.log(shop.run("cart", crashing(), env=STOCK), f"{REFUSED}\nFATAL no dialect is known")
    assert await shop.blamed(pod="cart-0") == [("stock", "oom", "likely")]


@pytest.mark.parametrize(("said", "strength"), [(REFUSED, "proved"), ("INFO ok", "likely")])
async def test_only_a_failed_call_proves_a_dependency_to_be_the_cause(shop, said, strength):
    run_out_of_memory(shop, "stock")
    shop.log(shop.run("cart", env=STOCK), said, LATELY)
    assert await shop.blamed(service="cart") == [("stock", "oom", strength)]


async def test_one_replica_is_an_outage_to_a_caller_that_names_it(shop):
    servers = shop.workload("db", kind="StatefulSet", replicas=2)
    shop.pod(servers, killed())
    shop.pod(servers, number=1)
    shop.service("db")
    shop.run("cart", env={"DB_HOST": "db-0.db"})
    assert await shop.blamed(service="cart") == [("db", "oom", "likely")]


async def test_a_stuck_rollout_fails_no_request_while_the_old_pods_serve(shop):
    cart = shop.workload("cart")
    shop.pod(cart)
    shop.pod(cart, waiting("ErrImagePull", "not found"), number=1, age=300)
    assert await shop.blamed(service="cart") == []
    assert await shop.blamed(deployment="cart") == [("cart", "image_missing", "proved")]


async def test_a_restart_well_before_the_alert_explains_only_an_alert_about_the_pod(shop):
    last = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": ago(1500)}
    shop.run("cart", running(1500, restarts=1, last=last))
    assert await shop.blamed(service="cart") == await shop.blamed() == []
    assert await shop.blamed(pod="cart-0") == [("cart", "oom", "likely")]


async def test_a_loop_of_a_week_is_old_though_its_pod_was_ready_a_moment_ago(shop):
    shop.run("preview", killed() | {"restartCount": 1900})
    assert await shop.blamed() == []


@pytest.mark.parametrize(
    ("env", "said", "ages"),
    [
        ({"OTEL_ENDPOINT": "http://traces:4317"}, "UnknownHostException: traces", LATELY),
        ({"FLAGS_URL": "http://flags"}, "UnknownHostException: flags", range(9000, 0, -120)),
        ({}, "UnknownHostException: hooks.customer.example", LATELY),
        ({}, "dial tcp 192.0.2.7:443: connect: connection refused", LATELY),
        (STOCK, "stock:8080: Connection is not available, request timed out", LATELY),
        (STOCK, "authentication failed for bob: http://stock:8080/login says 401", LATELY),
        (STOCK, "stock:8080: deadlock detected", (800, 790, 780)),
    ],
    ids=[
        "telemetry",
        "chronic",
        "a customer's host",
        "a bare address",
        "an empty pool",
        "a visitor",
        "over",
    ],
)
async def test_failed_calls_that_are_no_cause(shop, env, said, ages):
    shop.run("stock", readinessProbe=TCP_PROBE)
    shop.log(shop.run("cart", env=env), f"ERROR {said}", ages)
    assert await shop.blamed(service="cart") == []


async def test_a_replica_that_has_failed_for_days_does_not_explain_new_latency(shop):
    cart = shop.workload("cart", replicas=2)
    shop.pod(cart)
    shop.pod(cart, killed() | {"restartCount": 1900}, number=1)
    assert await shop.blamed(service="cart") == []


async def test_a_job_did_not_fail_of_an_outage_that_began_later(shop):
    run_out_of_memory(shop, "stock")
    failed = {"type": "Failed", "status": "True", "lastTransitionTime": ago(1800)}
    shop.workload("export", container(env=STOCK), "Job")["status"] = {"conditions": [failed]}
    assert await shop.blamed(job_name="export") == [("export", "other", "likely")]


async def test_a_container_that_is_killed_did_not_die_of_its_last_warning(shop):
    shop.log(shop.run("cart", crashing(137)), "WARN chmod: permission denied, going on")
    assert await shop.blamed(pod="cart-0") == [("cart", "crash", "likely")]


async def test_a_second_service_and_a_management_port_are_no_wrong_ports(shop):
    shop.run("cart", readinessProbe=TCP_PROBE)
    shop.service("cart-jmx", "cart", port=9404)
    shop.run("stock", port=None, readinessProbe={"httpGet": {"port": 8081}})
    assert await shop.blamed() == []


@pytest.mark.parametrize(("age", "kind"), [(600, "probe_timing"), (WEEK, "down")])
async def test_a_tighter_probe_is_blamed_only_while_it_is_new(shop, age, kind):
    before, after = (container(readinessProbe=TCP_PROBE | {"timeoutSeconds": n}) for n in (5, 1))
    pod = rolled_out(shop, before, after, age, running(age, ready=False))
    shop.event(pod, "Unhealthy", "Readiness probe failed: context deadline exceeded")
    assert [one[:2] for one in await shop.blamed(pod=pod["metadata"]["name"])] == [("cart", kind)]


async def test_a_rollout_that_left_the_address_alone_did_not_make_it_wrong(shop):
    shop.run("stock")
    pod = rolled_out(shop, container(env=STOCK), container(env=STOCK | {"WORKERS": "4"}), 600)
    shop.log(pod, REFUSED, LATELY)
    assert await shop.blamed(service="cart") == [("stock", "down", "likely")]


async def test_a_setting_that_moves_the_port_away_from_the_probe(shop):
    before, after = (container(env=e, livenessProbe=TCP_PROBE) for e in ({}, {"PORT": "9090"}))
    pod = rolled_out(shop, before, after, 600, crashing(143, lived=30))
    shop.event(pod, "Unhealthy", "Liveness probe failed: connection refused")
    shop.log(pod, "INFO Tomcat started on port 9090")
    assert await shop.blamed(deployment="cart") == [("cart", "probe_port", "likely")]


@pytest.mark.parametrize("is_joining", [True, False])
async def test_a_node_that_an_autoscaler_adds_or_removes_is_not_down(shop, is_joining):
    shop.pod(shop.workload("agent", kind="DaemonSet"))
    node = shop.nodes[0]
    node["status"]["conditions"][0] |= {"status": "False", "lastTransitionTime": ago(40)}
    assert await shop.blamed() == [("a", "node_down", "proved")]
    if is_joining:
        node["metadata"]["creationTimestamp"] = ago(40)
    else:
        node["spec"] = {"taints": [{"key": "ToBeDeletedByClusterAutoscaler"}]}
    assert await shop.blamed() == []


@pytest.mark.parametrize(("age", "count"), [(20, 0), (600, 1)])
async def test_an_extra_replica_is_given_time_for_a_node_to_be_added(shop, age, count):
    cart = shop.workload("cart", replicas=2)
    shop.pod(cart)
    extra = shop.pod(cart, number=1, age=age)
    extra["spec"]["nodeName"], extra["status"] = None, {"phase": "Pending"}
    shop.event(extra, "FailedScheduling", "0/2 nodes are available: 2 Insufficient cpu.")
    assert len(await shop.blamed()) == count


async def test_a_databases_own_full_disk(shop):
    said = 'PANIC:  could not write to file "pg_wal/xlogtemp.29": No space left on device'
    shop.log(shop.run("db", crashing(), image="postgres:16"), said)
    assert await shop.blamed() == [("db", "disk_full", "proved")]


async def test_an_outside_host_named_in_the_middle_of_a_chain_of_exceptions(shop):
    chain = "org.postgresql.util.PSQLException: Connection to db.eu.example.com:5432 refused."
    root = "\nCaused by: java.net.ConnectException: Connection refused"
    shop.log(shop.run("cart", crashing()), JDBC.format(chain) + root)
    assert await shop.blamed(pod="cart-0") == [("db.eu.example.com", "down", "likely")]


async def test_another_namespace_that_only_a_log_names(shop):
    shop.log(shop.run("cart"), REFUSED.replace("stock", "stock.depot.svc.cluster.local"), LATELY)
    shop.namespace = "depot"
    shop.workload("stock", replicas=0)
    shop.service("stock")
    assert await shop.blamed(service="cart") == [("stock", "scaled_to_zero", "proved")]


async def test_an_admission_webhook_is_followed_to_its_server(shop):
    said = 'failed calling webhook "a": Post "https://gate.policy.svc:443/v": no endpoints'
    shop.event(shop.workload("cart", kind="StatefulSet"), "FailedCreate", said)
    assert await shop.blamed(statefulset="cart") == [("gate", "admission", "likely")]
    shop.namespace = "policy"
    run_out_of_memory(shop, "gate")
    assert await shop.blamed(statefulset="cart") == [("gate", "oom", "proved")]


async def test_a_proxy_that_cannot_start_is_followed_to_its_control_plane(shop):
    pod = shop.run("cart", waiting("PodInitializing"))
    proxy = container("istio-proxy", {"CA_ADDR": "istiod.mesh.svc:8080"}, restartPolicy="Always")
    pod["spec"]["initContainers"] = [proxy]
    pod["status"]["initContainerStatuses"] = [{"name": "istio-proxy"} | running(ready=False)]
    shop.namespace = "mesh"
    run_out_of_memory(shop, "istiod")
    assert await shop.blamed(pod="cart-0") == [("istiod", "oom", "likely")]


async def test_lookups_that_fail_are_followed_to_a_policy_or_the_name_server(shop):
    shop.run("stock")
    shop.log(shop.run("cart", env=STOCK), "ERROR getaddrinfo EAI_AGAIN stock", LATELY)
    shop.namespace = "kube-system"
    shop.log(shop.run("coredns", crashing()), "FATAL Corefile:12 unknown directive")
    assert await shop.blamed(service="cart") == [("coredns", "dns", "proved")]
    shop.namespace = "shop"
    spec = {"policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": {}}]}]}
    shop.add("NetworkPolicy", "stay-home", spec=spec)
    assert await shop.blamed(service="cart") == [("cart", "network_policy", "proved")]
