"""What is read of a cluster, and how."""

import json
import ssl
import subprocess
import sys
from contextlib import aclosing
from urllib.parse import parse_qs

import pytest
from click.testing import CliRunner

from cli.main import tocsin
from evidence.kubernetes.cluster import resource_named
from evidence.kubernetes.live import LiveCluster
from evidence.kubernetes.recorded import RecordedCluster
from infra.settings.kubernetes import KubernetesSettings
from testsupport.http import LocalServer


async def test_any_kind_is_listed_with_its_values_masked_and_no_secret_is(tmp_path):
    def item(version, kind, **fields):
        metadata = {"name": "db", "namespace": "shop"}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}

    spec = {"secretName": "db-tls", "dsn": "hunter2", "env": [{"name": "PIN", "value": "4321"}]}
    items = [
        item("db.example.com/v1", "Cluster", spec=spec, status={"phase": "Failing over"}),
        item("serving.knative.dev/v1", "Service"),
        item("v1", "Secret", data={"password": "hunter2"}),
    ]
    (tmp_path / "all.json").write_text(json.dumps({"items": items}))
    cluster = RecordedCluster(tmp_path, 10)

    resources = await cluster.resources()
    [found] = await cluster.items(resource_named("clusters", resources), "shop")

    assert (found["spec"]["secretName"], found["status"]["phase"]) == ("db-tls", "Failing over")
    assert "hunter2" not in json.dumps(found)
    assert found["spec"]["env"][0]["value"].startswith("[masked")
    assert resource_named("secrets", resources) is None
    assert resource_named("service", resources).group == ""
    assert resource_named("service.serving.knative.dev", resources).version.endswith("dev/v1")


async def test_a_plugins_certificate_logs_in_across_two_files_and_a_429_is_tried_again(
    tmp_path, monkeypatch
):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
    make += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out crt"
    subprocess.run(["openssl", *make.split()], cwd=tmp_path, check=True, capture_output=True)
    key, certificate = tmp_path / "key", tmp_path / "crt"
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    login = {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    plugin["args"] = ["-c", f"print({json.dumps({'status': login})!r})"]
    listing = {"metadata": {}, "items": [{"metadata": {"name": "a"}}]}
    answers = iter([(429, "", {"Retry-After": "0"}), (200, json.dumps(listing))])

    with LocalServer(lambda call: next(answers), tls=tls) as server:
        server_of = {"server": server.url, "certificate-authority": "crt"}
        (first := tmp_path / "first").write_text(json.dumps({"current-context": "c"}))
        named = {
            "clusters": [{"name": "c", "cluster": server_of}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": {"exec": plugin}}],
        }
        (second := tmp_path / "second").write_text(json.dumps(named))
        monkeypatch.setenv("KUBECONFIG", f"{first}:{second}")
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        async with aclosing(LiveCluster(KubernetesSettings())) as cluster:
            assert len(await cluster.items("Node")) == 1
            assert cluster.requests == 2


async def test_the_size_limit_of_a_log_does_not_cut_off_its_last_words(tmp_path, monkeypatch):
    lines = ["x" * 50_000] * 100 + ["panic: the end"]

    def kubelet(call):
        query = parse_qs(call.path.partition("?")[2])
        tail, most = (int(query[one][0]) for one in ("tailLines", "limitBytes"))
        return 200, "\n".join(lines[-tail:])[:most]

    with LocalServer(kubelet) as server:
        config = {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": server.url}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        async with aclosing(LiveCluster(KubernetesSettings())) as cluster:
            assert (await cluster.log("shop", "cart-0", "app", False)).endswith("the end")


@pytest.mark.parametrize(
    ("arguments", "why"), [([], "kubeconfig cannot be used"), (["a, b"], "is no name")]
)
def test_diagnose_says_why_it_cannot_look(tmp_path, monkeypatch, arguments, why):
    monkeypatch.chdir(tmp_path)
    environment = {"KUBECONFIG": str(tmp_path / "none"), "KUBERNETES_SERVICE_HOST": None}
    result = CliRunner().invoke(tocsin, ["diagnose", *arguments], env=environment)
    assert why in str(result.exception)
