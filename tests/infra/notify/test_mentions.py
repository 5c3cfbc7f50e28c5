"""Slack as a conversation: over signed requests, and over Socket Mode."""

import json
import queue
import threading
import time

from slack_sdk.signature import SignatureVerifier
from websockets.sync.server import serve

from tests.infra.notify.conftest import DANA, SIGNING_SECRET, told
from tests.infra.notify.destinations import BOT_TOKEN, Destinations
from testsupport.waiting import wait_for

POST = "/slack/api/chat.postMessage"


def mention(text, user=DANA, **more):
    event = {"type": "app_mention", "user": user, "channel": "C1", "ts": f"{time.time():.6f}"}
    return {"type": "event_callback", "event": event | {"text": f"<@U0BOT> {text}", **more}}


def send(tocsin, payload, secret=SIGNING_SECRET):
    body, at = json.dumps(payload), str(int(time.time()))
    signature = SignatureVerifier(secret).generate_signature(timestamp=at, body=body)
    headers = {"X-Slack-Request-Timestamp": at, "X-Slack-Signature": signature}
    return tocsin.http.post("/v1/slack/events", content=body, headers=headers)


def titled(tocsin, word):
    return tocsin.http.get("/v1/incidents", params={"q": word}).json()["items"]


def test_slacks_challenge_is_answered_only_if_it_is_signed(tocsin):
    challenge = {"type": "url_verification", "challenge": "abc"}
    assert send(tocsin, challenge).text == "abc"
    assert send(tocsin, challenge, "another secret").status_code == 401


def test_a_mention_in_an_incidents_thread_is_one_follow_up_however_often_it_comes(tocsin, receiver):
    told(tocsin, incident_id := tocsin.open("Threaded", labels={"to": "bot"}))
    thread = receiver.sent(POST, incident_id)[0].answer["ts"]
    asked = mention("why?", thread_ts=thread)
    for _ in range(2):
        assert send(tocsin, asked).status_code == 200

    assert receiver.wait(POST, thread)[0].json["thread_ts"] == thread
    questions = [one for one in tocsin.get(incident_id)["messages"] if one["role"] == "user"]
    assert [(one["text"], one["by"]) for one in questions] == [("why?", f"Slack {DANA}")]


def test_mentions_during_a_review_are_each_answered_with_the_next_review(tocsin, receiver):
    told(tocsin, incident_id := tocsin.open("Pending", labels={"to": "bot", "fix": "restart"}))
    thread = receiver.sent(POST, incident_id)[0].answer["ts"]
    for count, question in enumerate(["is it the gondola?", "or the rudder?"], 1):
        send(tocsin, mention(question, thread_ts=thread))
        blocks = receiver.wait(POST, thread, count)[-1].json["blocks"]
        waiting = tocsin.until(incident_id, lambda now: now["review"])

        assert [block["text"]["text"] for block in blocks[1:3]] == [
            f"Slack {DANA} asked: {question}",
            waiting["messages"][-1]["text"],
        ]


def test_a_mention_elsewhere_is_a_question_if_its_author_is_listed(tocsin, receiver):
    send(tocsin, mention("is the zeppelin late?", user="U0STRANGER"))
    receiver.wait("/slack/api/chat.postEphemeral", "not among those who may ask")
    assert titled(tocsin, "zeppelin") == []

    send(tocsin, asked := mention("is the zeppelin late &amp; lost?"))
    assert receiver.wait(POST, "zeppelin")[0].json["thread_ts"] == asked["event"]["ts"]
    assert [one["title"] for one in titled(tocsin, "zeppelin")] == ["is the zeppelin late & lost?"]


def test_a_second_mention_before_the_first_is_answered_is_a_follow_up(stack):
    with Destinations() as slack:
        app = {"bot_token": BOT_TOKEN, "signing_secret": SIGNING_SECRET, "channel": "#ops"}
        app |= {"askers": [DANA], "api_url": f"{slack.url}/slack/api"}
        stack.start({"notifications": {"slack": {"bot": app}}}, workers=0)
        send(stack, first := mention("is the blimp late?"))
        [asked] = wait_for(lambda: titled(stack, "blimp"), "the question")
        send(stack, mention("the red blimp, I mean", thread_ts=first["event"]["ts"]))

        wait_for(lambda: stack.events(asked["id"], "message"), "the follow-up")
        assert len(titled(stack, "blimp")) == 1


def test_over_socket_mode_a_mention_is_acknowledged_and_answered(stack):
    acknowledged, asked = queue.Queue(), mention("is the airship late?")

    def slack_socket(connection):
        connection.send(json.dumps({"type": "hello"}))
        connection.send(json.dumps({"type": "events_api", "envelope_id": "e1", "payload": asked}))
        for message in connection:
            acknowledged.put(json.loads(message))

    with serve(slack_socket, "127.0.0.1", 0) as sockets, Destinations() as slack:
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        opened = {"ok": True, "url": f"ws://127.0.0.1:{sockets.socket.getsockname()[1]}/link?t=1"}
        json_type = {"Content-Type": "application/json"}
        slack.queue("/slack/api/apps.connections.open", (200, json.dumps(opened), json_type))
        app = {"bot_token": BOT_TOKEN, "app_token": "xapp-1", "channel": "#ops", "askers": [DANA]}
        stack.start(
            {"notifications": {"slack": {"bot": app | {"api_url": f"{slack.url}/slack/api"}}}}
        )

        assert acknowledged.get(timeout=60) == {"envelope_id": "e1"}
        assert slack.wait(POST, "airship")[0].json["thread_ts"] == asked["event"]["ts"]
        stack.api.kill()
