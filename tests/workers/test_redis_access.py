"""Redis behind TLS and access lists, for the store and for Celery, which connect apart."""

import subprocess

import pytest

from domain.errors import StoreUnavailable
from infra.settings import settings_from
from infra.store.database import Database
from testsupport.forks import TOCSIN
from testsupport.stack import Process, RedisServer
from testsupport.waiting import free_port, program, wait_for

RIGHTS = "~tocsin:* &tocsin:* +@all -@dangerous +info"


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


def user_with(stack, rules):
    stack.redis = RedisServer(stack.folder)
    stack.redis.client.execute_command("ACL", "SETUSER", "ops", "on", ">sesame", *rules.split())
    return f"redis://ops:sesame@127.0.0.1:{stack.redis.port}/0"


@pytest.mark.parametrize("info", ["+info", "-info"])
def test_the_rights_that_the_manual_names_are_enough(stack, info):
    stack.start({"redis_url": user_with(stack, f"{RIGHTS} {info}")})

    assert stack.settled(stack.open())["report"]
    assert stack.http.get("/metrics").is_success
    refused = {entry["object"] for entry in stack.redis.client.acl_log()}
    assert refused == ({"info"} if info == "-info" else set())


@pytest.mark.parametrize("rules", ["~* resetchannels +@all", "~other:* &* +@all", "~* &* +@read"])
def test_a_worker_that_lacks_a_right_ends_and_names_those_it_needs(stack, rules):
    stack.configure({"redis_url": user_with(stack, rules)})
    argv = [*TOCSIN, "worker"]
    worker = Process(argv, stack.folder / "log", stack.environment)

    assert worker.popen.wait(120) == 2
    assert f"its user needs {RIGHTS}" in worker.output
    assert "Traceback" not in worker.output
