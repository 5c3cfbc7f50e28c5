"""What follows a resolve, and the bundles that workers keep. Logs are the only source here."""

import json
import os
import tarfile
import time

import pytest

from domain.clock import stamp_of_seconds
from tests.workers.support import send
from testsupport.http import LocalServer
from testsupport.stack import Stack
from testsupport.waiting import wait_for

SERVICES = ("mended", "ailing", "closed", "kept")
FAULT = "ERROR could not write the order: no space left on device, password=hunter2hunter2"


def write(stack, service, line, *times):
    with (stack.folder / f"{service}.log").open("a") as file:
        file.writelines(f"{stamp_of_seconds(time.time() + at)} {line}\n" for at in times)


def alert(stack, service, status="firing", **times):
    times = {"starts": stack.began} | times
    return send(stack, "HighErrorRate", status, service=service, **times)


def outcome(stack, incident_id):
    return stack.until(incident_id, lambda one: one["outcome"], "an outcome")["outcome"]


def settings_of(**more):
    files = {name: f"{name}.log" for name in SERVICES}
    return {"workers": {"lease": 1}, "logs": {"files": files}, "bundles": {"dir": "kept"}} | more


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("outcomes")) as stack:
        stack.start(settings_of())
        stack.began = stamp_of_seconds(time.time() - 60)
        for name in SERVICES:
            write(stack, name, "INFO served", *range(-3000, -90, 30))
            write(stack, name, FAULT, *range(-90, -10))
        stack.ids = {name: alert(stack, name) for name in SERVICES}
        for name, one in stack.ids.items():
            assert stack.settled(one)["report"]["diagnosis"]["component"] == name
        assert not stack.redis.client.exists("tocsin:outcomes")
        for name in ("ailing", "closed"):
            write(stack, name, FAULT, *range(-10, 300))  # as if it went on writing
        for name in ("mended", "ailing"):
            alert(stack, name, "resolved")
        stack.post(f"/v1/incidents/{stack.ids['closed']}/resolve")
        yield stack


def test_it_is_shown_and_counted_and_yields_to_feedback_and_to_a_new_firing(tocsin):
    one = tocsin.ids["mended"]
    assert outcome(tocsin, one)["verdict"] == "borne_out"
    assert "borne out" in tocsin.http.get(f"/incidents/{one}").text
    assert "Outcome: Borne out" in tocsin.http.get(f"/v1/incidents/{one}/postmortem").text
    assert tocsin.http.get("/v1/costs").json()["total"]["borne_out"] == 1
    assert tocsin.http.get("/v1/causes").json()["items"] == []

    tocsin.post(f"/v1/incidents/{one}/feedback", correct=False)
    assert "counts instead" in tocsin.http.get(f"/v1/incidents/{one}/postmortem").text

    assert alert(tocsin, "mended", starts=stamp_of_seconds(time.time())) == one
    assert tocsin.get(one)["outcome"] is None
    wait_for(lambda: not tocsin.http.get("/v1/costs").json()["total"]["borne_out"], "the recount")


def test_a_fault_that_stays_refutes_only_if_the_symptom_is_known_to_have_gone(tocsin):
    assert outcome(tocsin, tocsin.ids["ailing"])["verdict"] == "refuted"
    assert outcome(tocsin, tocsin.ids["closed"])["verdict"] == "unclear"


def test_a_kept_bundle_is_masked_outlives_its_source_and_goes_with_its_incident(tocsin):
    live = tocsin.get(tocsin.ids["kept"])
    path = tocsin.folder / "kept" / f"{live['id']}.tar.gz"
    wait_for(path.exists, "the bundle")
    with tarfile.open(path) as tar:
        parts = {member.name: tar.extractfile(member).read() for member in tar}
    assert {*parts} == {"incident.json", "findings.json", "logs/kept.log"}
    assert not any(b"hunter2" in text for text in parts.values())

    (tocsin.folder / "kept.log").write_text("")
    assert tocsin.command("record", live["id"], "copy.tar.gz").returncode == 0
    for options in ([], ["--reread"]):
        replayed = json.loads(
            tocsin.command("investigate", "--json", *options, "copy.tar.gz").stdout
        )
        assert replayed["report"]["diagnosis"] == live["report"]["diagnosis"]

    (own := path.with_name("notes.tar.gz")).touch()
    tocsin.http.post("/v1/purge", json={"older_than": "0"}).raise_for_status()
    wait_for(lambda: list(path.parent.iterdir()) == [own], "the bundles to go")


def test_a_look_that_dies_with_its_worker_is_made_again_and_a_bad_folder_harms_nothing(stack):
    asked = []
    with LocalServer(lambda call: asked.append(call) or time.sleep(stack.delay) or 503) as server:
        stack.delay = 0
        (stack.folder / "kept").touch()
        stack.start(settings_of(prometheus={"url": server.url}))
        stack.began = stamp_of_seconds(time.time() - 60)
        write(stack, "mended", "INFO served", *range(-3000, -90, 30))
        write(stack, "mended", FAULT, *range(-90, -10))
        one = stack.settled(alert(stack, "mended"))["id"]
        wait_for(lambda: "could not keep the bundle" in stack.workers[0].output, "the warning")

        stack.delay, before = 60, len(asked)
        alert(stack, "mended", "resolved")
        wait_for(lambda: len(asked) > before, "the look")
        stack.workers[0].kill()
        stack.delay = 0
        assert stack.get(one)["outcome"] is None
        stack.add_worker()
        assert outcome(stack, one)["verdict"] == "borne_out"
    assert len(stack.events(one, "outcome")) == 1


@pytest.mark.parametrize("order", [("web", "db"), ("db", "web")], ids="-".join)
def test_an_outcome_is_the_same_whoever_leads_the_outage(stack, order):
    stack.start({"logs": {"files": {"db": "db.log"}}, "services": {"calls": {"web": ["db"]}}})
    stack.began = stamp_of_seconds(time.time() - 60)
    write(stack, "db", "INFO served", *range(-3000, -90, 30))
    write(stack, "db", FAULT, *range(-90, 300))
    ids = {name: stack.settled(alert(stack, name))["id"] for name in order}
    assert stack.get(ids[order[1]])["part_of"] == ids[order[0]]

    alert(stack, "web", "resolved")
    assert outcome(stack, ids["web"])["verdict"] == "refuted"


def test_a_bundle_goes_when_it_is_older_than_its_retention_though_its_incident_stays(stack):
    stack.start(settings_of(retention={"bundles": "1h"}))
    stack.began = stamp_of_seconds(time.time() - 60)
    ids = [stack.settled(alert(stack, name))["id"] for name in SERVICES[:2]]
    old, new = (stack.folder / "kept" / f"{one}.tar.gz" for one in ids)
    wait_for(lambda: old.exists() and new.exists(), "the bundles")

    os.utime(old, (time.time() - 7200,) * 2)

    wait_for(lambda: not old.exists(), "the old bundle to go")
    assert new.exists()
    assert stack.get(ids[0])["status"] == "completed"
