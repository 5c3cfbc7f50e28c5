import hmac
import json
import time
from secrets import token_hex
from urllib.parse import urlencode

import pytest

from tests.infra.notify.conftest import DANA, ELI, SIGNING_SECRET, told
from testsupport.waiting import wait_for

POST, UPDATE = "/slack/api/chat.postMessage", "/slack/api/chat.update"


def buttons(message):
    rows = [block["elements"] for block in message["blocks"] if block["type"] == "actions"]
    return {button["action_id"]: button for row in rows for button in row}


def signed(body, secret=SIGNING_SECRET, age=0):
    timestamp = str(int(time.time()) - age)
    digest = hmac.digest(secret.encode(), f"v0:{timestamp}:{body}".encode(), "sha256")
    return {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={digest.hex()}"}


class Asked:
    """An incident whose review is in Slack."""

    def __init__(self, tocsin, receiver):
        self._tocsin, self._receiver = tocsin, receiver
        self.id = tocsin.open(labels={"to": "bot", "fix": "restart"})
        [self.request] = receiver.wait(POST, self.id)

    def form(self, verdict, member, answer_at="/slack/response"):
        payload = {
            "type": "block_actions",
            "user": {"id": member, "username": "dana"},
            "actions": [buttons(self.request.json)[verdict]],
            "message": self.request.json,
            "response_url": self._receiver.url + answer_at,
        }
        return urlencode({"payload": json.dumps(payload)})

    def click(self, verdict, member=DANA):
        """What Slack is told to show."""
        body = self.form(verdict, member, path := f"/slack/{token_hex(4)}")
        response = self._tocsin.http.post("/v1/slack/actions", content=body, headers=signed(body))
        assert response.status_code == 200, response.text
        return self._receiver.wait(path)[0].json


@pytest.fixture
def asked(tocsin, receiver):
    return Asked(tocsin, receiver)


def test_approving_in_slack_runs_the_action_and_reports_in_the_thread(tocsin, receiver, asked):
    assert f"{receiver.url}/restart" in asked.request.body.decode()

    shown = asked.click("approve")

    assert shown["replace_original"]
    assert buttons(shown) == {}
    assert f"Approved by dana (Slack {DANA})" in json.dumps(shown["blocks"])
    [action] = tocsin.until(asked.id, lambda incident: incident["actions"])["actions"]
    assert (action["status"], action["decided_by"]) == ("succeeded", f"dana (Slack {DANA})")
    assert [delivery["status"] for delivery in told(tocsin, asked.id, 2)] == ["delivered"] * 2
    opening, reply = receiver.sent(POST, asked.id)
    assert "thread_ts" not in opening.json
    assert reply.json["thread_ts"] == opening.answer["ts"]


def test_a_late_click_changes_nothing_and_says_so(tocsin, asked):
    asked.click("reject")

    shown = asked.click("approve")

    assert (shown["response_type"], shown["replace_original"]) == ("ephemeral", False)
    assert "reject" in shown["text"]
    assert tocsin.settled(asked.id)["actions"][0]["status"] == "not_approved"


def test_a_decision_made_elsewhere_takes_the_buttons_away(tocsin, receiver, asked):
    tocsin.decide(tocsin.get(asked.id), "reject")

    [update] = receiver.wait(UPDATE, asked.id)

    assert (update.json["channel"], update.json["ts"]) == ("C1", asked.request.answer["ts"])
    assert buttons(update.json) == {}
    assert b"Rejected by local" in update.body


@pytest.mark.parametrize("member", ["U0STRANGER", ELI])
def test_only_an_approver_for_this_incident_may_decide(tocsin, asked, member):
    assert "not among the approvers" in asked.click("approve", member)["text"]
    assert tocsin.get(asked.id)["status"] == "waiting"


def test_a_click_needs_a_fresh_signature_of_its_own_body(tocsin, asked):
    body = asked.form("approve", DANA)
    forgeries = [
        {},
        signed(body, secret="another"),
        signed(body, age=301),
        signed(asked.form("reject", DANA)),
        signed(body) | {"X-Slack-Request-Timestamp": "soon"},
        signed(body) | {"X-Slack-Signature": "v0=é".encode()},
    ]

    answers = [tocsin.http.post("/v1/slack/actions", content=body, headers=h) for h in forgeries]

    assert [answer.status_code for answer in answers] == [401] * len(forgeries)
    assert tocsin.get(asked.id)["status"] == "waiting"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("ssl_check=1", 200),
        ('payload={"type":"shortcut"}', 200),
        ("", 400),
        ("payload=[]", 400),
        ('payload={"type":"block_actions","actions":[]}', 400),
    ],
)
def test_other_requests_from_slack_are_answered_plainly(tocsin, body, status):
    answer = tocsin.http.post("/v1/slack/actions", content=body, headers=signed(body))
    assert answer.status_code == status


def test_alert_text_can_neither_ping_nor_link_nor_leak(tocsin, receiver):
    title = "<!channel> <@U1> <https://evil.example|Open in Tocsin> password=hunter22 " + "&" * 3000
    incident_id = tocsin.open(title, labels={"to": "hook", "fix": "restart"})

    assert [delivery["status"] for delivery in told(tocsin, incident_id)] == ["delivered"]
    [request] = receiver.sent("/slack/hook", incident_id)
    sent = request.body.decode()
    assert "&lt;!channel&gt;" in sent
    assert not any(mark in sent for mark in ("<!channel", "<@", "<https://evil", "hunter22"))
    assert f"<https://tocsin.example.com/incidents/{incident_id}|Open in Tocsin>" in sent
    assert buttons(request.json) == {}


def test_slacks_refusals_are_final_and_its_throttling_is_not(tocsin, receiver):
    [revoked] = told(tocsin, tocsin.open(labels={"to": "revoked"}))
    receiver.queue("/slack/hook", (410, "channel_is_archived", {}))
    [archived] = told(tocsin, tocsin.open(labels={"to": "hook"}))
    throttled = (429, '{"ok": false, "error": "ratelimited"}', {"Retry-After": 0})
    receiver.queue(POST, throttled, (502, "<html>Bad Gateway</html>", {}))
    [patient] = told(tocsin, tocsin.open(labels={"to": "bot"}))

    assert [(d["status"], d["attempts"], d["error"]) for d in (revoked, archived, patient)] == [
        ("failed", 1, "Slack answered 200 invalid_auth"),
        ("failed", 1, "Slack answered 410 channel_is_archived"),
        ("delivered", 3, None),
    ]


def test_a_storm_becomes_a_digest_that_leaves_nobody_out(tocsin, receiver):
    alerts = [
        {"status": "firing", "labels": {"alertname": f"Down{number}", "to": "storm"}}
        for number in range(60)
    ]
    answer = tocsin.post("/v1/webhooks/alertmanager", alerts=alerts)
    ids = [alert["incident_id"] for alert in answer["alerts"]]
    deliveries = [delivery for one in ids for delivery in told(tocsin, one, 2)]

    in_slack = [d["status"] for d in deliveries if d["destination"] == "slack.storm"]
    texts = [request.json["text"] for request in receiver.sent("/slack/storm")]
    digests = [int(text.split()[2]) for text in texts if text.startswith("Digest of")]
    assert len(texts) < 20
    assert sum(digests) == in_slack.count("digested")
    assert len(texts) - len(digests) == in_slack.count("delivered") == 60 - sum(digests)
    data = [request.json["data"] for request in receiver.sent("/storm")]
    assert sorted(item["id"] for one in data for item in one.get("items", [one])) == sorted(ids)

    wait_for(lambda: not tocsin.redis.client.hexists("tocsin:outbox:pace:slack.storm", "sent"))
    after = told(tocsin, tocsin.open(labels={"to": "storm"}), 2)
    assert [delivery["status"] for delivery in after] == ["delivered"] * 2
