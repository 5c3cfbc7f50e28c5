"""Random systems of services with one injected fault, to try the ranking beyond labelled data.

A caller's latency contains its callees', errors travel upwards, and load travels downwards.
Healthy series drift, spike and run batch jobs, and every system names its metrics in its own way.
"""

from dataclasses import dataclass

import numpy as np

FAULTS = ("cpu", "memory", "delay", "loss", "errors")
# The step in seconds, then each metric's name, what it shows, and the scale it is shown in.
DIALECTS = {
    "short names": (
        5,
        {
            "latency-50": ("p50", 1),
            "latency-90": ("p90", 1),
            "error": ("failures", 1),
            "workload": ("load", 1),
            "cpu": ("cpu", 100),
            "mem": ("memory", 1),
        },
    ),
    "Prometheus": (
        15,
        {
            "http_request_duration_seconds_p99": ("p99", 1),
            "http_requests_total": ("load", "counter"),
            "http_requests_failed_total": ("failures", "counter"),
            "container_cpu_usage_seconds_total": ("cpu", "counter"),
            "container_memory_working_set_bytes": ("memory", 1),
        },
    ),
    "CloudWatch": (
        60,
        {
            "TargetResponseTime": ("mean", 1),
            "HTTPCode_Target_5XX_Count": ("failures", 60),
            "RequestCount": ("load", 60),
            "CPUUtilization": ("cpu", 50),
            "MemoryUtilization": ("memory", 5e-8),
        },
    ),
    "APM": (
        60,
        {
            "mrt": ("mean", 1000),
            "sr": ("success", 100),
            "count": ("load", 60),
            "container_cpu_used": ("cpu", 100),
            "container_mem_used": ("memory", 1e-6),
        },
    ),
    "dashboard": (
        30,
        {
            "latency_p50_ms": ("p50", 1000),
            "latency_p95_ms": ("p90", 1000),
            "error_rate": ("failed", 1),
            "rps": ("load", 1),
            "cpu_percent": ("cpu", 50),
            "memory_mb": ("memory", 1e-6),
        },
    ),
}
# For each statistic: the share of requests that it takes to move it, its usual multiple of the
# mean, and how far a stray slow request throws it.
_STATISTICS = {
    "p50": (0.5, 0.8, 0.1),
    "mean": (1, 1, 0.3),
    "p90": (0.1, 1.8, 1),
    "p99": (0.01, 3.5, 3),
}
_TAKES, _MULTIPLE, _TAIL = np.array(list(_STATISTICS.values())).T[:, :, None]
_START = 1_777_165_200


@dataclass(frozen=True)
class Incident:
    times: np.ndarray
    columns: dict[tuple[str, str], np.ndarray]
    calls: list[tuple[str, str]]
    alerted: str
    at: float
    cause: str


def incident(seed: int, fault: str | None) -> Incident:
    """The alert is on the entry service, up to three minutes after the fault began."""
    chance = np.random.default_rng([seed, (*FAULTS, None).index(fault)])
    step, dialect = list(DIALECTS.values())[seed % len(DIALECTS)]
    before, after = int(chance.integers(40, 120)), int(chance.integers(300, 600)) // step
    times = _START + step * np.arange(before + after, dtype=float)
    system = _System(chance, times, step)
    cause = int(chance.integers(len(system.callees)))
    truth = system.run(cause, fault, np.arange(len(times)) >= before)

    names = [f"s{number}" for number in chance.permutation(len(truth))]
    columns = {
        (name, metric): np.cumsum(own[shown]) * step if scale == "counter" else own[shown] * scale
        for name, own in zip(names, truth, strict=True)
        for metric, (shown, scale) in dialect.items()
    }
    calls = [(names[a], names[b]) for a, callees in enumerate(system.callees) for b in callees]
    at = times[before] + chance.choice([0, chance.uniform(0, 180)])
    return Incident(times, columns, calls, names[0], at, names[cause])


class _System:
    """Service 0 is the entry, and a service calls only those with a higher number."""

    def __init__(self, chance: np.random.Generator, times: np.ndarray, step: int) -> None:
        self.chance, self.samples, self.step = chance, len(times), step
        size = int(chance.integers(5, 40))
        # For each service, how often one of its requests calls each callee.
        self.callees: list[dict[int, float]] = [{} for _ in range(size)]
        for callee in range(1, size):
            for caller in chance.integers(callee, size=1 + (chance.random() < 0.3)):
                self.callees[caller][callee] = chance.choice([0.1, 0.3, 0.6, 1, 1, 1, 2])

    def run(self, cause: int, fault: str | None, since: np.ndarray) -> list[dict[str, np.ndarray]]:
        chance, size = self.chance, len(self.callees)
        hit = {name: since * (name == fault) for name in FAULTS}
        load = np.zeros((size, self.samples))
        load[0] = self._between(10, 300) * self._wander(0.08, 0.97) * self._wander(0.03)
        for caller, callees in enumerate(self.callees):
            for callee, often in callees.items():
                load[callee] += load[caller] * often

        # As their callers see them.
        latency, failed = np.zeros((size, len(_STATISTICS), self.samples)), np.zeros_like(load)
        truth = {}
        for service in reversed(range(size)):
            own = hit if service == cause else dict.fromkeys(FAULTS, np.zeros(self.samples))
            busy = load[service] / load[service].mean()
            mean = self._between(0.002, 0.06) * self._wander(self._between(0.03, 0.25)) * busy**0.5
            mean *= 1 + own["cpu"] * self._between(0.5, 8) + own["memory"] * self._between(0.05, 2)
            inside = mean * _MULTIPLE
            share = chance.choice([0, 0, 0.001, 0.005]) + own["errors"] * self._between(0.05, 0.6)
            for callee, often in self.callees[service].items():
                inside += max(1, often) * np.minimum(1, min(1, often) / _TAKES) * latency[callee]
                passed_on = min(1, often) * chance.choice([0.3, 1, 1])
                share = 1 - (1 - share) * (1 - passed_on * failed[callee])
            network = own["delay"] * self._between(0.05, 1.5)
            network = network + own["loss"] * self._between(0.05, 0.6) * self._wander(0.6) * _TAIL
            latency[service] = inside + network
            failed[service] = np.minimum(1, share + own["loss"] * self._between(0.002, 0.05))
            # Measured inside the process, a fault of the network shows only in the callers.
            is_seen = service == 0 or chance.random() < 0.8
            seen = (latency[service], failed[service]) if is_seen else (inside, share)
            truth[service] = self._requests(load[service], *seen) | self._resources(busy, own)
        return [truth[service] for service in range(size)]

    def _requests(self, load: np.ndarray, latency: np.ndarray, failed: np.ndarray) -> dict:
        chance = self.chance
        requests = np.maximum(1, chance.poisson(load * self.step))
        failures = chance.binomial(requests, failed)
        sampling = np.minimum(0.3, 1 / np.sqrt(requests))
        spikes = (chance.random(self.samples) < 0.02) * chance.lognormal(0.5, 1, self.samples)
        latency = latency + np.median(latency[0, :20]) * _TAIL * spikes
        latency *= chance.lognormal(0, sampling * (0.5 + _TAIL / 2))
        return {
            "load": requests / self.step,
            "failures": failures / self.step,
            "failed": failures / requests,
            "success": 1 - failures / requests,
            **dict(zip(_STATISTICS, latency, strict=True)),
        }

    def _resources(self, busy: np.ndarray, own: dict[str, np.ndarray]) -> dict:
        chance, ticks = self.chance, np.arange(self.samples)
        cpu = self._between(0.02, 0.5) * (0.3 + 0.7 * busy) * self._wander(self._between(0.03, 0.2))
        if chance.random() < 0.1:  # a batch job
            period = chance.integers(12, 30)
            cpu *= 1 + self._between(0.5, 4) * ((ticks + chance.integers(30)) % period < period / 5)
        cpu += own["cpu"] * self._between(0.4, 1.5) + own["memory"] * self._between(0.005, 0.2)
        memory = self._between(5e7, 8e8) * self._wander(0.01, 0.98)
        if chance.random() < 0.3:  # a garbage collector
            memory *= 1 + 0.3 * ((ticks / chance.uniform(5, 40) + chance.random()) % 1)
        leak = np.cumsum(own["memory"]) / max(1, own["memory"].sum())
        memory *= 1 + self._between(0.5, 4) * (leak if chance.random() < 0.5 else own["memory"])
        return {"cpu": cpu, "memory": memory}

    def _between(self, low: float, high: float) -> float:
        return float(np.exp(self.chance.uniform(np.log(low), np.log(high))))

    def _wander(self, spread: float, memory: float = 0.5) -> np.ndarray:
        """A factor around 1 whose successive values are alike."""
        shocks = self.chance.normal(0, spread * np.sqrt(1 - memory**2), self.samples + 100)
        return np.exp(np.convolve(shocks, memory ** np.arange(101), "valid"))
