"""Each outside client, against a server that has a private authority and asks for a certificate."""

import ssl
import subprocess
from contextlib import suppress

import pytest

from domain.errors import SourceUnavailable, TocsinError
from evidence.prometheus.client import Prometheus
from infra.action_executor import call_url
from infra.mcp import McpConnection
from infra.models.client import ModelClient
from infra.models.exchange import Prompt
from infra.models.faults import ModelFault
from infra.notify.notices import Undelivered
from infra.notify.slack import Slack
from infra.notify.webhooks import Webhook
from infra.settings import settings_from
from testsupport.http import LocalServer
from testsupport.waiting import program


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pem")
    for name in ("server", "client"):
        command = [
            *(program("openssl", install="apt install openssl"), "req", "-x509", "-nodes"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", f"{name}.key", "-out", f"{name}.crt"),
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def server(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem / "server.crt", pem / "server.key")
    context.load_verify_locations(pem / "client.crt")
    context.verify_mode = ssl.CERT_REQUIRED
    logins = []
    with LocalServer(lambda c: logins.append(c.headers["authorization"]) or 400, tls=context) as up:
        up.logins = logins
        yield up


@pytest.fixture
def files(pem, tmp_path):
    (tmp_path / "token").write_text("first\n")
    return {
        "ca_file": pem / "server.crt",
        "cert_file": pem / "client.crt",
        "key_file": pem / "client.key",
        "token_file": tmp_path / "token",
    }


def prometheus(url, files):
    client = Prometheus(settings_from({"prometheus": {"url": url, **files}}).prometheus)
    return client.check, client.aclose


def webhook(url, files):
    settings = settings_from({"notifications": {"webhooks": {"a": {"url": url, **files}}}})
    client = Webhook(settings, settings.notifications.webhooks["a"])
    return lambda: client.send_digest([]), client.aclose


def slack(url, files):
    own = {"api_url": url, "channel": "C1", **files}
    settings = settings_from({"notifications": {"slack": {"a": own}}})
    client = Slack(settings, settings.notifications.slack["a"])
    return lambda: client.send_digest([]), client.aclose


def action(url, files):
    own = settings_from({"actions": {"a": {"url": url, **files}}}).actions["a"]
    return lambda: call_url(own, url, "key", {}), None


def model(url, files):
    own = {"model": "m", "base_url": url, **files}
    client = ModelClient(settings_from({"models": {"cheap": own}}).models.cheap)
    return lambda: client.send(
        Prompt([{"role": "user", "content": "hi"}]), client.dialect
    ), client.aclose


def mcp(url, files):
    client = McpConnection(settings_from({"mcp": {"a": {"url": url, **files}}}).mcp["a"])
    return client.list_tools, client.aclose


@pytest.mark.parametrize("client", [prometheus, webhook, slack, action, model, mcp])
async def test_a_client_proves_itself_and_reads_a_rotated_token(client, server, files):
    send, close = client(server.url, files)

    for token in ("first", "second"):
        files["token_file"].write_text(f"{token}\r\n", "utf-8-sig")
        with suppress(TocsinError, Undelivered, ModelFault):
            await send()
        assert server.logins.pop() == f"Bearer {token}"
    if close:
        await close()


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"ca_file": None}, "CERTIFICATE_VERIFY_FAILED"),
        ({"ca_file": __file__}, "its ca_file cannot be used"),
        ({"key_file": __file__}, "its cert_file or key_file cannot be used"),
        ({"token_file": "absent"}, "its token_file cannot be used"),
    ],
)
async def test_a_wrong_file_is_named(server, files, change, told):
    send, close = prometheus(server.url, files | change)

    with pytest.raises(SourceUnavailable, match=told):
        await send()
    await close()
    assert server.logins == []
