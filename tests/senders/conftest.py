from contextlib import ExitStack
from uuid import uuid4

import pytest
from starlette.testclient import TestClient

from infra.local.redis import local_redis
from infra.settings import settings_from


@pytest.fixture(scope="module")
def own_redis(tmp_path_factory):
    with local_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def app_with(own_redis):
    """Makes clients of the real app, run in this process with the given settings."""
    from api.app import create_app

    def start(**values):
        store = {"redis_url": own_redis.url, "store": {"prefix": uuid4().hex}}
        app = create_app(settings_from(store | values))
        return held.enter_context(TestClient(app, "http://localhost"))

    with ExitStack() as held:
        yield start
