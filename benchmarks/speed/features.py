"""Every feature, through each way of calling it, on a small input and on a large one."""

import itertools
import resource
import subprocess
import time
from dataclasses import dataclass
from functools import partial

from benchmarks.speed import inputs, load
from benchmarks.speed.systems import running
from domain.clock import stamp, stamp_of_seconds
from testsupport.forks import TOCSIN
from testsupport.stack import inherited_environment
from testsupport.waiting import wait_for

# A process's CPU time is counted in hundredths of a second, and most requests take less.
_REQUESTS = 10
_QUESTION = "why is checkout slow?"


@dataclass(frozen=True)
class _Size:
    incidents: int
    alerts: int
    follow_ups: int
    outage: int
    workloads: int
    cases: int
    services: int
    orders: int


# A small input, and ten times a usual one.
_SIZES = (
    _Size(10, alerts=1, follow_ups=0, outage=2, workloads=0, cases=2, services=5, orders=1),
    _Size(1000, 200, follow_ups=20, outage=50, workloads=200, cases=100, services=300, orders=10),
)


def features(options):
    """Milliseconds for one call: on the clock, and the CPU of the command and the servers."""
    small, large = (dict(_measured(size)) for size in _SIZES)
    yield _row("feature", "way", "small", "CPU", "large", "CPU")
    for call, seconds in small.items():
        yield _row(*call, *(f"{one * 1000:,.0f}" for one in (*seconds, *large[call])))
    for name, size in zip(("small", "large"), _SIZES, strict=True):
        yield f"  {name}: " + ", ".join(f"{what} {count}" for what, count in vars(size).items())


def _row(feature, way, *cells):
    return f"  {feature:<13}{way:<9}" + "".join(f"{cell:>8}" for cell in cells)


def _measured(size):
    logs = {f"caller{number}": f"caller{number}.log" for number in range(size.outage)}
    with running(settings={"logs": {"files": logs}}, workers=1) as system:
        calls = _Calls(system)
        for feature, ways in (_served(calls, size, logs) | _one_shots(calls, size)).items():
            for way, call in ways.items():
                yield (feature, way), _timed(system, call, 1 if way == "command" else _REQUESTS)


def _timed(system, call, times):
    """Seconds for each call, on the clock and of CPU. The CPU includes work left to the worker."""

    def cpu():
        wait_for(lambda: not system.count("queued", "running"), "the worker to be idle")
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return system.cpu().total() + commands.ru_utime + commands.ru_stime

    if times > 1:
        call()  # The first compiles templates and loads libraries.
    before, began = cpu(), time.perf_counter()
    for _ in range(times):
        call()
    took = time.perf_counter() - began
    return took / times, (cpu() - before) / times


def _served(calls, size, logs):
    """The console's forms post to the API, so only its pages are timed."""
    system, get, post, tool, command = calls.system, calls.get, calls.post, calls.tool, calls.run
    system.work_through(size.incidents)
    lead = _outage(system, logs)
    pods = [{"service": "checkout", "pod": f"checkout-{number}"} for number in range(size.alerts)]
    [one] = set(_fire(system, [{"alertname": "CheckoutSlow", **pod} for pod in pods]))
    system.settled(one)
    for _ in range(size.follow_ups):
        calls.follow_up(one)
    path, page = f"/v1/incidents/{one}", f"/incidents/{one}"
    incidents = partial(command, "incidents")

    def reading(arguments, api, console=None):
        ways = {"command": incidents(*arguments), "API": get(api)}
        return ways | ({"console": get(console)} if console else {})

    return {
        "list": reading(["list"], "/v1/incidents", "/") | {"MCP": tool("list_incidents")},
        "search": reading(["list", "slow", "case"], "/v1/incidents?q=slow+case", "/?q=slow+case")
        | {"MCP": tool("list_incidents", q="slow case")},
        "show": reading(["show", one], path, page) | {"MCP": tool("get_incident", id=one)},
        "events": reading(["watch", one], f"{path}/events"),
        "checkpoints": reading(["history", one], f"{path}/checkpoints", f"{page}/history"),
        "postmortem": reading(["postmortem", one], f"{path}/postmortem"),
        "outage": reading(["show", lead], f"/v1/incidents/{lead}", f"/incidents/{lead}")
        | {"MCP": tool("get_incident", id=lead)},
        "costs": {"API": get("/v1/costs"), "console": get("/costs")},
        "export": {"command": command("export")},
        "open": {"API": lambda: system.open(**load.alert())},
        "ask": {
            "command": command("ask", _QUESTION),
            "API": lambda: calls.follow(system.open(_QUESTION, question=True)),
            "MCP": tool("ask", question=_QUESTION),
        },
        "follow-up": {
            "command": incidents("follow-up", one, _QUESTION),
            "API": partial(calls.follow_up, one),
        },
        "feedback": {
            "command": incidents("feedback", one, "--right"),
            "API": post(f"{path}/feedback", correct=False, cause="a full connection pool"),
        },
        "fork": {"command": incidents("fork", one), "API": post(f"{path}/forks")},
    }


def _one_shots(calls, size):
    folder = calls.system.folder / "inputs"
    folder.mkdir()
    run = partial(calls.run, folder=folder)
    commands = {
        "investigate": run("investigate", inputs.cluster(folder / "cluster", size.workloads)),
        "evaluate": run("evaluate", inputs.cases(folder / "cases", size.cases)),
        "suspects": run("suspects", *inputs.metrics(folder / "metrics.csv", size.services)),
        "check": run("check", "--warehouse", inputs.tables(folder / "dw", size.orders), status=1),
        "--help": run("--help"),
    }
    return {feature: {"command": call} for feature, call in commands.items()}


def _outage(system, logs):
    """The lead of an outage in which each service is refused by the same one."""
    refused = f"{stamp()} ERROR dial tcp ledger:5432: connect: connection refused\n"
    for name in logs.values():
        served = f"{stamp_of_seconds(time.time() - 600)} INFO served\n"
        (system.folder / name).write_text(served + refused * 30)
    ids = _fire(system, [{"alertname": f"Fails{name}", "service": name} for name in logs])
    incidents = [system.settled(one) for one in ids]
    lead = incidents[0]["part_of"] or ids[0]
    system.until(lead, lambda one: len(one["members"]) == len(ids) - 1, "one outage")
    return lead


def _fire(system, all_labels):
    alerts = [{"labels": labels} for labels in all_labels]
    taken = system.post("/v1/webhooks/alertmanager", alerts=alerts)["alerts"]
    return [one["incident_id"] for one in taken]


class _Calls:
    """`get`, `post`, `tool` and `run` return a call to be timed, which raises if it is refused."""

    def __init__(self, system):
        self.system = system
        self._numbers = itertools.count()

    def get(self, path):
        return lambda: self.system.http.get(path).raise_for_status()

    def post(self, path, **body):
        return partial(self.system.post, path, **body)

    def tool(self, name, **arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        body["params"] = {"name": name, "arguments": arguments}

        def call():
            answer = self.system.http.post("/mcp", json=body).raise_for_status().json()
            if "result" not in answer or answer["result"].get("isError"):
                raise RuntimeError(f"{name}: {answer}")

        return call

    def run(self, *arguments, folder=None, status=0):
        def call():
            ended = subprocess.run(
                [*TOCSIN, *map(str, arguments)],
                cwd=folder or self.system.folder,
                env=inherited_environment()
                | {"PYTHONPATH": self.system.environment["PYTHONPATH"]}
                | {"TOCSIN_PORT": str(self.system.port)},
                capture_output=True,
                text=True,
                timeout=300,
            )
            if ended.returncode != status:
                raise RuntimeError(f"tocsin {arguments}: {ended.returncode} {ended.stderr}")

        return call

    def follow(self, incident_id):
        self.get(f"/v1/incidents/{incident_id}/events")()

    def follow_up(self, incident_id):
        text = f"what about checkout-{next(self._numbers)}?"
        self.system.post(f"/v1/incidents/{incident_id}/messages", text=text)
        self.follow(incident_id)
