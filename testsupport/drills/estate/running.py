"""Causes an outage, waits for its alert, and asks Tocsin."""

import json
import socket
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import httpx

from cli.bundles.scoring import judge
from domain.errors import TocsinError
from testsupport import forks
from testsupport.drills.estate.drill import Drill
from testsupport.drills.estate.monitoring import monitoring
from testsupport.installation import Installation, holds_within
from testsupport.receiver import Receiver
from testsupport.stack import AT_REST, inherited_environment
from testsupport.waiting import wait_for

_ALERT_TIMEOUT = 45


class NoAlert(TocsinError):
    """The outage did not fire its alert, so the drill says nothing of Tocsin."""


@dataclass(frozen=True)
class Result:
    drill: Drill
    truths: list
    report: dict | None
    replayed: dict | None

    @property
    def judgement(self):
        judgements = [judge(truth, self.report) for truth in self.truths]
        return max(judgements, key=lambda one: one["right"])

    @property
    def replays_alike(self):
        return self.report is not None and conclusion(self.report) == conclusion(self.replayed)


def conclusion(report):
    """The basis, the component and the kind."""
    if report is None:
        return ("no report",)
    found = report["diagnosis"]
    return (report["basis"], found["component"], found["kind"]) if found else ("no diagnosis",)


def truths_of(drill, estate):
    return drill.truths({"hostname": socket.gethostname(), **estate.addresses})


@dataclass(frozen=True)
class Watch:
    # Tocsin's.
    settings: dict
    pager: Receiver
    calm_until: float


@contextmanager
def watched(estate, calm):
    """Yields a Watch: a new Prometheus, and empty logs.

    Outages seconds apart would otherwise be each other's past, and results would depend on order.
    """
    with (
        tempfile.TemporaryDirectory(dir=estate.folder) as folder,
        Receiver() as pager,
        monitoring(estate.addresses, Path(folder), pager.url, calm) as prometheus,
    ):
        wait_for(lambda: _has_samples(prometheus), "the first scrapes")
        estate.forget()
        yield Watch(estate.settings(prometheus), pager, time.time() + calm)


@contextmanager
def paged(estate, drill, watch):
    """Yields Alertmanager's message while the outage lasts, then mends it."""
    time.sleep(max(0, watch.calm_until - time.time()))
    began = time.time() if drill.components else 0
    with drill.cause(estate):
        message = holds_within(_ALERT_TIMEOUT, lambda: _message(watch.pager, drill.alert, began))
        if message:
            yield message
    estate.mend()
    if not message:
        raise NoAlert(f"{drill.alert['alertname']} did not fire within {_ALERT_TIMEOUT} s")


@contextmanager
def new_tocsin(settings):
    """Yields an installation that has seen no incident."""
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as tocsin:
        yield tocsin.start(settings)


def ask(tocsin, message, bundle):
    """The report on the message, or None. The incident is recorded in `bundle`."""
    tocsin.http.post("/v1/webhooks/alertmanager", json=message).raise_for_status()
    [opened] = wait_for(lambda: tocsin.http.get("/v1/incidents").json()["items"], "an incident")
    incident = tocsin.until(opened["id"], lambda one: one["status"] in AT_REST, "a report")
    bundle.unlink(missing_ok=True)
    if (done := tocsin.command("record", opened["id"], str(bundle))).returncode:
        print(done.stderr)
    return incident["report"]


def replay(bundle):
    """The bundle's report, with no settings, or None."""
    command = [*forks.TOCSIN, "investigate", str(bundle), "--json"]
    with tempfile.TemporaryDirectory() as elsewhere:
        done = forks.run(command, Path(elsewhere), inherited_environment(), 120)
    if done.returncode:
        print(done.stderr)
        return None
    return json.loads(done.stdout)["report"]


def run(estate, drill, calm, bundle):
    with (
        watched(estate, calm) as watch,
        new_tocsin(watch.settings) as tocsin,
        paged(estate, drill, watch) as message,
    ):
        report = ask(tocsin, message, bundle)
    return Result(drill, truths_of(drill, estate), report, replay(bundle))


def _has_samples(prometheus):
    time.sleep(0.2)
    answer = httpx.get(f"{prometheus}/api/v1/query?query=up", timeout=10, trust_env=False)
    return answer.json()["data"]["result"]


def _message(pager, labels, after):
    """The first message of that alert, unless it fired before the outage began."""
    for call in list(pager.calls):
        [alert] = call.json["alerts"]
        is_ours = alert["status"] == "firing" and labels.items() <= alert["labels"].items()
        if is_ours and datetime.fromisoformat(alert["startsAt"]).timestamp() > after:
            return call.json
    return None
