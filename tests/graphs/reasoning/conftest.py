from uuid import uuid4

import pytest

from testsupport.model_server import ModelServer
from testsupport.reasoning import Worker
from testsupport.stack import RedisServer


@pytest.fixture(scope="package")
def ledger_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no") as redis:
        yield redis.url


@pytest.fixture
def server():
    with ModelServer() as scripted:
        yield scripted


@pytest.fixture
async def worker(ledger_redis, server):
    """Makes workers that share a store. By default both models are the scripted server's."""
    made = []
    store = {"redis_url": ledger_redis, "store": {"prefix": uuid4().hex, "timeout": 30}}

    def make(tools=(), **sections):
        models = sections.pop("models", server.models())
        values = {**store, "models": {"max_retry_wait": 0, **models}, **sections}
        made.append(Worker(values, tools))
        return made[-1]

    yield make
    for each in made:
        await each.aclose()
