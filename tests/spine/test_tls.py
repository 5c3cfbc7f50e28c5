"""Redis behind TLS, for the store and for Celery, which read its URL apart."""

import subprocess

import pytest

from domain.errors import StoreUnavailable
from infra.settings import settings_from
from infra.store.database import Database
from tests.support.stack import RedisServer
from tests.support.waiting import free_port, program, wait_for


@pytest.fixture
def url(stack):
    key, certificate, port = stack.folder / "key.pem", stack.folder / "redis.pem", free_port()
    openssl = program("openssl", install="apt install openssl")
    subprocess.run(
        [
            *(openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes"),
            *("-subj", "/CN=redis", "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    stack.redis = RedisServer(
        stack.folder,
        *("--tls-port", str(port), "--tls-auth-clients", "no"),
        *("--tls-cert-file", str(certificate), "--tls-key-file", str(key)),
    )
    return f"rediss://127.0.0.1:{port}/0"


def test_an_incident_is_woken_and_stored_over_tls(stack, url):
    stack.start({"redis_url": f"{url}?ssl_ca_certs={stack.folder}/redis.pem"})

    assert stack.settled(stack.open())["report"]
    wait_for(lambda: any(c["cmd"] == "brpop" for c in stack.redis.client.client_list()), "Celery")


async def test_a_certificate_that_nobody_vouches_for_is_refused(url):
    database = Database(settings_from({"redis_url": url}))
    with pytest.raises(StoreUnavailable, match="certificate verify failed"):
        await database.execute("PING")
    await database.aclose()
