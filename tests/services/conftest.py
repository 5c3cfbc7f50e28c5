import time
from types import SimpleNamespace

import httpx
import pytest

from infra.local.prometheus import local_prometheus
from tests.services.cluster import Cluster
from tests.services.support import serving
from tests.support.waiting import program, wait_for


@pytest.fixture(scope="session")
def cluster():
    """A real Prometheus that has scraped the history of `Cluster`.

    It lies in the past, so that an alert at `at` sees the same however late a test runs.
    """
    program("prometheus", install="apt install prometheus")
    past = Cluster(time.time() // 15 * 15 - 330)
    unscraped = ["".join(past.lines)]

    def export(path, parameters, headers):
        return 200, unscraped.pop() if unscraped else ""

    with serving(export) as exporter:
        job = {
            "job_name": "kube-state-metrics",
            "honor_labels": True,
            "scrape_interval": "2s",
            "static_configs": [{"targets": [exporter.removeprefix("http://")]}],
        }
        with local_prometheus({"scrape_configs": [job]}) as server:
            query = {"query": "kube_pod_info", "time": past.now}
            url = f"{server.url}/api/v1/query"
            wait_for(lambda: httpx.get(url, params=query).json()["data"]["result"], "a scrape")
            settings = {"prometheus": {"url": server.url, "timeout": 60}}
            yield SimpleNamespace(url=server.url, settings=settings, at=past.ago(5), ago=past.ago)
