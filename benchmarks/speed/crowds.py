"""What one client, or a crowd of alerts, can do to everyone else."""

import resource
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks.speed import load
from benchmarks.speed.figures import Figure, percentile, spread
from benchmarks.speed.systems import running
from evidence.runbooks.folder import Folder
from testsupport.installation import holds_within
from testsupport.model_server import ModelServer

_STREAMS, _HALF_SENT = 1000, 1100


def streams(options):
    """Intake beside 1,000 idle event streams, and beside 1,100 half-sent requests."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with running(workers=0, settings={"intake": {"read_timeout": 2}}) as system:
        [watched] = load.post(system.port, 200).ids[:1]
        stream = f"GET /v1/incidents/{watched}/events HTTP/1.1\r\nHost: localhost\r\n\r\n"
        tails = {0: [], _STREAMS: []}
        for _ in range(options.repeats + 2):
            for count, own in tails.items():
                with ExitStack() as held:
                    for opened in _connections(held, system.port, count, stream):
                        opened.recv(1)
                    time.sleep(1)
                    own.append(percentile(load.post(system.port, 1500).latencies, 99))
        for count, own in tails.items():
            yield Figure(f"intake's p99 with {count:,} streams", spread(own, " ms", 1000))
        ratio = median(tails[_STREAMS]) / median(tails[0])
        yield Figure("with against without", f"{ratio:.2f}×", "at most 1.2×", ratio <= 1.2)

        half = "POST /v1/incidents HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"
        with ExitStack() as held:
            stalled = _connections(held, system.port, _HALF_SENT, half)
            yield Figure("an alert beside them is taken in", _timed(load.post, system.port, 1))
            refused = sum(opened.recv(12).endswith(b"408") for opened in stalled)
            yield Figure("half-sent requests answered 408", f"{refused:,} of {_HALF_SENT:,}")


def limits(options):
    """Time at ten times the usual size."""
    with running(workers=1) as system:
        for count in (5, 50):
            incident_id = system.settled(system.open(f"Checkout is slow {count}"))["id"]
            for _ in range(count):
                system.post(f"/v1/incidents/{incident_id}/messages", text="why?")
                system.settled(incident_id)
            seconds = _timed(system.http.get, f"/v1/incidents/{incident_id}/checkpoints")
            yield Figure(f"/checkpoints after {count} follow-ups", seconds)

        shared = {f"label{number}": "x" * 2000 for number in range(250)}
        body = {"commonLabels": shared, "alerts": [{"status": "firing"}] * 100}
        seconds = _timed(lambda: system.http.post("/v1/webhooks/alertmanager", json=body))
        yield Figure("100 alerts that inherit 500 kB of labels are refused in", seconds)

        for batch in range(5):
            labels = ({"alertname": "Many", "pod": f"{batch}-{n}"} for n in range(10_000))
            taken = system.post("/v1/webhooks/alertmanager", alerts=[{"labels": x} for x in labels])
        system.redis.client.config_set("slowlog-log-slower-than", 1000)
        system.redis.client.slowlog_reset()
        system.post(f"/v1/incidents/{taken['alerts'][0]['incident_id']}/resolve")
        longest = max((one["duration"] for one in system.redis.client.slowlog_get(128)), default=0)
        yield Figure("resolving 50,000 alerts blocks Redis for at most", f"{longest / 1000:.0f} ms")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ticks.md").write_text(f"# Ticks\n\nRun x {'`' * 35_000} now.\n")
        yield Figure("a runbook with 35 kB of backticks", _timed(Folder(Path(folder)).scan))


def reserved(options):
    """A critical alert while all 64 slots wait on a model that does not answer."""
    with ModelServer() as model, running(settings={"models": model.models()}, workers=1) as system:
        held = model.held()
        model.script = lambda request: held if request.model == "cheap" else None
        load.post(system.port, 100, severity="low")
        holds_within(60, lambda: len(model.requests) == 64)
        waits = []
        for _ in range(8):
            sent = time.time()
            [incident_id] = load.post(system.port, 1, severity="critical").ids
            started = holds_within(60, lambda one=incident_id: system.events(one, "node_started"))
            waits.append(started[0]["at"] / 1000 - sent)
    yield Figure("it starts in", spread(waits, " s"), "2 s", max(waits) <= 2)


def _connections(held, port, count, request):
    opened = [
        held.enter_context(socket.create_connection(("127.0.0.1", port), 60)) for _ in range(count)
    ]
    for connection in opened:
        connection.sendall(request.encode())
    return opened


def _timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return f"{time.perf_counter() - began:.3f} s"
