"""A whole Tocsin as processes: Redis, the API and a worker."""

import json
import sys
from contextlib import ExitStack, contextmanager

import httpx

from domain.incidents import ENDED
from infra.local.children import Child, answers, free_ports
from infra.local.redis import local_redis
from tests.support.waiting import wait_for

INTAKE = "intake-0123456789"
TOKENS = [
    {"name": "sender", "secret": INTAKE, "role": "intake"},
    {"name": "root", "secret": "admin-0123456789", "role": "admin"},
]
ADMIN = {"Authorization": "Bearer admin-0123456789"}


@contextmanager
def running(folder, **sections):
    """Yields a client of the API."""
    with ExitStack() as held:
        redis = held.enter_context(local_redis(folder / "redis"))
        [port] = free_ports(1)
        environment = {f"TOCSIN_{name.upper()}": json.dumps(v) for name, v in sections.items()}
        environment |= {"TOCSIN_REDIS_URL": redis.url, "TOCSIN_PORT": str(port)}
        for name in ("worker", "api"):
            command = [sys.executable, "-P", "-m", "cli", name]
            child = held.enter_context(
                Child(name, command, environment=environment, folder=folder, grace=2)
            )
        url = f"http://127.0.0.1:{port}"
        child.wait_until(lambda: answers(f"{url}/healthz"))
        yield held.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))


def incidents(api, alertname):
    listed = api.get("/v1/incidents", params={"limit": 100}).json()["items"]
    named = [found for found in listed if found["labels"].get("alertname") == alertname]
    return [api.get(f"/v1/incidents/{found['id']}").json() for found in named]


def settled(api, incident_id):
    def ended():
        incident = api.get(f"/v1/incidents/{incident_id}").json()
        return incident["status"] in {*ENDED, "waiting"} and incident

    return wait_for(ended, "the investigation")
