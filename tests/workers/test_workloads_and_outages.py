"""No alert is swallowed by another's incident, or by an outage."""

import time

import pytest

from domain.clock import stamp, stamp_of_seconds
from tests.infra.notify.destinations import BOT_TOKEN, Destinations
from tests.workers.support import send
from testsupport.model_server import ModelServer
from testsupport.stack import Stack
from testsupport.waiting import wait_for

KUBE = {"job": "kube-state-metrics", "namespace": "shop"}
CALLERS = {"queue": ("feed", "chat", "maps"), "tiles": ("ads", "news", "tips"), "kv": ("a", "b")}
RESTART = {"command": ["true"], "match": {"fix": "auto"}, "auto_approve_up_to": "medium"}
LOGS = {
    "cart": "FATAL no space left on device",
    "mail": "FATAL the licence has run out",
    **{
        name: f"ERROR dial tcp {needed}:6379: connect: connection refused"
        for needed, names in CALLERS.items()
        for name in names
    },
}


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")
    with Stack(folder) as stack, Destinations() as stack.slack, ModelServer() as stack.model:
        for name, line in LOGS.items():
            before, now = stamp_of_seconds(time.time() - 600), stamp()
            (folder / f"{name}.log").write_text(f"{before} INFO served\n" + f"{now} {line}\n" * 30)
        slack = {
            name: {"webhook_url": f"{stack.slack.url}/slack/{name}", "match": {"owner": name}}
            for name in ("cart", "mail", "all")
        }
        bot = {"bot_token": BOT_TOKEN, "channel": "#all", "api_url": f"{stack.slack.url}/slack/api"}
        yield stack.start(
            {
                "workers": {"lease": 1},
                "incidents": {"second_look_after": 0.2},
                "logs": {"files": {name: f"{name}.log" for name in LOGS}},
                "actions": {"restart": RESTART},
                "models": stack.model.models(),
                "notifications": {"slack": slack | {"bot": bot | {"match": {"owner": "all"}}}},
            }
        )


def fire(tocsin, name, *all_labels):
    alerts = [{"labels": {"alertname": name, **labels}} for labels in all_labels]
    taken = tocsin.post("/v1/webhooks/alertmanager", alerts=alerts)["alerts"]
    return [one["incident_id"] for one in taken]


def left_out(incident):
    notes = incident["report"]["unchecked"] if incident["report"] else []
    return next((note for note in notes if note.startswith("alerts: ")), "")


@pytest.mark.parametrize("in_turn", [False, True])
def test_each_workload_is_diagnosed_and_each_team_hears_of_its_own(tocsin, in_turn):
    name = f"KubePodCrashLooping{in_turn}"
    pods = [
        KUBE | {"pod": f"{one}-7d9f8c6b5-x2x4z", "owner": one, "severity": "low", "env": name}
        for one in ("cart", "mail")
    ]
    if in_turn:
        tocsin.settled(fire(tocsin, name, pods[0])[0])
    cart, mail = map(tocsin.settled, fire(tocsin, name, *pods))
    assert [one["report"]["diagnosis"]["component"] for one in (cart, mail)] == ["cart", "mail"]
    assert not any(finding.get("superseded") for finding in cart["findings"])
    for team, own, other in (("cart", "no space", "licence"), ("mail", "licence", "no space")):
        [message] = tocsin.slack.wait(f"/slack/{team}", name)
        assert (own in message.body.decode(), other in message.body.decode()) == (True, False)

    send(tocsin, name, "resolved", stamp(), **pods[1])
    states = [tocsin.get(one["id"])["alert_status"] for one in (cart, mail)]
    assert states == ["firing", "resolved"]


def test_the_pods_of_a_workload_share_its_incident_beside_a_neighbours(tocsin):
    pods = [KUBE | {"pod": f"cart-{number}"} for number in range(5000)]
    *many, one = fire(tocsin, "Many", *pods, KUBE | {"pod": "mail-0"})
    assert (len(set(many)), one in many) == (1, False)
    assert left_out(tocsin.settled(many[0])) == ""


def test_a_storm_over_many_workloads_is_one_incident_that_names_what_it_left_out(tocsin):
    pods = [KUBE | {"pod": f"app{number % 500}x-{number}"} for number in range(5000)]
    [storm] = {*fire(tocsin, "Wide", *pods), *fire(tocsin, "Wide", KUBE | {"pod": "late-0"})}
    note = left_out(tocsin.until(storm, lambda now: "500 in all" in left_out(now)))
    assert "app0x" in note


def test_a_storm_that_trickles_in_opens_few_incidents_and_keeps_teams_apart(tocsin):
    ids = [fire(tocsin, "Drip", KUBE | {"pod": f"app{n}x-0"})[0] for n in range(30)]
    assert len(set(ids)) == 11
    assert fire(tocsin, "Drip", KUBE | {"pod": "app0x-1"}) == ids[:1]
    for owner in ({"owner": "mail"}, {"team": "mail"}):
        assert fire(tocsin, "Drip", KUBE | {"pod": "mail-0"} | owner)[0] not in ids


def test_of_two_things_in_one_incident_one_is_named_and_takes_over_on_recovery(tocsin):
    def blames(component):
        return lambda now: now["report"] and now["report"]["diagnosis"]["component"] == component

    cart, mail = ({"pod": f"{name}-0", "severity": "low"} for name in ("cart", "mail"))
    [incident_id] = set(fire(tocsin, "Shared", cart, mail))
    assert "mail" in left_out(tocsin.until(incident_id, blames("cart")))
    send(tocsin, "Shared", "resolved", stamp(), **cart)
    assert left_out(tocsin.until(incident_id, blames("mail"))) == ""


def test_an_outage_has_the_route_and_urgency_of_its_gravest_member(tocsin):
    def alerted(service, severity):
        labels = {"service": service, "severity": severity, "owner": "all"}
        [incident_id] = fire(tocsin, "Stalls", labels)
        return tocsin.until(
            incident_id,
            lambda now: now["deliveries"] and all(d["ended_at"] for d in now["deliveries"]),
        )

    mild, grave, later = map(alerted, CALLERS["queue"], ("info", "critical", "critical"))
    assert (grave["risk"]["level"], grave["route"], later["route"]) == ("high", "strong", "none")
    assert tocsin.get(grave["id"])["members"] == [mild["id"], later["id"]]
    heard = [message.json["text"] for message in tocsin.slack.sent("/slack/all", "Stalls")]
    assert [text.partition(":")[0] for text in heard] == ["[info] Report", "[critical] Report"]
    posts = [post.json for post in tocsin.slack.sent("/slack/api/chat.postMessage", "Stalls")]
    assert [post.get("reply_broadcast") for post in posts] == [None, True, False]


def test_a_member_that_turns_critical_takes_the_lead(tocsin):
    lead, member = (
        tocsin.settled(fire(tocsin, "Turns", {"service": name, "severity": "info"})[0])["id"]
        for name in CALLERS["kv"]
    )
    fire(tocsin, "Turns", {"service": "b", "severity": "critical"})
    assert tocsin.until(member, lambda now: now["final_route"] == "strong")["members"] == [lead]


@pytest.mark.parametrize("order", [("Disk", "Dead"), ("Dead", "Disk")])
def test_a_channel_hears_of_an_action_whichever_member_ran_it(tocsin, order):
    place = f"first-{order[0]}"
    for name in order:
        labels = {"service": "cart", "owner": "all", "env": place}
        labels |= {"fix": "auto"} if name == "Dead" else {}
        tocsin.until(
            fire(tocsin, f"{name} {place}", labels)[0],
            lambda now: now["deliveries"] and all(d["ended_at"] for d in now["deliveries"]),
        )
    heard = tocsin.slack.sent("/slack/all", place)
    assert b"restart: succeeded" in b"".join(message.body for message in heard)


def test_an_outages_postmortem_keeps_what_was_said_before_the_lead_passed_on(tocsin):
    labels = {"service": "feed", "env": "judged", "fix": "auto"}
    mild = tocsin.settled(fire(tocsin, "Mild", labels)[0], "waiting")
    tocsin.decide(mild, "reject", report={"summary": "The queue was drained."})
    tocsin.settled(mild["id"])
    tocsin.post(f"/v1/incidents/{mild['id']}/feedback", correct=True, cause="A cron job")
    [grave] = fire(tocsin, "Grave", {"service": "chat", "env": "judged", "severity": "critical"})
    assert tocsin.settled(grave)["members"] == [mild["id"]]

    draft = tocsin.http.get(f"/v1/incidents/{grave}/postmortem").text

    for told in ("local marked the report of Mild right", "A cron job", "The queue was drained"):
        assert told in draft
    assert "Nobody has confirmed" not in draft


def test_a_member_takes_over_from_a_lead_that_is_cancelled_in_its_model_call(tocsin):
    first, second, third = ({"service": name, "severity": "critical"} for name in CALLERS["tiles"])
    held = tocsin.model.held()
    tocsin.model.script = lambda request: held if "Hangs" in request.text else None
    [lead] = fire(tocsin, "Hangs", first)
    wait_for(held.arrived.is_set, "the lead's model call")
    [member] = fire(tocsin, "Waits", second)
    assert tocsin.settled(member)["part_of"] == lead
    tocsin.post(f"/v1/incidents/{lead}/cancel")
    tocsin.settled(lead, "cancelled")
    assert tocsin.until(member, lambda now: now["final_route"] == "strong")["part_of"] is None
    assert tocsin.settled(fire(tocsin, "Waits", third)[0])["part_of"] == member
