"""Traces of a small shop, some of whose requests meet a fault."""

import random
from dataclasses import dataclass, field, replace
from itertools import count

from evidence.traces.spans import Span

START = 1_777_165_200
# Each service's work and calls, in order. Those in a tuple run in parallel.
SHOP = {
    "web": ["render", "checkout"],
    "checkout": [("stock", "prices"), "payments", "mail"],
    "payments": ["SELECT orders", "charge"],
    "stock": ["SELECT items"],
    "prices": [],
    "mail": [],
    "reports": ["export"],
}


@dataclass
class Fault:
    """Operations are named `service` or `service operation`."""

    # Seconds added to an operation's own time, and to the calls that a service gets.
    slow: dict[str, float] = field(default_factory=dict)
    delay: dict[str, float] = field(default_factory=dict)
    fails: str = ""
    down: str = ""
    # How often an operation or a call runs, if not once.
    times: dict[str, int] = field(default_factory=dict)
    # The part of the requests that meet it. They are served by v42.
    part: float = 1


def traffic(fault, requests=120, onset=0.5, seconds=600, start=START, entry="web", seed=0):
    """`onset` is the part of the requests that come before the fault."""
    chance, spans = random.Random(f"{entry}{seed}"), []
    for number in range(requests):
        is_hit = number >= onset * requests and chance.random() < fault.part
        version = "v42" if is_hit and fault.part < 1 else "v41"
        request = _Request(chance, fault if is_hit else Fault(), version)
        request.serve(entry, "", start + seconds * number / requests)
        spans += request.spans
    return spans


def without_kinds(spans):
    return [replace(span, kind="") for span in spans]


def as_zipkin(spans):
    return [
        {
            "traceId": span.trace,
            "id": span.id,
            **({"parentId": span.parent} if span.parent else {}),
            **({"kind": span.kind.upper()} if span.kind != "internal" else {}),
            "name": span.name,
            "timestamp": round(span.start * 1e6),
            "duration": max(1, round(span.duration * 1e6)),
            "localEndpoint": {"serviceName": span.service},
            "tags": {**span.resource, **({"error": span.error} if span.error else {})},
        }
        for span in spans
    ]


class _Request:
    def __init__(self, chance, fault, version):
        self.chance, self.fault, self.version = chance, fault, version
        self.trace, self.ids, self.spans = f"{chance.getrandbits(128):032x}", count(1), []

    def serve(self, service, parent, now):
        span = self._open(service, f"POST /{service}", "server", parent, now)
        now += self._took(0.004) + self.fault.slow.get(service, 0)
        for stage in SHOP[service]:
            done = []
            for name in stage if isinstance(stage, tuple) else [stage]:
                end = now
                for _ in range(self.fault.times.get(name, 1)):
                    done.append((self._call if name in SHOP else self._work)(span, name, end))
                    end = done[-1].end
            now = max([now, *(one.end for one in done)])
            if any(one.error for one in done):
                span.error = "HTTP 500"
                break
        span.end = now
        return span

    def _work(self, parent, name, now):
        span = self._open(parent.service, name, "internal", parent.id, now)
        span.end = now + self._took(0.01) + self.fault.slow.get(f"{parent.service} {name}", 0)
        span.error = "deadlock detected" if self.fault.fails == name else None
        return span

    def _call(self, parent, callee, now):
        span = self._open(parent.service, "HTTP POST", "client", parent.id, now)
        if callee == self.fault.down:
            span.end, span.error = now + 0.001, "connection refused"
            return span
        answer = self.serve(callee, span.id, now + self._took(0.001))
        span.end = answer.end + self._took(0.001) + self.fault.delay.get(callee, 0)
        span.error = answer.error
        return span

    def _open(self, service, name, kind, parent, now):
        node = "node-b" if service in ("stock", "mail") else "node-a"
        resource = {"service.version": self.version, "k8s.node.name": node}
        identifier = f"{self.trace[:10]}{next(self.ids):06x}"
        span = Span(
            self.trace, identifier, parent, service, name, now, now, kind, None, {}, resource
        )
        self.spans.append(span)
        return span

    def _took(self, usual):
        return usual * self.chance.lognormvariate(0, 0.4)
