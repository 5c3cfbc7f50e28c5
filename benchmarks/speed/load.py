"""HTTP clients that cost little, since they share the machine with what they measure."""

import asyncio
import itertools
import re
import time
from dataclasses import dataclass

import orjson
import uvloop

_numbers = itertools.count()


@dataclass(frozen=True)
class Burst:
    seconds: float
    latencies: list[float]
    ids: list[str]


def alert(severity="medium"):
    number = next(_numbers)
    return {
        "title": f"Checkout is slow (case {number})",
        "description": "The 95th percentile of checkout latency has been over 2 s for 5 minutes.",
        "severity": severity,
        "labels": {"service": "checkout", "env": "production", "pod": f"checkout-{number % 50}"},
    }


def post(port, count, *, clients=50, severity="medium", path="/v1/incidents"):
    """Open `count` incidents, each client sending its next when the last is answered."""
    latencies, ids, left = [], [], iter(range(count))

    async def send_all():
        async with _Client(port) as client:
            for _ in left:
                sent = time.perf_counter()
                ids.append((await client.ask("POST", path, alert(severity)))["id"])
                latencies.append(time.perf_counter() - sent)

    async def together():
        await asyncio.gather(*(send_all() for _ in range(min(clients, count))))

    began = time.perf_counter()
    uvloop.run(together())
    return Burst(time.perf_counter() - began, latencies, ids)


def cancel(port, ids):
    """Those that have ended meanwhile are left as they are."""
    left = iter(ids)

    async def cancel_all():
        async with _Client(port) as client:
            for incident_id in left:
                await client.ask("POST", f"/v1/incidents/{incident_id}/cancel", also_fine=409)

    async def together():
        await asyncio.gather(*(cancel_all() for _ in range(50)))

    uvloop.run(together())


def times_to_report(port, count):
    """One at a time, from sending the alert to reading its finished report."""

    async def one(client):
        await asyncio.sleep(0.05)
        sent = time.perf_counter()
        path = "/v1/incidents/" + (await client.ask("POST", "/v1/incidents", alert()))["id"]
        async with asyncio.timeout(60):
            while (await client.ask("GET", path))["status"] != "completed":  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        return time.perf_counter() - sent

    async def in_turn():
        async with _Client(port) as client:
            return [await one(client) for _ in range(count)]

    return uvloop.run(in_turn())


class _Client:
    def __init__(self, port):
        self._port = port

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def ask(self, method, path, body=None, also_fine=None):
        sent = orjson.dumps(body) if body else b""
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{self._port}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(sent)}\r\n\r\n"
        )
        self._writer.write(head.encode() + sent)
        async with asyncio.timeout(60):
            headers = await self._reader.readuntil(b"\r\n\r\n")
            length = int(re.search(rb"content-length: (\d+)", headers, re.I)[1])
            answer = await self._reader.readexactly(length)
        if int(headers.split()[1]) not in (200, 202, also_fine):
            raise RuntimeError(f"{method} {path}: {headers.splitlines()[0]} {answer}")
        return orjson.loads(answer)
