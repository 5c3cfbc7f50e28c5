"""A control plane and one real node, in a network namespace that has no route out."""

import json
import re
import secrets
import socket
import ssl
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from cli.local.children import CannotStart, Child
from cli.local.programs import find
from domain.clock import stamp
from testsupport.http import LocalServer
from testsupport.kubernetes import ControlPlane
from testsupport.lab import guest, images, registry
from testsupport.lab.debian import run
from testsupport.lab.guest import HOST_ADDRESS, NODE_ADDRESS
from testsupport.programs import ETCD, KUBERNETES

# On a busy machine the guest may get a tenth of a core.
PATIENCE = 1800
_SERVICES, _PODS = "10.96.0.0/16", "10.244.0.0/22"
_METRICS = "external.metrics.k8s.io/v1beta1"


def until(condition, what, timeout=PATIENCE, clock=time.monotonic):
    """As `wait_for`, but it polls seldom: the guest needs the processor more."""
    deadline = clock() + timeout
    while not (value := condition()):
        if clock() > deadline:
            raise TimeoutError(f"gave up after {timeout} s waiting for {what}")
        time.sleep(3)
    return value


@contextmanager
def _network():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise CannotStart("the lab runs only in an empty network namespace of its own")
    for command in (
        "link set lo up",
        "tuntap add tap0 mode tap",
        f"address add {HOST_ADDRESS}/24 dev tap0",
        "link set tap0 up",
        f"route add {_SERVICES} via {NODE_ADDRESS}",
        f"route add {_PODS} via {NODE_ADDRESS}",
    ):
        run("ip", *command.split())
    try:
        yield
    finally:
        run("ip", "link", "delete", "tap0")


def _make_keys(folder):
    names = f"IP:{HOST_ADDRESS},IP:10.96.0.1,DNS:kubernetes.default.svc"
    for arguments in (
        "genrsa -out accounts.key 2048",
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=lab "
        f"-addext subjectAltName={names} -keyout tls.key -out tls.crt",
    ):
        run("openssl", *arguments.split(), cwd=folder)


def _external_metric(call):
    """Plays a metrics adapter for the autoscalers. A queue's length is the end of its name."""
    path, _, query = call.path.partition("?")
    if path == f"/apis/{_METRICS}":
        metric = {"name": "queue_length", "namespaced": True, "verbs": ["get"]}
        body = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": _METRICS}
        body["resources"] = [metric | {"kind": "ExternalMetricValueList"}]
    elif length := re.search(r"queue%3D\D*(\d+)", query):
        value = {"metricName": "queue_length", "timestamp": stamp(), "value": length[1]}
        body = {"kind": "ExternalMetricValueList", "apiVersion": _METRICS, "items": [value]}
    else:
        return 404
    return 200, json.dumps(body), {"Content-Type": "application/json"}


@contextmanager
def cluster(folder, disk, layers=None):
    """Yields the `ControlPlane` once the node and its DNS are ready. Logs go in `folder`.

    `disk` is from `images.programs`, and `layers` maps a repository to a layer of its own.
    """
    programs, built = find(KUBERNETES).parent, guest.build()
    print("Starting the control plane and the node ...", flush=True)
    _make_keys(folder)
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    plane = ControlPlane(folder, f"https://{HOST_ADDRESS}:6443", token, None)

    with _network(), ExitStack() as running:

        def log(name):
            file = running.enter_context((folder / f"{name}.log").open("w", buffering=1))
            return lambda line: print(line, file=file)

        def start(path, flags):
            command, output = [path, *flags.split()], log(path.name)
            child = Child(path.name, command, folder=folder, output=output, grace=0)
            return running.enter_context(child)

        running.callback(plane.api.close)
        files = {"/node.tar": guest.settings(plane.kubeconfig, plane.certificate)}
        running.enter_context(registry.serving(images.base(), layers or {}, files))
        machine = running.enter_context(guest.boot(built, disk, folder, log("guest")))
        plane.node_clock = partial(guest.clock, machine)
        start(find(ETCD), "--data-dir etcd --unsafe-no-fsync")
        start(
            programs / "kube-apiserver",
            f"--etcd-servers http://127.0.0.1:2379 --bind-address {HOST_ADDRESS} "
            f"--advertise-address {HOST_ADDRESS} --authorization-mode RBAC --allow-privileged "
            "--tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv "
            "--service-account-key-file accounts.key --service-account-signing-key-file "
            "accounts.key --service-account-issuer https://kubernetes.default.svc "
            f"--service-cluster-ip-range {_SERVICES} --kubelet-preferred-address-types InternalIP",
        ).wait_until(lambda: time.sleep(1) or plane.is_ready(), PATIENCE)
        common = f"--kubeconfig {plane.kubeconfig.name} --secure-port 0 --leader-elect=false"
        start(programs / "kube-scheduler", common)
        start(
            programs / "kube-controller-manager",
            f"{common} --service-account-private-key-file accounts.key --root-ca-file tls.crt "
            "--flex-volume-plugin-dir flex --node-monitor-grace-period 600s "
            "--kube-api-qps 200 --kube-api-burst 400",
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.certificate, folder / "tls.key")
        adapter = running.enter_context(LocalServer(_external_metric, tls=tls))
        system = Path(__file__).with_name("system.yaml").read_text()
        plane.kubectl("apply", "-f-", stdin=system.replace("ADAPTER_PORT", str(adapter.port)))

        def is_up():
            if machine.status is not None:
                raise CannotStart(f"the guest ended: {machine.last_words()}")
            found = plane.items("apps/v1", "Deployment", "kube-system")
            return all(one["status"].get("readyReplicas") for one in found)

        until(is_up, "the node and its DNS")
        yield plane
