"""Discovery on a real Prometheus with 500 targets and 200,000 series.

`python -m benchmarks.discovery`
"""

import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click

from cli.local.prometheus import local_prometheus
from domain.clock import stamp_of_seconds
from evidence.discovery import shared_discovery
from evidence.prometheus.client import Prometheus
from evidence.sources import Sources
from graphs.context import GatherContext
from graphs.investigation import build_graph
from graphs.summary import from_findings
from infra.settings import settings_from
from testsupport.history import blocks_of

SERVICES, REPLICAS, HOSTS, SERIES_EACH = 100, 4, 99, 400
BOUNDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, "+Inf")
# Longer than answers are shared, so that each alert asks for itself.
PAUSE = 6


def targets():
    """Each target's labels, and the rate of each of its counters before and in the outage."""
    for number in range(SERVICES * REPLICAS):
        service, series = number % SERVICES, {}
        name = ("flask_http_request", "http_server_request", "api_request")[service % 3]
        for route in range(5):
            own = f'method="GET",path="/{route}"'
            series[f'{name}_total{{{own},status="200"'] = 10, 10
            series[f'{name}_total{{{own},status="500"'] = 0, 5 * (number == 0)
            series[f"{name}_duration_seconds_count{{{own}"] = 10, 10
            series[f"{name}_duration_seconds_sum{{{own}"] = 0.1, 0.1
            for bound in BOUNDS:
                series[f'{name}_duration_seconds_bucket{{{own},le="{bound}"'] = 10, 10
        yield f'job="app{service}",instance="10.0.0.{number % HOSTS}:{8000 + number}"', series
    for number in range(HOSTS):
        series = {f'node_cpu_seconds_total{{cpu="{n}",mode="idle"': (0.7, 0.7) for n in range(16)}
        series[f'node_uname_info{{nodename="host{number}"'] = 0, 0
        series['node_exporter_build_info{version="1"'] = 0, 0
        yield f'job="node",instance="10.0.0.{number}:9100"', series
    sessions = "haproxy_server_current_sessions"
    series = {f'{sessions}{{proxy="app{n}",server="s"': (0, 0) for n in range(SERVICES)}
    yield 'job="haproxy",instance="10.0.1.1:8404"', series


def lines(end, minutes):
    times = range(end - minutes * 60, end + 1, 60)
    for labels, series in targets():
        for number in range(SERIES_EACH - 1 - len(series)):
            series[f'other_{number % 100}_total{{shard="{number}"'] = 1, 1
        yield from (f"up{{{labels}}} 1 {at}" for at in times)
        for name, rates in series.items():
            value = 0
            for at in times:
                value += 60 * rates[at > end - 240]
                yield f"{name},{labels}}} {value} {at}"


async def measure(url, end, alerts):
    settings = settings_from({"prometheus": {"url": url, "timeout": 120}})
    context = GatherContext(settings, Sources(settings), lambda *_: None)
    context.sources.load()
    graph, discovery = (
        build_graph(),
        shared_discovery(settings, settings.prometheus, context.sources),
    )
    subject = {
        "incident_id": "benchmark",
        "title": "High error rate",
        "description": "",
        "severity": "medium",
        "labels": {"job": "app0"},
        "started_at": stamp_of_seconds(end - 120),
        "recorded_at": stamp_of_seconds(end),
        "alert_count": 1,
        "alerts": [],
        "asked": False,
    }

    async def discover():
        estate = await discovery.estate({}, end - 3600, end)
        served = sum(len(one.services) for one in estate.counters)
        return f"{len(estate.targets)} targets, {len(estate.links)} links, {served} services"

    async def diagnose():
        first = {"subject": subject, "turn": {"number": 0, "kind": "open"}}
        state = await graph.ainvoke(first, context=context, interrupt_before=["route_model"])
        return from_findings(state, settings)["cause"]

    steps = [("discovery", discover), ("discovery, again", discover)]
    with patch.object(Prometheus, "_fetch", autospec=True, side_effect=Prometheus._fetch) as fetch:
        for name, step in [*steps, *[("alert to diagnosis", diagnose)] * alerts]:
            fetch.reset_mock()
            began = time.perf_counter()
            found = await step()
            print(
                f"{name}: {time.perf_counter() - began:.2f} s, {fetch.call_count} queries; {found}"
            )
            await asyncio.sleep(PAUSE * (step is diagnose))
    await context.sources.aclose()


@click.command()
@click.option("--minutes", default=15, show_default=True, help="Of history, a sample a minute.")
@click.option("--alerts", default=5, show_default=True)
def main(minutes, alerts):
    end = int(time.time()) // 60 * 60
    with (
        TemporaryDirectory() as folder,
        local_prometheus({}, storage=blocks_of(lines(end, minutes), Path(folder))) as server,
    ):
        asyncio.run(measure(server.url, end, alerts))


if __name__ == "__main__":
    main()
