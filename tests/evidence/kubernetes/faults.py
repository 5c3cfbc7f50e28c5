"""Faults to plant. Each returns the component, the kind and what the summary must say."""

import os
import signal

from tests.evidence.kubernetes.lab import TCP_PROBE, container, crashing, ended, running, waiting

FAULTS = []
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NETWORKING = "networking.k8s.io/v1"
JDBC = """\
ERROR 1 --- [main] o.s.boot.SpringApplication : Application run failed
org.springframework.beans.factory.BeanCreationException: Error creating bean with name 'dataSource'
\tat org.springframework.beans.factory.Factory.create(Factory.java:1)
Caused by: {}
\tat com.mysql.cj.jdbc.ConnectionImpl.createNewIO(ConnectionImpl.java:828)"""


def fault(plant):
    FAULTS.append(plant)
    return plant


def pulling(lab, said):
    lab.run(
        "cart", status=waiting("ErrImagePull", f'failed to pull "registry.test/shop/app:1": {said}')
    )


def unscheduled(lab, main=None, **spec):
    lab.workload("cart", main, **spec)
    lab.await_event("FailedScheduling")


def calling(lab, address, said=None, **spec):
    pod = lab.run("cart", container(env={"STOCK_ADDR": address}), **spec)
    if said:
        lab.log(pod, f"ERROR call failed: {said}", times=5)
    return pod


def with_database(lab, said, status=None):
    lab.workload("orders-db", container(port=3306), kind="StatefulSet")
    lab.service("orders-db", port=3306)
    lab.report(lab.pods("orders-db")[0], running())
    env = {"DB_URL": "jdbc:mysql://orders-db:3306/orders"}
    pod = lab.run("cart", container(env=env), status or crashing())
    lab.log(pod, JDBC.format(said), times=1 if status is None else 4)


def probed(lab, role, probe, said, status):
    pod = lab.run("cart", container(**{f"{role}Probe": probe}), status)
    lab.event(pod, "Unhealthy", f"{role.title()} probe failed: {said}")
    if role == "liveness":
        lab.event(pod, "Killing", "Container app failed liveness probe, will be restarted")
    return pod


def node_of(lab, pod):
    return next(n for n in lab.nodes if n["metadata"]["name"] == pod["spec"]["nodeName"])


@fault
def image_missing(lab):
    pulling(lab, "not found")
    return "cart", "image_missing", "registry.test has no such image"


@fault
def registry_denied(lab):
    pulling(lab, "401 Unauthorized")
    return "cart", "registry_denied", "the pod has no pull secret"


@fault
def official_image_refused(lab):
    said = 'failed to pull "docker.io/library/ngnix:1": 403 Forbidden'
    main = {**container(), "image": "ngnix:1"}
    lab.run("cart", main, status=waiting("ErrImagePull", said))
    return "cart", "image_missing", "docker.io has no such image"


@fault
def registry_unreachable(lab):
    pulling(lab, "dial tcp: lookup registry.test: no such host")
    return "cart", "registry_unreachable", "registry.test cannot be reached"


@fault
def missing_secret(lab):
    lab.run("cart", status=waiting("CreateContainerConfigError", 'secret "db-login" not found'))
    return "cart", "missing_config", "the Secret db-login that it needs does not exist"


@fault
def missing_configmap_whose_events_have_expired(lab):
    lab.create("v1", "ConfigMap", "cart-settings", data={})
    lab.workload("cart", container(envFrom=[{"configMapRef": {"name": "cart-setings"}}]))
    lab.report(lab.pods("cart")[0], waiting("ContainerCreating"), "Pending")
    return "cart", "missing_config", "there is a cart-settings"


@fault
def missing_service_account(lab):
    lab.workload("cart", serviceAccountName="carts")
    lab.await_event("FailedCreate")
    return "cart", "missing_service_account", "ServiceAccount carts does not exist"


@fault
def permission_in_an_init_container(lab):
    lab.workload("cart", initContainers=[container("migrate", port=None)])
    pod = lab.report(lab.pods("cart")[0], waiting("PodInitializing"), "Pending", migrate=crashing())
    lab.log(pod, "FATAL open /data/schema: permission denied", of="migrate")
    return "cart", "permission", "init container migrate exits with code 1"


@fault
def oom_in_a_stateful_set(lab):
    main = container(env={"JAVA_OPTS": "-Xmx2g"}, resources={"limits": {"memory": "256Mi"}})
    lab.run("cart", main, crashing(137, "OOMKilled"), kind="StatefulSet")
    return "cart", "oom", "memory limit of 256Mi"


@fault
def crash_told_by_the_previous_container(lab):
    pod = lab.run("cart", status=running(3, ready=False, restarts=4, last=ended()))
    lab.log(pod, "INFO starting")
    trace = 'Traceback (most recent call last):\n  File "app.py", line 1, in <module>\n'
    trace += "KeyError: 'GBP'"
    lab.log(pod, trace, previous=True)
    return "cart", "crash", "KeyError: 'GBP'"


@fault
def crash_of_a_cron_job(lab):
    job = {"spec": {"backoffLimit": 0, "template": lab.template("cart", restartPolicy="Never")}}
    lab.create("batch/v1", "CronJob", "cart", spec={"schedule": "0 0 1 1 *", "jobTemplate": job})
    lab.plane.kubectl("-n", lab.name, "create", "job", "cart-1", "--from=cronjob/cart")
    status = {"ready": False, "restartCount": 0, "state": {"terminated": ended()}}
    lab.log(lab.report(lab.pods("cart")[0], status, "Failed"), "FATAL bucket exports is gone")
    lab.await_event("BackoffLimitExceeded")
    return "cart", "crash", "bucket exports is gone"


@fault
def probe_port(lab):
    said = "dial tcp 10.1.0.4:8081: connect: connection refused"
    pod = probed(lab, "liveness", {"tcpSocket": {"port": 8081}}, said, crashing(143, lived=40))
    lab.log(pod, "INFO listening on port 8080")
    return (
        "cart",
        "probe_port",
        "asks port 8081, but the container listens on 8080; it has been restarted twice",
    )


@fault
def probe_protocol(lab):
    said = 'malformed HTTP response "\\x00\\x00\\x06\\x04"'
    probed(lab, "readiness", {"httpGet": {"port": 8080}}, said, running(ready=False))
    return "cart", "probe_protocol", "speaks HTTP to port 8080"


@fault
def probe_timing(lab):
    probe = TCP_PROBE | {"periodSeconds": 1, "failureThreshold": 2}
    probed(lab, "liveness", probe, "dial tcp: connection refused", crashing(137, lived=3))
    return "cart", "probe_timing", "kills it before it answers"


@fault
def port_conflict_with_a_sidecar(lab):
    lab.workload("cart", containers=[container(), container("metrics", port=None)])
    pod = lab.report(lab.pods("cart")[0], crashing(), metrics=running())
    lab.log(pod, JDBC.format("java.net.BindException: Address already in use"))
    return "cart", "port_conflict", "Address already in use"


@fault
def scaled_to_zero(lab):
    lab.workload("stock", replicas=0)
    lab.service("stock")
    calling(lab, "stock:8080", "dial tcp stock:8080: connection refused")
    return "stock", "scaled_to_zero", "stock is scaled to zero replicas, and cart calls it"


@fault
def insufficient_cpu(lab):
    unscheduled(lab, container(resources={"requests": {"cpu": "100"}}))
    return "cart", "insufficient_cpu", "requests 100 CPUs, and the largest node has 64"


@fault
def insufficient_memory(lab):
    for name in ("big", "bigger"):
        lab.run(name, container(resources={"requests": {"memory": "200Gi"}}))
    unscheduled(lab, container(resources={"requests": {"memory": "100Gi"}}))
    return "cart", "insufficient_memory", "no node has that much free"


@fault
def node_selector(lab):
    unscheduled(lab, nodeSelector={"disk": "ssd"})
    return "cart", "node_selector", "no node has the label disk=ssd that it asks for"


@fault
def node_affinity(lab):
    terms = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["moon"]}]}]
    unscheduled(lab, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    return "cart", "node_affinity", "zone=moon"


@fault
def pod_affinity(lab):
    term = {
        "labelSelector": {"matchLabels": {"app": "cache"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    unscheduled(lab, affinity={"podAffinity": {REQUIRED: [term]}})
    return "cart", "pod_affinity", "must run beside a pod with app=cache"


@fault
def taint(lab):
    for node in lab.nodes:
        lab.plane.patch(node, {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})
    unscheduled(lab)
    return "cart", "taint", "does not tolerate the taint gpu:NoSchedule"


@fault
def cordon(lab):
    for node in lab.nodes:
        lab.plane.patch(node, {"spec": {"unschedulable": True}})
    unscheduled(lab)
    return "cart", "cordon", "are cordoned"


@fault
def volume_unbound(lab):
    spec = {"storageClassName": "fast", "accessModes": ["ReadWriteOnce"]}
    lab.create(
        "v1",
        "PersistentVolumeClaim",
        "data",
        spec=spec | {"resources": {"requests": {"storage": "1Gi"}}},
    )
    unscheduled(lab, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    return "cart", "volume_unbound", "there is no StorageClass fast"


@fault
def quota(lab):
    lab.create("v1", "ResourceQuota", "small", spec={"hard": {"pods": "0"}})
    lab.await_status("v1", "ResourceQuota")
    lab.workload("cart")
    lab.await_event("FailedCreate")
    return lab.name, "quota", "Quota small"


def behind_a_service(lab, selector=None, **port):
    lab.workload("stock", container(readinessProbe=TCP_PROBE))
    lab.report(lab.pods("stock")[0], running())
    lab.service("stock", selector, **port)
    calling(lab, "stock:8080")


@fault
def service_selector(lab):
    behind_a_service(lab, {"app": "stok"})
    return "stock", "service_selector", "selects app=stok, but the pods of stock have app=stock"


@fault
def service_port(lab):
    behind_a_service(lab, targetPort=9090)
    return "stock", "service_port", "forwards to port 9090, but stock listens on 8080"


@fault
def service_protocol(lab):
    behind_a_service(lab, protocol="UDP")
    return "stock", "service_protocol", "as UDP, but stock speaks TCP"


@fault
def network_policy(lab):
    lab.run("stock")
    calling(lab, "stock:8080", "dial tcp stock:8080: i/o timeout")
    only_admin = [{"from": [{"podSelector": {"matchLabels": {"app": "admin"}}}]}]
    spec = {"podSelector": {"matchLabels": {"app": "stock"}}, "ingress": only_admin}
    lab.create(NETWORKING, "NetworkPolicy", "lock-down", spec=spec)
    return "stock", "network_policy", "lock-down keeps cart from stock on port 8080"


@fault
def wrong_name(lab):
    lab.run("stock")
    calling(lab, "stocks:8080", "dial tcp: lookup stocks on 10.96.0.10:53: no such host")
    return "cart", "wrong_address", "no such Service exists; there is a stock"


@fault
def wrong_port_that_only_the_log_shows(lab):
    lab.run("stock")
    lab.log(lab.run("cart"), "ERROR dial tcp stock:8088: connect: connection refused", times=5)
    return "cart", "wrong_address", "calls stock:8088, but the Service stock has only port 8080"


@fault
def dns(lab):
    lab.run("stock")
    resolver = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}}
    calling(lab, "stock:8080", "java.net.UnknownHostException: stock", **resolver)
    return "cart", "dns", "its dnsPolicy is None, with the name server 192.0.2.1"


@fault
def credentials(lab):
    with_database(lab, "java.sql.SQLException: Access denied for user 'cart'@'10.1.0.4'")
    return "cart", "credentials", "orders-db refuses the login of cart"


@fault
def connections(lab):
    with_database(lab, "java.sql.SQLNonTransientConnectionException: Too many connections")
    return "orders-db", "connections", "Too many connections"


@fault
def read_only(lab):
    said = "java.sql.SQLException: The MySQL server is running with the --read-only option"
    with_database(lab, said, running())
    return "orders-db", "read_only", "--read-only option"


@fault
def crash_loop_behind_a_dependency_that_cannot_start(lab):
    lab.run("stock", status=crashing(137, "OOMKilled"))
    pod = calling(lab, "stock:8080", status=crashing())
    lab.log(pod, "FATAL dial tcp stock:8080: connect: connection refused")
    return "stock", "oom", "stock is OOMKilled"


@fault
def node_down(lab):
    node = node_of(lab, lab.run("cart"))
    lab.set_node(node, status="Unknown", message="Kubelet stopped posting node status.")
    return node["metadata"]["name"], "node_down", "has stopped reporting"


@fault
def node_runtime_under_a_daemon_set(lab):
    lab.workload("cart", kind="DaemonSet")
    pods = [lab.report(pod, running()) for pod in lab.pods("cart", 2)]
    lab.set_node(node := node_of(lab, pods[0]), status="False", message="container runtime is down")
    return node["metadata"]["name"], "node_runtime", "container runtime does not answer"


@fault
def node_network(lab):
    lab.run("stock", container(readinessProbe=TCP_PROBE))
    pod = calling(lab, "stock:8080", "dial tcp stock:8080: i/o timeout")
    return pod["spec"]["nodeName"], "node_network", "stock is ready and its Service is in order"


@fault
def node_pressure(lab):
    pod = lab.run("cart")
    lab.set_node(node_of(lab, pod), type="DiskPressure", status="True")
    said = "The node was low on resource: ephemeral-storage."
    lab.plane.patch(
        pod, {"status": {"phase": "Failed", "reason": "Evicted", "message": said}}, "status"
    )
    return pod["spec"]["nodeName"], "node_pressure", "is short of disk"


def stop_scheduler(lab):
    os.kill(lab.plane.scheduler.pid, signal.SIGSTOP)
    return lambda: os.kill(lab.plane.scheduler.pid, signal.SIGCONT)
