"""Tocsin beside the stock recipe. Samples alternate, so that both meet the same machine."""

from collections import defaultdict
from statistics import median

from benchmarks.speed import load
from benchmarks.speed.figures import Figure, percentile, spread
from benchmarks.speed.systems import CORES, Stock, checkout, running
from testsupport.installation import holds_within

# Celery's pool, the slots in one worker, and the number of workers.
_POOLS = (("prefork", CORES, 1), ("prefork", 2 * CORES, 1), ("threads", 16, CORES))
_WARM_UP = 60
_TRIAL = 100
_BATCH = 300
_REQUESTS = 2000
_IDLE_ALERTS = 60


def throughput(options):
    """Incidents a second, their cost in CPU and Redis memory, and the time to one report."""
    with (
        checkout(options.release) as release,
        running() as core,
        running(backend="modules") as modules,
        running(tree=release) as released,
        running(Stock, workers=0, tree=release) as stock,
        running(Stock, workers=0) as stock_now,
    ):
        best = yield from _choose_pool(stock)
        stock_now.start_pool(*best)
        systems = {"Tocsin": core, "Tocsin, modules": modules, "the release": released}
        systems |= {"stock": stock, "stock, today's graph": stock_now}
        samples = {name: defaultdict(list) for name in systems}
        for system in systems.values():
            system.work_through(_WARM_UP)
        for _ in range(options.repeats):
            for name, system in systems.items():
                for measure, amount in _one_batch(system).items():
                    samples[name][measure].append(amount)
        yield from _batch_figures(samples)
        yield from _idle_figures({"Tocsin": core, "stock": stock})


def intake(options):
    """Requests a second from 50 clients, each synced to disk before its 202. No worker runs."""
    with running(workers=0) as tocsin, running(Stock, workers=0) as stock:
        doors = {
            "Tocsin": (tocsin.port, "/v1/incidents"),
            "stock, delay() in a thread": (stock.port, "/v1/incidents"),
            "stock, delay() on the loop": (stock.port, "/inline/incidents"),
        }
        bursts = defaultdict(list)
        for _ in range(1 + options.repeats):
            for name, (port, path) in doors.items():
                bursts[name].append(load.post(port, _REQUESTS if bursts[name] else 200, path=path))
    rates = {name: [_REQUESTS / one.seconds for one in bursts[name][1:]] for name in doors}
    tails = {name: [percentile(one.latencies, 99) for one in bursts[name][1:]] for name in doors}
    for name in doors:
        p99 = spread(tails[name], " ms", 1000)
        yield Figure(f"requests a second: {name}", f"{spread(rates[name])}; p99 {p99}")
    ours, *theirs = map(median, rates.values())
    ratio, tail = ours / max(theirs), median(tails["Tocsin"])
    yield Figure("against the better of stock's", f"{ratio:.2f}×", "at least 1×", ratio >= 1)
    yield Figure("p99", f"{tail * 1000:.0f} ms", "under 250 ms", tail < 0.25)


def _choose_pool(stock):
    rates = {}
    for pool in _POOLS:
        stock.start_pool(*pool)
        stock.work_through(_WARM_UP)
        rates[pool] = _TRIAL / stock.work_through(_TRIAL)
        name, slots, workers = pool
        yield Figure(f"stock's trial: {workers} × {name}, {slots} slots", f"{rates[pool]:.1f}/s")
    if (best := max(rates, key=rates.get)) != _POOLS[-1]:
        stock.start_pool(*best)
    return best


def _one_batch(system):
    cpu, memory = system.cpu(), system.redis_bytes()
    seconds = system.work_through(_BATCH)
    # On `modules`, a finished incident's documents are deleted a few seconds later.
    holds_within(
        60, lambda: not any(system.redis.client.zscan_iter("tocsin:timers", "bodies|*", 9999))
    )
    used = system.cpu() - cpu
    return {
        "rate": _BATCH / seconds,
        "memory": (system.redis_bytes() - memory) / _BATCH,
        **{role: used[role] / _BATCH for role in cpu},
    }


def _batch_figures(samples):
    for name, own in samples.items():
        yield Figure(f"incidents a second: {name}", spread(own["rate"]))
    for name, other, target in (
        ("Tocsin", "stock", 2.75),
        ("Tocsin, modules", "stock", 2),
        ("the release", "stock", None),
        ("Tocsin", "stock, today's graph", None),
    ):
        ratio = median(samples[name]["rate"]) / median(samples[other]["rate"])
        wanted = (f"at least {target}×", ratio >= target) if target else ()
        yield Figure(f"{name} against {other}", f"{ratio:.2f}×", *wanted)
    for name, own in samples.items():
        roles = (f"{role} {median(own[role]) * 1000:.1f}" for role in ("api", "workers", "redis"))
        yield Figure(f"ms of CPU an incident: {name}", ", ".join(roles))
    for name, own in samples.items():
        yield Figure(f"Redis memory an incident: {name}", spread(own["memory"], " KiB", 1 / 1024))
    for name in ("Tocsin", "Tocsin, modules"):
        share = median(samples[name]["memory"]) / median(samples["stock"]["memory"])
        yield Figure(f"{name} against stock", f"{share:.2f}×", "at most 0.25×", share <= 0.25)


def _idle_figures(systems):
    for name, system in systems.items():
        times = load.times_to_report(system.port, _IDLE_ALERTS)
        p95 = percentile(times, 95)
        shown = f"{spread(times, ' ms', 1000)}; p95 {p95 * 1000:.0f} ms"
        target = "" if name == "stock" else "p95 at most 150 ms"
        yield Figure(f"alert to report when idle: {name}", shown, target, p95 <= 0.15)
