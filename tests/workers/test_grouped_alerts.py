"""An incident answers for all of its alerts. The groups come from a real Alertmanager."""

import random
import signal
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from domain.clock import stamp, stamp_of_seconds
from tests.workers.support import send
from testsupport.alertmanager import alertmanager, sending_to
from testsupport.receiver import Receiver
from testsupport.stack import AT_REST, Stack
from testsupport.waiting import wait_for

# Two outages, and a workload that fails for no visible reason.
NEEDS = {"ant": "kv", "bee": "kv", "cat": "kv", "dog": "mq", "eel": "mq", "fox": None}
LOGS = ("api", "web", "shop", "flappy", "cart", "mail", "feed", "chat", "maps", "ads", *NEEDS)


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("groups")
    with (
        Stack(folder) as stack,
        Receiver() as stack.target,
        alertmanager(sending_to(stack.url), folder) as stack.alertmanager,
    ):
        for name in LOGS:
            log(stack, name, "INFO served", ago=600)
        restart = {"url": f"{stack.target.url}/restart", "arguments": {"pod": "{labels.pod}"}}
        hook = {"url": f"{stack.target.url}/payments", "match": {"team": "payments"}}
        yield stack.start(
            {
                "workers": {"lease": 1},
                "incidents": {"second_look_after": 0.2},
                "rules": [{"match": {"tier": "3"}, "risk": "high"}],
                "logs": {"files": {name: f"{name}.log" for name in LOGS}},
                "actions": {
                    "auto": restart | {"match": {"fix": "auto"}, "auto_approve_up_to": "high"},
                    "asked": restart | {"match": {"fix": "asked"}},
                },
                "notifications": {"webhooks": {"payments": hook}},
            }
        )


def log(tocsin, service, line, times=1, ago=0):
    with (tocsin.folder / f"{service}.log").open("a") as file:
        file.write(f"{stamp_of_seconds(time.time() - ago)} {line}\n" * times)


def tell(tocsin, name, resolved=False, began=None, **labels):
    """Through Alertmanager. Returns the incident once it has heard."""
    alert = {"labels": {"alertname": name, **labels}} | ({"startsAt": began} if began else {})
    alert |= {"endsAt": stamp()} if resolved else {}
    httpx.post(f"http://{tocsin.alertmanager}/api/v2/alerts", json=[alert]).raise_for_status()
    wanted = alert["labels"], "resolved" if resolved else "firing"

    def heard():
        incidents = found(tocsin, label=f"alertname={name}")
        return next(
            (i for i in incidents if wanted in [(a["labels"], a["status"]) for a in i["alerts"]]),
            None,
        )

    return wait_for(heard, f"Tocsin to hear of {wanted}")


def found(tocsin, **query):
    return tocsin.http.get("/v1/incidents", params=query).json()["items"]


def restarted(tocsin, incident_id):
    calls = [call.json for call in tocsin.target.calls if call.path == "/restart"]
    return [call["arguments"]["pod"] for call in calls if call["incident_id"] == incident_id]


@contextmanager
def worker_paused(tocsin):
    tocsin.workers[0].signal(signal.SIGSTOP)
    try:
        yield
    finally:
        tocsin.workers[0].signal(signal.SIGCONT)


def approve_and_get(tocsin, incident_id, reply):
    """Has the target answer the call so."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tocsin.target, "reply", lambda call: reply)
        tocsin.decide(tocsin.settled(incident_id, "waiting"))
        return tocsin.until(incident_id, lambda now: now["actions"] and now["status"] in AT_REST)


def test_an_action_is_called_for_the_alert_that_fires_and_not_for_one_that_resolved(tocsin):
    tocsin.workers.pop().terminate()
    tell(tocsin, "PodStuck", pod="web-1", fix="auto")
    tell(tocsin, "PodStuck", resolved=True, pod="web-1", fix="auto")
    incident = tell(tocsin, "PodStuck", pod="db-0", fix="auto")
    tocsin.add_worker()
    tocsin.settled(incident["id"])
    assert restarted(tocsin, incident["id"]) == ["db-0"]


def test_a_waiting_review_lapses_with_its_alert_and_the_next_alert_gets_its_own(tocsin):
    def offered(pod):
        def offers(now):
            return now["review"] and now["review"]["action"]["arguments"] == {"pod": pod}

        return tocsin.until(incident["id"], offers, f"an offer of {pod}")

    incident = tell(tocsin, "PodSlow", pod="web-1", fix="asked")
    stale = offered("web-1")
    tell(tocsin, "PodSlow", pod="db-0", fix="asked")
    tell(tocsin, "PodSlow", resolved=True, pod="web-1", fix="asked")
    fresh = offered("db-0")
    assert tocsin.decide(stale).status_code == 409
    tocsin.decide(fresh)
    assert wait_for(lambda: restarted(tocsin, incident["id"])) == ["db-0"]


def test_an_action_proposed_again_is_bound_to_its_alert_too(tocsin):
    labels = {"pod": "web-1", "fix": "asked"}
    incident_id = send(tocsin, "Twice", **labels)
    [failed] = approve_and_get(tocsin, incident_id, 400)["actions"]
    propose = f"/v1/incidents/{incident_id}/actions/{failed['id']}/propose"
    tocsin.post(propose)
    asking = tocsin.settled(incident_id, "waiting")
    with worker_paused(tocsin):
        tocsin.decide(asking)
        send(tocsin, "Twice", pod="db-0")
        send(tocsin, "Twice", "resolved", **labels)
    tocsin.until(incident_id, lambda _: tocsin.events(incident_id, "second_look"))
    assert tocsin.settled(incident_id)["actions"] == [failed]
    assert restarted(tocsin, incident_id) == ["web-1"]
    assert "Propose it again" not in tocsin.http.get(f"/incidents/{incident_id}").text
    assert tocsin.http.post(propose).status_code == 409


def test_an_unknown_outcome_is_still_asked_about_as_one_after_a_cancel_and_retry(tocsin):
    incident_id = send(tocsin, "Unsure", pod="web-1", fix="asked")
    unsure = approve_and_get(tocsin, incident_id, 504)
    with worker_paused(tocsin):
        tocsin.decide(unsure)
        tocsin.post(f"/v1/incidents/{incident_id}/cancel")
        tocsin.post(f"/v1/incidents/{incident_id}/retry")
    again = tocsin.settled(incident_id, "waiting")
    assert again["review"]["kind"] == "unknown_outcome"
    send(tocsin, "Unsure", "resolved", pod="web-1", fix="asked")
    tocsin.decide(again)
    tocsin.settled(incident_id)
    assert restarted(tocsin, incident_id) == ["web-1", "web-1"]


def test_a_storm_is_one_investigation_and_auto_approval_does_not_fan_out(tocsin):
    labels = {"alertname": "Storm", "fix": "auto"}
    alerts = [{"labels": labels | {"pod": f"pod-{number}"}} for number in range(5000)]
    incident_id = tocsin.post("/v1/webhooks/alertmanager", alerts=alerts)["alerts"][0][
        "incident_id"
    ]
    incident = tocsin.until(incident_id, lambda now: now["status"] in AT_REST)
    assert (len(found(tocsin, q="storm")), incident["alert_count"]) == (1, 5000)
    assert len(restarted(tocsin, incident_id)) <= 1


def test_a_critical_alert_in_an_old_warnings_group_is_investigated_at_its_own_time(tocsin):
    old = stamp(datetime.now(UTC) - timedelta(5))
    incident = tell(tocsin, "Errors", began=old, service="api", severity="warning")
    assert tocsin.settled(incident["id"])["report"]["diagnosis"] is None
    log(tocsin, "api", "FATAL the licence has run out")
    tell(tocsin, "Errors", service="api", severity="critical")
    report = tocsin.until(incident["id"], lambda now: now["report"]["diagnosis"])["report"]
    assert "the licence has run out" in report["summary"]


def test_rules_destinations_and_search_see_every_alert(tocsin):
    other = tocsin.settled(tell(tocsin, "HostDown", host="ci-1", team="ci")["id"])
    for host in ("web-1", "web-2", "web-3"):
        incident = tell(tocsin, "HostDown", host=host, team="payments", tier=host[-1])
        tocsin.settled(incident["id"])
    tocsin.until(incident["id"], lambda now: now["risk"]["level"] == "high")
    wait_for(lambda: any(b"web-3" in c.body for c in tocsin.target.calls if c.path == "/payments"))
    for query in ({"q": "web-3"}, {"label": "host=web-3"}):
        assert [one["id"] for one in found(tocsin, **query)] == [incident["id"]] != [other["id"]]

    tell(tocsin, "HostDown", resolved=True, host="web-1", team="payments", tier="1")
    assert "2 of 3 firing" in tocsin.http.get(f"/incidents/{incident['id']}").text


def test_search_finds_part_of_a_japanese_title_and_nothing_for_punctuation(tocsin):
    incident_id = tocsin.open("決済サービスの応答が遅い")
    assert [one["id"] for one in found(tocsin, q="応答")] == [incident_id]
    assert found(tocsin, q="???") == []


def test_an_alert_that_joins_a_cancelled_incidents_group_is_investigated(tocsin):
    cancelled = tocsin.settled(tell(tocsin, "Lag", pod="a-0", fix="asked")["id"], "waiting")
    tocsin.post(f"/v1/incidents/{cancelled['id']}/cancel")
    later = tell(tocsin, "Lag", pod="b-0", severity="critical")
    assert later["id"] != cancelled["id"]
    assert tocsin.settled(later["id"])["report"]


def test_an_alert_that_fires_again_for_another_cause_gets_a_new_report_and_message(tocsin):
    labels = {"service": "flappy", "team": "payments"}
    incident = tocsin.settled(tell(tocsin, "Flaps", **labels)["id"])
    tell(tocsin, "Flaps", resolved=True, **labels)
    log(tocsin, "flappy", "FATAL no space left on device")
    tell(tocsin, "Flaps", **labels)
    told = tocsin.until(incident["id"], lambda now: len(now["deliveries"]) == 2)
    assert told["report"]["diagnosis"]["kind"] == "disk_full"


def test_incidents_with_one_diagnosis_are_one_outage_until_taken_out(tocsin):
    for name in ("web", "shop"):
        log(tocsin, name, "ERROR dial tcp sessions:6379: connect: connection refused", 30)
    first, second, elsewhere, unrelated = (
        tocsin.settled(send(tocsin, "Failing", starts=stamp(), **labels))
        for labels in (
            {"service": "web", "severity": "critical"},
            {"service": "shop"},
            {"service": "shop", "cluster": "us"},
            {"service": "other"},
        )
    )
    assert [one["part_of"] for one in (second, elsewhere, unrelated)] == [first["id"], None, None]
    assert tocsin.get(first["id"])["members"] == [second["id"]]
    tocsin.post(f"/v1/incidents/{second['id']}/detach")
    assert (tocsin.get(second["id"])["part_of"], tocsin.get(first["id"])["members"]) == (None, [])


def test_an_outages_victims_are_not_acted_on_and_a_cancelled_lead_gains_no_members(tocsin):
    def alerted(service, status, **labels):
        sent = send(tocsin, "Hangs", starts=stamp(), service=service, pod=f"{service}-0", **labels)
        return tocsin.settled(sent, status)

    for name in ("maps", "ads"):
        log(tocsin, name, "ERROR dial tcp tiles:6379: connect: connection refused", 30)
    lead, member = (
        alerted("maps", "waiting", fix="auto"),
        alerted("ads", "waiting", fix="auto"),
    )
    assert (member["part_of"], member["actions"]) == (lead["id"], [])

    lead = alerted("maps", "waiting", fix="asked", cluster="eu")
    tocsin.post(f"/v1/incidents/{lead['id']}/cancel")
    assert alerted("ads", "completed", cluster="eu")["part_of"] is None


def test_an_outage_that_loses_its_lead_is_investigated_by_a_member_that_fires(tocsin):
    def investigated(incident_id):
        incident = tocsin.until(incident_id, lambda now: len(now["decisions"]) == 2, "a new look")
        assert "outage" not in incident["decisions"][-1]["reason"]
        return tocsin.settled(incident_id)

    services, began = ("cart", "mail", "feed", "chat"), stamp()
    for name in services:
        log(tocsin, name, "ERROR dial tcp queue:6379: connect: connection refused", 30)
    lead, over, heir, last = (
        tocsin.settled(send(tocsin, "Stalls", starts=began, service=name))["id"]
        for name in services
    )
    for incident_id in (lead, over):
        tocsin.post(f"/v1/incidents/{incident_id}/resolve")
    assert "2 of 4 firing" in tocsin.http.get("/").text
    page = tocsin.http.get(f"/incidents/{lead}").text
    for told in ("2 incidents of its outage still firing", "service=feed", "service=chat"):
        assert told in page

    tocsin.post(f"/v1/incidents/{lead}/detach")
    assert investigated(heir)["members"] == [over, last]

    (tocsin.folder / "feed.log").write_text("")
    log(tocsin, "feed", "FATAL no space left on device")
    send(tocsin, "Stalls", starts=stamp(), service="feed", severity="critical")
    assert investigated(last)["members"] == [over]


@pytest.mark.parametrize("seed", range(4))
def test_in_any_sequence_each_firing_alert_is_looked_at_and_no_resolved_one_acted_on(tocsin, seed):
    chance, name, firing, homes = random.Random(seed), f"Random{seed}", {}, {}
    resolved_at, excused, labels = {}, set(), {}
    for workload in filter(NEEDS.get, NEEDS):
        refused = f"ERROR dial tcp {NEEDS[workload]}:6379: connect: connection refused"
        log(tocsin, workload, refused, 30)
    for step in range(40):
        move = chance.choices(["fire", "resolve", "cancel", "approve", "crash"], [8, 6, 1, 8, 0.6])[
            0
        ]
        incident = homes and tocsin.get(chance.choice([*homes.values()]))
        if move == "fire" and len(firing) < 5:
            firing[pod := f"{chance.choice([*NEEDS])}-{step}"] = stamp()
            labels[pod] = {"pod": pod, "fix": "asked", "job": "kube-state-metrics"}
            labels[pod] |= {"namespace": name, "severity": chance.choice(["info", "critical"])}
            homes[pod] = send(tocsin, name, starts=firing[pod], **labels[pod])
        elif move == "resolve" and firing:
            pod = chance.choice([*firing])
            send(tocsin, name, "resolved", firing.pop(pod), stamp(), **labels[pod])
            # An intent that was recorded before the resolve may still be on its way out.
            intents = tocsin.redis.client.hvals(f"tocsin:incident:{homes[pod]}:actions")
            resolved_at[pod] = any(f'"{pod}"'.encode() in intent for intent in intents)
        elif move == "cancel" and incident:
            if tocsin.http.post(f"/v1/incidents/{incident['id']}/cancel").is_success:
                excused.add(incident["id"])
        elif move == "approve" and incident:
            incident = tocsin.until(incident["id"], lambda now: now["status"] in AT_REST)
            if incident["review"]:
                tocsin.decide(
                    incident, "approve" if incident["review"]["kind"] == "action" else "reject"
                )
        elif move == "crash":
            tocsin.workers.pop().kill()
            tocsin.add_worker()

    def was_offered(pod):
        incident = tocsin.get(homes[pod])
        if incident["review"]:
            tocsin.decide(incident, "reject")
        offers = [review["action"] for review in incident["reviews"] if review["action"]]
        return {"pod": pod} in [offer["arguments"] for offer in offers]

    for pod in firing:
        wait_for(lambda pod=pod: homes[pod] in excused or was_offered(pod), f"a look at {pod}")
    called = [pod for home in set(homes.values()) for pod in restarted(tocsin, home)]
    assert [pod for pod in called if not resolved_at.get(pod, True)] == []
    assert len(called) == len(set(called))

    def is_answered_for(pod):
        incident, needed = tocsin.get(homes[pod]), NEEDS[pod.partition("-")[0]]
        lead = tocsin.get(incident["part_of"] or incident["id"])
        for one in (incident, lead):
            if one["review"]:
                tocsin.decide(one, "reject")
        return (
            (incident["report"]["diagnosis"] or {}).get("component") == needed
            and (lead["status"], lead["part_of"]) == ("completed", None)
            and lead["decisions"][-1]["wanted"] != "none"
            and (labels[pod]["severity"] == "info" or lead["risk"]["level"] == "high")
        )

    for pod in firing:
        wait_for(lambda pod=pod: homes[pod] in excused or is_answered_for(pod), f"{pod}'s cause")
    workloads = {(home, pod.partition("-")[0]) for pod, home in homes.items()}
    assert len(workloads) == len(set(homes.values()))
