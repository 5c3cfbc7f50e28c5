from contextlib import ExitStack
from uuid import uuid4

import pytest
from starlette.testclient import TestClient

from api.app import create_app
from infra.settings import settings_from
from tests.api.senders.tokens import ADMIN, TOKENS
from testsupport.http import LocalServer
from testsupport.stack import RedisServer, Stack

SECOND_LOOK_AFTER = 1.5
RUNBOOKS = {
    "checkout.md": "# CheckoutErrorRatio\n\nCheckout is failing.\n\n## Steps\n\n1. Roll it back.\n",
    "disks.md": "# DiskFillingUp\n\nA disk is filling.\n\n## Steps\n\n1. Delete old logs.\n",
    "queues.md": "# QueueBacklog\n\nCheckout's queue is long.\n\n## Steps\n\n1. Add consumers.\n",
}


@pytest.fixture(scope="module")
def own_redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no")
    yield server
    server.kill()


@pytest.fixture
def app_with(own_redis):
    """Makes clients of the real app, run in this process with the given settings."""

    def start(**values):
        store = {"prefix": uuid4().hex, **values.pop("store", {})}
        app = create_app(settings_from({"redis_url": own_redis.url, "store": store, **values}))
        return held.enter_context(TestClient(app, "http://localhost"))

    with ExitStack() as held:
        yield start


@pytest.fixture(scope="package")
def tocsin(tmp_path_factory):
    """One stack for all these tests, which keep apart by alert name. `told` has its notices."""
    folder, told = tmp_path_factory.mktemp("tocsin"), []
    (folder / "runbooks").mkdir()
    for name, text in RUNBOOKS.items():
        (folder / "runbooks" / name).write_text(text)
    with (
        LocalServer(lambda call: told.append(call.json) or 200) as receiver,
        Stack(folder) as stack,
    ):
        stack.told = told
        stack.http.headers.update(ADMIN)
        yield stack.start(
            {
                "tokens": TOKENS,
                "runbooks": {"dir": "runbooks"},
                "rules": [{"match": {"alertname": "Watchdog"}, "ignore": True}],
                "incidents": {"second_look_after": SECOND_LOOK_AFTER},
                "notifications": {"webhooks": {"team": {"url": receiver.url}}},
            }
        )
