"""A real Kubernetes control plane on loopback: etcd, the API server, controllers and scheduler.

There is no kubelet. Tests write what one would report, and a local server answers for its logs.
"""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import yaml

from cli.local.children import LOOPBACK, Child, free_ports
from testsupport.http import LocalServer
from testsupport.programs import ETCD, KUBECTL, KUBERNETES
from testsupport.waiting import program, require, wait_for

RBAC_RULES = Path(__file__).parents[1] / "infra/deploy/helm/tocsin/rbac-rules.yaml"
_CLUSTER_WIDE = {
    "SubjectAccessReview",
    *("Namespace", "Node", "PersistentVolume", "StorageClass"),
    *("ClusterRole", "ClusterRoleBinding"),
}


class Kubelet(LocalServer):
    """Serves `logs[namespace, pod, container, previous]`: lines that start with a time."""

    def __init__(self, certificate, key):
        super().__init__()
        self.logs = {}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._http.socket = context.wrap_socket(self._http.socket, server_side=True)

    def respond(self, call):
        url = urlsplit(call.path)
        query = parse_qs(url.query)
        lines = self.logs.get((*url.path.split("/")[2:], "previous" in query), [])
        lines = lines[-int(query.get("tailLines", [0])[0]) :]
        if "timestamps" not in query:
            lines = [line.partition(" ")[2] for line in lines]
        return 200, "".join(f"{line}\n" for line in lines)


class ControlPlane:
    """`api` is an administrator's HTTP client, and `kubeconfig` the path of their settings."""

    def __init__(self, folder, url, token, kubelet):
        self.folder, self.url, self.kubelet = folder, url, kubelet
        self.certificate = folder / "tls.crt"
        self.kubeconfig = self.write_kubeconfig("admin", {"token": token})
        self.api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=self.certificate),
            trust_env=False,
            timeout=60,
        )

    def write_kubeconfig(self, name, user):
        cluster = {"server": self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
            "current-context": "lab",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments, stdin=None):
        command = [require(KUBECTL), f"--kubeconfig={self.kubeconfig}"]
        command += [f"--cache-dir={self.folder / 'cache'}", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create(self, manifest, namespace="default"):
        return _body(self.api.post(_collection(manifest, namespace), json=manifest))

    def patch(self, manifest, change, subresource=""):
        """Merge `change` into an object that `create` or `items` returned."""
        metadata = manifest["metadata"]
        path = f"{_collection(manifest, metadata.get('namespace'))}/{metadata['name']}"
        headers = {"Content-Type": "application/merge-patch+json"}
        url = f"{path}/{subresource}".rstrip("/")
        return _body(self.api.patch(url, content=json.dumps(change), headers=headers))

    def items(self, api_version, kind, namespace=None, **query):
        typed = {"apiVersion": api_version, "kind": kind}
        found = _body(self.api.get(_collection(typed, namespace), params=query))
        return [typed | item for item in found["items"]]

    def add_node(self, name, labels=None, cpu="64", memory="256Gi", **spec):
        room = {"cpu": cpu, "memory": memory, "pods": "10000"}
        status = {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet.port}},
        }
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
        # Admission taints a new node as not ready, and no lifecycle controller runs to undo that.
        return self.patch(self.create(node), {"spec": {"taints": None, **spec}})

    def token_with(self, name, rules=None):
        """The token of a new ServiceAccount that has these rules: by default, those we ship."""
        rules = yaml.safe_load(RBAC_RULES.read_text()) if rules is None else rules
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        self.create(rbac | {"kind": "ClusterRole", "rules": rules})
        binding = {
            "kind": "ClusterRoleBinding",
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        }
        self.create(rbac | binding)
        path = f"/api/v1/namespaces/default/serviceaccounts/{name}/token"
        return _body(self.api.post(path, json={"spec": {}}))["status"]["token"]

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success
        return False


def _collection(manifest, namespace):
    version, kind = manifest["apiVersion"], manifest["kind"]
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    scope = f"/namespaces/{namespace}" if namespace and kind not in _CLUSTER_WIDE else ""
    root = "apis" if "/" in version else "api"
    return f"/{root}/{version}{scope}/{plural.replace('cys', 'cies')}"


def _body(response):
    assert response.is_success, response.text
    return response.json()


def _make_keys(folder):
    openssl = program("openssl", install="apt-get install openssl")
    for arguments in (
        "genrsa -out accounts.key 2048",
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=lab "
        f"-addext subjectAltName=IP:{LOOPBACK} -keyout tls.key -out tls.crt",
    ):
        subprocess.run([openssl, *arguments.split()], cwd=folder, check=True, capture_output=True)


@contextmanager
def control_plane(folder, *, controllers=True):
    """Without `controllers`, objects are checked and stored, and nothing acts on them."""
    programs, etcd = Path(require(KUBERNETES)).parent, require(ETCD)
    _make_keys(folder)
    token = secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    store_port, peer_port, port = free_ports(3)
    store, peer = f"http://{LOOPBACK}:{store_port}", f"http://{LOOPBACK}:{peer_port}"

    with ExitStack() as running:

        def start(path, flags):
            child = Child(Path(path).name, [path, *flags.split()], folder=folder, grace=0)
            return running.enter_context(child)

        kubelet = running.enter_context(Kubelet(folder / "tls.crt", folder / "tls.key"))
        plane = ControlPlane(folder, f"https://{LOOPBACK}:{port}", token, kubelet)
        running.callback(plane.api.close)
        start(
            etcd,
            f"--data-dir etcd --listen-client-urls {store} --advertise-client-urls {store} "
            f"--listen-peer-urls {peer} --initial-advertise-peer-urls {peer} "
            f"--initial-cluster default={peer} --unsafe-no-fsync",
        )
        # An Endpoints object may not hold a loopback address, so the server must not write its own.
        start(
            programs / "kube-apiserver",
            f"--etcd-servers {store} --bind-address {LOOPBACK} --advertise-address {LOOPBACK} "
            f"--secure-port {port} --endpoint-reconciler-type none --authorization-mode RBAC "
            "--tls-cert-file tls.crt --tls-private-key-file tls.key --token-auth-file tokens.csv "
            "--service-account-key-file accounts.key --service-account-signing-key-file "
            f"accounts.key --service-account-issuer {plane.url} "
            "--service-cluster-ip-range 10.96.0.0/16 --kubelet-preferred-address-types InternalIP",
        ).wait_until(plane.is_ready, timeout=170)
        if controllers:
            # Port 0 keeps them from listening on every interface.
            common = f"--kubeconfig {plane.kubeconfig.name} --secure-port 0 --leader-elect=false"
            plane.scheduler = start(programs / "kube-scheduler", common)
            # With no kubelet's heartbeats, the lifecycle controller would mark every node down.
            start(
                programs / "kube-controller-manager",
                f"{common} --service-account-private-key-file accounts.key --root-ca-file tls.crt "
                "--flex-volume-plugin-dir flex --controllers *,-node-lifecycle-controller "
                "--kube-api-qps 200 --kube-api-burst 400",
            )
            wait_for(lambda: plane.items("v1", "ServiceAccount", "default"), "the controllers", 120)
        yield plane
