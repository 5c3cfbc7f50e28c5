import time
from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest

from cli.local.children import CannotStart
from cli.local.programs import find
from cli.local.prometheus import PROMETHEUS, local_prometheus
from infra.settings import settings_from
from infra.store.database import Database
from tests.evidence.cluster import Cluster
from testsupport.http import LocalServer
from testsupport.stack import RedisServer
from testsupport.waiting import missing, wait_for


@pytest.fixture(scope="session")
def prometheus():
    """Runs a real Prometheus: `with prometheus(config) as server`."""
    try:
        find(PROMETHEUS)
    except CannotStart as error:
        missing(str(error))
    return local_prometheus


@pytest.fixture(scope="session")
def cluster(prometheus):
    """A real Prometheus that has scraped the history of `Cluster`.

    It lies in the past, so that an alert at `at` sees the same however late a test runs.
    """
    past = Cluster(time.time() // 15 * 15 - 330)
    unscraped = ["".join(past.lines)]

    def export(call):
        return 200, unscraped.pop() if unscraped else "", {"Content-Type": "text/plain"}

    with LocalServer(export) as exporter:
        job = {
            "job_name": "kube-state-metrics",
            "honor_labels": True,
            "scrape_interval": "2s",
            "static_configs": [{"targets": [exporter.url.removeprefix("http://")]}],
        }
        with prometheus({"scrape_configs": [job]}) as server:
            query = {"query": "kube_pod_info", "time": past.now}
            url = f"{server.url}/api/v1/query"
            wait_for(lambda: httpx.get(url, params=query).json()["data"]["result"], "a scrape")
            settings = {"prometheus": {"url": server.url, "timeout": 60}}
            yield SimpleNamespace(url=server.url, settings=settings, at=past.ago(5), ago=past.ago)


@pytest.fixture(scope="session")
def changes_redis(tmp_path_factory):
    redis = RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no")
    yield redis.url
    redis.kill()


@pytest.fixture
async def store(changes_redis):
    """Settings and a database with keys of their own, in a real Redis."""
    values = {"redis_url": changes_redis, "store": {"prefix": uuid4().hex, "timeout": 30}}
    settings = settings_from(values)
    database = Database(settings)
    store = SimpleNamespace(
        settings=settings, database=database, limit=None, within=lambda limit: store
    )
    yield store
    await database.aclose()
