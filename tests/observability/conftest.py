from uuid import uuid4

import pytest

from cli.local.redis import local_redis
from tests.observability.books import Books
from testsupport.browser import browser, page

__all__ = ["browser", "page"]


@pytest.fixture(scope="package")
def rollup_redis(tmp_path_factory):
    with local_redis(tmp_path_factory.mktemp("redis")) as redis:
        yield redis.url


@pytest.fixture
async def books(rollup_redis):
    strong = {"model": "strong", "input_price": 2, "output_price": 10}
    store = {"prefix": uuid4().hex, "timeout": 30}
    opened = Books({"redis_url": rollup_redis, "store": store, "models": {"strong": strong}})
    yield opened
    await opened.database.aclose()
