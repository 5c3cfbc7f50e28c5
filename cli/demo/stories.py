"""The sample incidents. Each goes through the API, as a user's would."""

import asyncio
import json
import select
import sys
import time
from collections.abc import Callable
from contextlib import aclosing
from importlib.resources import files
from pathlib import Path
from typing import Any

from cli.bundles.reading import open_bundle
from cli.client import incident_path
from cli.demo.settings import REBUILD_INDEX, RESTART_MAILER
from cli.demo.teller import Teller
from cli.local.children import Child
from domain.incidents import Incident, alerts_of
from domain.reviews import Review
from evidence.warehouse.wording import counted
from infra.settings import settings_from


def _damaged_data(teller: Teller) -> None:
    teller.say(
        "Revenue has dropped and every SQL check is green. Tocsin follows the figure's lineage "
        "to four source tables, and compares each with the file that it was loaded from."
    )
    opened = teller.client.post("/v1/incidents", teller.stage.revenue_alert)
    teller.show(teller.settled(opened["id"]))


def _runbook(teller: Teller) -> None:
    teller.say("An alert in Alertmanager's format arrives. Tocsin finds its runbook and cites it.")
    summary = "db-1 will run out of disk in 4 hours"
    teller.show(teller.settled(teller.fire("DiskWillFillSoon", summary, severity="warning")))


def _slow_service(teller: Teller) -> None:
    if not (shop := teller.stage.shop):
        teller.say("Left out, since it needs Prometheus.")
        return
    teller.say("A real Prometheus is learning what is usual for five small services ...")
    shop.wait_for_baseline()
    teller.say("Now the demo slows payments down. The alert will be about its caller, checkout ...")
    shop.slow("payments")
    [fired, *_] = teller.until(
        lambda: teller.client.items("/v1/incidents", 1, label="alertname=CheckoutSlow"),
        "Prometheus' alert",
    )
    teller.show(teller.settled(fired["id"]))
    shop.slow("payments", 0)


def _killed_worker(teller: Teller) -> None:
    operations = teller.stage.operations
    teller.say(
        "This incident's action is idempotent and approved in advance. The sample endpoint "
        "stalls, and the demo kills the worker in the middle of the call."
    )
    # A worker that has only just started suspects no other.
    settled_at = teller.workers_up_at + teller.stage.settings.workers.settle
    teller.stage.stack.wait(max(0, settled_at - time.monotonic()))
    operations.calls.clear()  # a model may have proposed it for an earlier incident
    operations.stall_next(REBUILD_INDEX)
    incident_id = teller.fire("SearchIndexStale", "The search index is 9 hours old", severity="low")
    teller.until(lambda: operations.calls_of(REBUILD_INDEX), "the action's first call")
    worker = _holder(teller, incident_id)
    killed_at = time.monotonic()
    worker.kill()
    teller.say(f"kill -9 {worker.pid}", "bold red")

    incident = teller.settled(incident_id)
    calls = operations.calls_of(REBUILD_INDEX)
    keys = {call.idempotency_key for call in calls}
    if calls[-1].arrived < killed_at:
        raise teller.failure("saw no other worker repeat the call")
    teller.say(
        f"Another worker took over, and repeated the call {calls[-1].arrived - killed_at:.1f} s "
        f"after the kill. The endpoint saw {counted(len(calls), 'call')} under "
        f"{counted(len(keys), 'idempotency key')}.",
        "bold green",
    )
    teller.show(incident)


def _holder(teller: Teller, incident_id: str) -> Child:
    """The process that has claimed the incident. A worker's name holds its process id."""
    claim = next(e for e in teller.client.events(incident_id) if e.get("status") == "running")
    _host, pid, _nonce = claim["worker"].rsplit("-", 2)
    for worker in teller.stage.stack.workers:
        if str(worker.pid) == pid:
            return worker
    raise teller.failure(f"found no process for the worker {claim['worker']}")


def _approval(teller: Teller) -> None:
    teller.say("This action is not safe to repeat, so it waits for a person. No worker is held.")
    summary = "412 order confirmations are waiting to be sent"
    incident = teller.settled(teller.fire("MailQueueStuck", summary, severity="warning"))
    teller.show(incident)
    while review := incident["review"]:
        if decision := _decide(teller, incident, review):
            teller.client.post(incident_path(incident["id"], "reviews", review["id"]), decision)
        incident = teller.settled(incident["id"], past=review["id"])
    calls = teller.stage.operations.calls_of(RESTART_MAILER)
    for action in incident["actions"]:
        outcome = f"{action['name']}: {action['status'].replace('_', ' ')}"
        teller.say(f"{outcome}. The endpoint saw {counted(len(calls), 'call')}.", "bold green")


def _decide(teller: Teller, incident: Incident, review: Review) -> dict[str, Any] | None:
    """None when the review has been answered elsewhere, such as in the console."""
    teller.console.print()
    if not teller.attended:
        teller.say("Nobody is asked with --exit or with no terminal, so the demo approves it.")
        return {"decision": "approve", "comment": "by the demo itself"}
    teller.say("Approve it? Type y or n, or decide in the console.", "bold")
    while teller.client.incident(incident["id"])["review"] == review:
        if select.select([sys.stdin], [], [], 0.3)[0]:
            line = sys.stdin.readline()
            if not line or line.strip().lower() in ("n", "no"):
                return {"decision": "reject"}
            if line.strip().lower() in ("y", "yes"):
                return {"decision": "approve"}
            teller.say("Type y or n.", "bold")
    return None


async def open_sample_cluster(redis_url: str) -> str:
    """The API takes no bundle, so the incident is stored with its evidence, as a fork is."""
    from graphs.fork_state import seed_from
    from incidents.intake import plan_opening
    from incidents.offline import OfflineRunner
    from incidents.stores import open_stores

    settings = settings_from({"redis_url": redis_url})
    async with aclosing(OfflineRunner(settings)) as runner, open_stores(settings) as stores:
        with open_bundle(Path(str(files("cli.samples") / "cluster"))) as (subject, bundle):
            state, _ = await runner.run(subject, bundle, "none")
        seed = seed_from(settings, state, "gathered", {"route": "auto"}, effects=False)
        [alert] = alerts_of(subject)
        fields = {"seed": json.dumps(seed), "alert_count": "1", "quiet": "1"}
        opening, _ = plan_opening(settings, alert, "demo", fields)
        await stores.arrivals.store_fork(opening, [alert])
        return opening.id


def recorded_cluster(teller: Teller) -> None:
    teller.say(
        "This is what Tocsin makes of a cluster's recorded objects and logs, as `tocsin "
        "investigate` reads them. The alert is about frontend, and an unrelated workload is "
        "failing too."
    )
    teller.show(teller.settled(asyncio.run(open_sample_cluster(teller.stage.stack.redis_url))))


STORIES: list[tuple[str, Callable[[Teller], None]]] = [
    ("Which loader damaged the data?", _damaged_data),
    ("An alert with a runbook", _runbook),
    ("Which service is slow?", _slow_service),
    ("A worker is killed", _killed_worker),
    ("An action waits for approval", _approval),
]
