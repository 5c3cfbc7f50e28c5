"""The situations that a ranking gets wrong, from raw material through the sources."""

import json
import time
from contextlib import aclosing
from dataclasses import replace

import pytest

from domain.clock import stamp_of_seconds
from evidence.bundle import Bundle
from evidence.traces.recorded import write_spans
from incidents.offline import OfflineRunner
from infra.settings import settings_from
from tests.evidence.kubernetes.lab import crashing, ended, running
from tests.evidence.kubernetes.sketch import Sketch
from tests.evidence.support import subject
from testsupport.traffic import Fault, traffic

CALLS = {"web": ["checkout"], "checkout": ["payments", "stock"], "payments": ["orders-db"]}
REFUSED = "ERROR dial tcp payments:8080: connect: connection refused"
LATELY = range(10, 200, 5)


class Saved:
    def __init__(self, folder):
        self.folder, self.now, self.cluster = folder, time.time(), None

    def log(self, service, text="", ages=LATELY):
        lines = [(age, "INFO served") for age in range(5, 3000, 20)]
        lines += [(age, text) for age in ages if text]
        (self.folder / "logs").mkdir(exist_ok=True)
        dated = (
            f"{stamp_of_seconds(self.now - age)} {line}\n" for age, line in sorted(lines)[::-1]
        )
        (self.folder / "logs" / f"{service}.log").write_text("".join(dated))

    def spans(self, fault):
        spans = traffic(fault, start=self.now - 600, onset=0.7)
        write_spans(spans, self.folder, str)
        return spans

    def pods(self, **statuses):
        (self.folder / "cluster").mkdir()
        self.cluster = Sketch(self.folder / "cluster")
        return {name: self.cluster.run(name, status) for name, status in statuses.items()}

    def lock(self):
        own = {"user": "payments", "query": "UPDATE orders SET paid = ?", "state": "active"}
        holder = own | {"id": 1, "user": "ana", "state": "idle in transaction"}
        waiting = [own | {"id": n, "blocked_by": [1], "waits_for": "orders"} for n in range(2, 9)]
        ages = {"transaction_age": 210, "state_age": 200}
        sessions = [one | ages for one in (holder, *waiting)]
        snapshot = {"engine": "postgres", "at": self.now, "sessions": sessions}
        seen = {
            "snapshot": snapshot,
            "is_alerted": False,
            "services": ["payments"],
            "callers": ["payments"],
        }
        (self.folder / "databases.json").write_text(json.dumps({"orders-db": seen}))

    async def report(self):
        if self.cluster:
            await self.cluster.blamed(service="checkout")
        about = subject({"service": "checkout", "namespace": "shop"}, self.now - 60)
        about |= {"title": "Error rate is high", "recorded_at": stamp_of_seconds(self.now)}
        settings = settings_from({"models": {"enabled": False}, "services": {"calls": CALLS}})
        async with aclosing(OfflineRunner(settings)) as runner:
            return (await runner.investigate(about, Bundle(self.folder)))["report"]


def a_ready_server_that_serves_others(saved, said="INFO charged", ages=LATELY):
    saved.pods(payments=None)
    for name, text, own in (("checkout", REFUSED, LATELY), ("billing", said, ages)):
        pod = saved.cluster.run(name, env={"PAYMENTS_ADDR": "payments:8080"})
        saved.cluster.log(pod, text, own[::-1])
    saved.spans(Fault(down="payments"))
    return "checkout"


def another_caller_fails_too(saved):
    a_ready_server_that_serves_others(saved, said=REFUSED)
    return "payments"


def the_other_caller_is_idle(saved):
    a_ready_server_that_serves_others(saved, ages=[900])
    return "payments"


def a_server_that_answers_others_in_the_traces(saved):
    saved.log("checkout", REFUSED)
    spans = saved.spans(Fault(down="payments"))
    for root in [span for span in spans if not span.parent]:
        call = replace(root, id=f"a{root.id[1:-2]}fe", parent=root.id, kind="client", error=None)
        call = replace(call, name="GET", end=root.start + 0.002)
        answer = {"id": f"a{root.id[1:-2]}ff", "parent": call.id, "kind": "server"}
        spans += [call, replace(call, service="payments", **answer)]
    write_spans(spans, saved.folder, str)
    return "checkout"


def errors_that_ended_before(saved):
    saved.log("checkout", "ERROR could not place the order")
    saved.log("stock", "ERROR No space left on device", range(1200, 1500, 2))
    saved.log("payments", "ERROR KeyError: 'currency'")
    return "payments"


def a_restart_that_healed(saved):
    died = ended(137, "OOMKilled", 9000) | {"finishedAt": stamp_of_seconds(saved.now - 420)}
    saved.pods(checkout=running(415, restarts=1, last=died), payments=None)
    saved.log("checkout", "ERROR could not place the order")
    saved.log("payments", "ERROR KeyError: 'currency'")
    return "payments"


def a_dependencys_log_says_why(saved):
    saved.log("checkout", "ERROR could not place the order")
    saved.log("payments", "ERROR could not charge")
    saved.log("orders-db", 'PANIC:  could not write to file "pg_wal/x": No space left on device')
    saved.spans(Fault(fails="charge"))
    return "orders-db"


def a_snapshot_says_why(saved):
    saved.log("checkout", "ERROR could not place the order")
    saved.log("payments", "ERROR could not charge")
    saved.spans(Fault(fails="charge"))
    saved.lock()
    return "orders-db"


def a_dependency_that_is_missing(saved):
    pods = saved.pods(checkout=crashing())
    saved.cluster.log(pods["checkout"], "FATAL dial tcp 10.9.8.7:5432: connect: connection refused")
    return


def a_weak_finding_of_last_month(saved):
    month = 30 * 86_400
    died = ended(1, "Error", 9) | {"finishedAt": stamp_of_seconds(saved.now - month)}
    saved.pods(checkout=None, payments=running(month, restarts=1, last=died))
    return a_snapshot_says_why(saved)


def errors_all_day(saved):
    saved.log("checkout", "ERROR could not place the order")
    saved.log("stock", "ERROR no price for the item", range(5, 20_000, 4))
    saved.log("payments", "ERROR KeyError: 'currency'")
    return "payments"


def another_signal(saved):
    saved.spans(Fault(slow={"stock": 2}, fails="charge", part=0.6))
    return "payments"


@pytest.mark.parametrize(
    "write",
    [
        *(a_ready_server_that_serves_others, errors_that_ended_before, a_restart_that_healed),
        *(a_dependencys_log_says_why, a_snapshot_says_why, a_dependency_that_is_missing),
        *(a_weak_finding_of_last_month, errors_all_day, another_signal),
        a_server_that_answers_others_in_the_traces,
        *(another_caller_fails_too, the_other_caller_is_idle),
    ],
)
async def test_who_is_blamed(tmp_path, write):
    wanted = write(saved := Saved(tmp_path))
    report = await saved.report()
    blamed = (report["diagnosis"] or {}).get("component")
    if wanted:
        assert blamed == wanted, report
    else:
        assert (blamed, report["basis"]) != ("checkout", "proved"), report
