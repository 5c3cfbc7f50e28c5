"""How long the console's pages take, with many incidents stored.

python -m benchmarks.console [--incidents N] [--screenshot docs/images/incident.png]
"""

import argparse
import asyncio
import io
import statistics
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from cli.demo.stories import open_sample_cluster
from cli.samples import warehouse
from domain.alerts import SEVERITIES, Alert
from incidents.intake import take_alerts
from incidents.stores import open_stores
from infra.settings import Settings
from testsupport.browser import chromium, watched_page
from testsupport.stack import RedisServer, Stack

LIMIT_MS = 200
REQUESTS = 40
BATCH = 1000
TROUBLES = ("latency is high", "disk is filling", "pod is restarting", "queue is growing")


def investigate_sample(stack: Stack) -> str:
    incident = warehouse.build(stack.folder)
    stack.start({"warehouses": {"main": {"url": f"sqlite:///{stack.folder}/warehouse.db"}}})
    return stack.settled(stack.open(**incident))["id"]


def open_cluster_incident(stack: Stack) -> str:
    stack.start()
    return stack.settled(asyncio.run(open_sample_cluster(stack.redis.url)))["id"]


def alert(number: int) -> Alert:
    service = f"service{number % 499}"
    return Alert(
        source="benchmark",
        fingerprint=str(number),
        status="firing",
        severity=SEVERITIES[number % len(SEVERITIES)],
        title=f"{service} {TROUBLES[number % len(TROUBLES)]}",
        description="",
        labels={"alertname": f"Alert{number}", "service": service},
    )


async def store(stack: Stack, count: int) -> list[str]:
    ids: list[str | None] = []
    async with open_stores(Settings(redis_url=stack.redis.url)) as stores:
        for start in range(0, count, BATCH):
            alerts = [alert(number) for number in range(start, min(start + BATCH, count))]
            ids += await take_alerts(stores, alerts, "benchmark")
    assert len(set(ids)) == count
    return [incident_id for incident_id in ids if incident_id]


def finish(stack: Stack, ids: list[str], sample: str) -> None:
    """Give each the sample's report, and the newest its findings too. One in a hundred waits."""
    client = stack.redis.client
    report, findings = client.hmget(f"tocsin:incident:{sample}", "report", "findings")
    pipe = client.pipeline(transaction=False)
    for age, incident_id in enumerate(reversed(ids)):
        status = "completed" if age % 100 else "waiting"
        fields = {"status": status, "report": report, "findings": findings if age < 5000 else "[]"}
        pipe.hset(f"tocsin:incident:{incident_id}", mapping=fields)
        pipe.zrem("tocsin:index", f"status=queued\0{incident_id}")
        pipe.zadd("tocsin:index", {f"status={status}\0{incident_id}": 0})
        if age % BATCH == 0:
            pipe.execute()
    pipe.execute()


def timings(stack: Stack, path: str) -> list[float]:
    millis = []
    for _ in range(REQUESTS):
        began = time.perf_counter()
        stack.http.get(path).raise_for_status()
        millis.append((time.perf_counter() - began) * 1000)
    return sorted(millis)


def photograph(url: str, path: Path) -> None:
    size = {"width": 1360, "height": 1212}
    with (
        chromium() as browser,
        watched_page(browser, viewport=size, device_scale_factor=1.5) as page,
    ):
        page.goto(url)
        # Without the side column, which lacks the gathering: that was done from the bundle.
        evidence = page.locator("#evidence").bounding_box()
        assert evidence
        right, bottom = evidence["x"] + evidence["width"], evidence["y"] + evidence["height"]
        clip = {"x": 10, "y": 56, "width": right, "height": bottom - 46}
        page.screenshot(path=path, clip=clip)


def measure(stack: Stack, sample: str, count: int) -> dict[str, list[float]]:
    stack.workers[0].terminate()
    ids = asyncio.run(store(stack, count))
    finish(stack, ids, sample)
    pages = {
        "the list": "/",
        "a page from its middle": f"/?cursor={ids[len(ids) // 2]}",
        "filtered": "/?severity=critical&status=completed",
        "search": "/?q=service7+disk",
        "search for common words that never meet": "/?q=latency+disk",
        "an incident": f"/incidents/{sample}",
        "its history": f"/incidents/{sample}/history",
    }
    return {name: timings(stack, path) for name, path in pages.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--screenshot", type=Path, help="only save the demo's cluster incident")
    options = parser.parse_args()
    # A stack prints its processes' logs when it ends.
    with (
        tempfile.TemporaryDirectory() as folder,
        redirect_stdout(io.StringIO()),
        Stack(Path(folder)) as stack,
    ):
        stack.redis = RedisServer(stack.folder, "--appendonly", "no")
        if options.screenshot:
            sample = open_cluster_incident(stack)
            photograph(f"{stack.url}/incidents/{sample}", options.screenshot)
            return 0
        results = measure(stack, investigate_sample(stack), options.incidents)

    print(f"{options.incidents:,} incidents, {REQUESTS} requests a page")
    for name, millis in results.items():
        print(f"{name:42} median {statistics.median(millis):4.0f} ms, slowest {millis[-1]:4.0f} ms")
    return int(any(millis[-1] > LIMIT_MS for millis in results.values()))


if __name__ == "__main__":
    sys.exit(main())
