"""Tocsin under slow models, long backlogs and long use."""

import time
from statistics import median

from benchmarks.speed import load
from benchmarks.speed.figures import Figure, spread
from benchmarks.speed.systems import running
from testsupport.installation import holds_within
from testsupport.model_server import ModelServer

_SLOTS, _MODEL_SECONDS, _ROUNDS = 200, 5, 5
_SMALL, _LARGE, _WARM_UP = 1000, 10_000, 200
_PROBES, _FLOOD = 8, 800
_SOAK_BATCH = 100
_MB = 1e6


def in_flight(options):
    """200 incidents at once on one worker, each waiting 5 s on a model."""
    with ModelServer() as model:
        settings = {"models": model.models(), "workers": {"concurrency": _SLOTS}}
        with running(settings=settings, workers=1) as system:
            system.work_through(20, severity="low")
            asked = []
            model.script = lambda _: asked.append(time.perf_counter()) or time.sleep(_MODEL_SECONDS)
            count, began, sizes = _SLOTS * _ROUNDS, time.perf_counter(), []
            load.post(system.port, count, severity="low")
            holds_within(
                120, lambda: sizes.append(system.worker_bytes()) or system.finished() == count + 20
            )
            rate = (system.finished() - 20) / (time.perf_counter() - began)
    steady = (len(asked) - _SLOTS) / (asked[-1] - asked[_SLOTS - 1])
    rates = {f"{count} incidents, from first to last": rate, "once every slot is filled": steady}
    for name, one in rates.items():
        share = one / (_SLOTS / _MODEL_SECONDS)
        yield Figure(name, f"{one:.1f}/s, {share:.0%} of the ideal", "at least 80%", share >= 0.8)
    peak = max(sizes) / _MB
    yield Figure("the worker's peak memory", f"{peak:.0f} MB", "under 500 MB", peak < 500)


def backlog(options):
    """Priority behind 10,000 incidents, and the cost of one with 10 times as many around."""
    with running() as system:
        system.work_through(_WARM_UP)
        base = _cost_of_draining(system)
        with system.workers_paused():
            ids = load.post(system.port, _LARGE + _SMALL, severity="low").ids
        yield _critical_starts(system)
        costs = {"10,000 queued": _cost(system, system.finished() + _SMALL)}
        yield _low_share(system)
        # They stay stored, and running them all would take minutes.
        load.cancel(system.port, reversed(ids))
        holds_within(60, lambda: not system.count("queued", "running"))
        costs["1,000 queued, over 10,000 stored"] = _cost_of_draining(system)
    yield Figure("CPU an incident: 1,000 queued", f"{base * 1000:.1f} ms")
    for name, cost in costs.items():
        shown = f"{cost * 1000:.1f} ms, {cost / base - 1:+.0%}"
        yield Figure(f"CPU an incident: {name}", shown, "at most +20%", cost <= 1.2 * base)


def soak(options):
    """Memory under a steady stream, with retention cut to seconds."""
    settings = {"retention": {"checkpoints": 1, "incidents": 2}, "incidents": {"stale_after": 1}}
    with running(settings=settings) as system:
        deadline, workers, redis = time.monotonic() + options.soak, [], []
        while time.monotonic() < deadline or len(workers) < 8:
            load.post(system.port, _SOAK_BATCH)
            holds_within(60, lambda: not system.count("queued"), pause=0.02)
            workers.append(system.worker_bytes() / _MB)
            redis.append(system.redis_bytes() / _MB)
    quarter = len(workers) // 4
    yield Figure("incidents", f"{len(workers) * _SOAK_BATCH:,}")
    for name, sizes in {"the workers": workers, "Redis": redis}.items():
        early, late = median(sizes[quarter : 2 * quarter]), median(sizes[-quarter:])
        shown = f"{early:.1f} MB, then {late:.1f} MB"
        yield Figure(f"{name}, second and last quarter", shown, "within 10%", late <= 1.1 * early)


def _cost_of_draining(system):
    total = system.finished() + _SMALL
    with system.workers_paused():
        load.post(system.port, _SMALL, severity="low")
    return _cost(system, total)


def _cost(system, total):
    """CPU seconds of the workers and Redis for one incident, until `total` have finished."""
    done, cpu = system.finished(), system.cpu()
    system.await_finished(total)
    used = system.cpu() - cpu
    return (used["workers"] + used["redis"]) / (system.finished() - done)


def _critical_starts(system):
    waits = []
    for _ in range(_PROBES):
        sent = time.time()
        [incident_id] = load.post(system.port, 1, severity="critical").ids
        started = holds_within(60, lambda one=incident_id: system.events(one, "node_started"))
        waits.append(started[0]["at"] / 1000 - sent)
    shown = spread(waits, " s")
    return Figure("a critical alert behind 10,000 starts in", shown, "2 s", max(waits) <= 2)


def _low_share(system):
    def due(lane):
        return system.redis.client.zcard(f"tocsin:due:{lane}")

    load.post(system.port, _FLOOD, severity="critical")
    high, low = due("high"), due("low")
    holds_within(120, lambda: due("high") <= high // 4, pause=0.02)
    high, low = high - due("high"), low - due("low")
    shown = f"{low} of {high + low}"
    return Figure("low ones among the starts while criticals wait", shown, "some", low > 0)
