import json
import re
import time
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from domain.errors import BadSettings
from infra.notify.blocks import digest_message, escaped, notice_message
from infra.notify.notices import Notice, pause_asked
from infra.settings import settings_from
from tests.infra.notify.destinations import slack_would_take
from tests.infra.notify.test_slack import buttons

SETTINGS = settings_from({})
HOSTILE = st.lists(
    st.sampled_from(
        ["<!here>", "<https://a|b>", "&", "&amp;", ";", " ", "\n", "é" * 700, "<" * 900]
    ),
    max_size=8,
).map("".join)


def notice(text, kind="review", arguments=None):
    """With this text wherever an outsider's words can be."""
    action = {"name": "restart", "target": "POST somewhere", "arguments": arguments or {}}
    review = {"id": "1", "question": f"Run? {text}", "action": action}
    review["expires_at"] = "2030-01-01T00:00:00.000Z"
    report = {"summary": text, "cause": f"{text}!", "basis": "likely", "citations": []}
    report |= {"written_by": "sol", "quote": {"text": text, "finding": "a"}}
    incident = {
        "id": "01ABC",
        "title": text,
        "severity": "high",
        "status": "waiting",
        "error": text,
        "alert_count": 1,
        "firing_count": 1,
        "alerts": [],
        "members": [],
        "part_of": None,
        "labels": {},
        "alert_status": "firing",
        "review": review,
        "reviews": [review],
        "report": report | {"steps": [text] * 9, "unchecked": [text], "question_back": text},
        "findings": [{"id": "a", "summary": f"?{text}"}],
        "actions": [{"name": "restart", "status": "failed", "detail": text}],
        "messages": [
            {"id": name, "text": text, "by": text} for name in ("turn-1", "turn-1-answer")
        ],
    }
    return Notice({"kind": kind, "key": "1"}, incident)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(HOSTILE, st.sampled_from(["review", "report", "answer", "failed"]))
def test_any_text_makes_a_message_that_slack_takes_and_that_has_only_our_markup(text, kind):
    one = notice(text, kind, {"reason": text})
    for message in (notice_message(one, SETTINGS, buttons=True), digest_message([one], SETTINGS)):
        assert slack_would_take(message)
        assert re.findall(r"<(?!!date\^)", json.dumps(message)) == []


@settings(derandomize=True, max_examples=200)
@given(st.text("&<>;a", max_size=12), st.integers(1, 20))
def test_cutting_never_splits_an_entity(text, most):
    cut = escaped(text, most)
    assert len(cut) <= most
    assert re.fullmatch(r"(&amp;|&lt;|&gt;|[;a])*…?", cut)


def test_a_models_cause_says_whose_it_is_and_what_it_rests_on():
    message = notice_message(notice("pool is full", "report"), SETTINGS, buttons=False)
    assert "Named by the model sol, from “pool is full”" in json.dumps(message, ensure_ascii=False)


def test_an_action_too_long_to_show_cannot_be_approved_in_slack():
    short, long = (notice("", arguments={"sql": "x" * size}) for size in (2000, 4000))

    assert set(buttons(notice_message(short, SETTINGS, buttons=True))) == {"approve", "reject"}
    assert set(buttons(notice_message(long, SETTINGS, buttons=True))) == {"reject"}


def test_a_message_opens_with_the_diagnosis_and_leaves_out_what_does_not_bear_on_it():
    one = notice("Its limit is 64Mi.", "report")
    one.incident.update(review=None, error=None)
    one.incident["report"] |= {
        "diagnosis": {"component": "cart", "kind": "oom", "since": None, "change": None},
        "suspects": [{"component": "redis", "kind": "slow", "reason": "It took 2 s."}],
    }
    one.incident["findings"] += [
        {"id": "b", "summary": "An earlier look blamed checkout.", "superseded": True},
        {"id": "c", "summary": "The mailer always fails.", "claim": {"component": "mailer"}},
    ]

    blocks = notice_message(one, SETTINGS, buttons=True)["blocks"]

    texts = [block["text"]["text"] for block in blocks if block["type"] == "section"]
    assert texts[0] == "Diagnosis (likely): cart: out of memory"
    assert "Other leads:\n• redis: slow. It took 2 s." in texts
    assert not re.search("checkout|mailer", str(texts))
    assert texts[0] in json.dumps(digest_message([one], SETTINGS))


def test_a_digest_lists_a_critical_incident_however_many_milder_ones_wait():
    notices = [notice(f"mild {number}") for number in range(20)]
    for number, one in enumerate(notices):
        one.incident["id"] = str(number)
    notices[-1].incident.update(title="grave", severity="critical", status="completed")

    assert "[critical] grave" in json.dumps(digest_message(notices, SETTINGS))


def test_retry_after_is_read_in_both_forms_and_within_reason():
    headers = ["7", None, "soon", "-3", "²", "9" * 5000, "999999", formatdate(0, usegmt=True)]

    assert [pause_asked(header) for header in headers] == [7, 0, 0, 0, 0, 0, 3600, 0]
    assert 60 < pause_asked(formatdate(time.time() + 120, usegmt=True)) <= 120


@pytest.mark.parametrize(
    ("kind", "values", "advice"),
    [
        ("webhooks", {"url": "hooks.example.com/s3cret"}, "http://"),
        ("webhooks", {"url": "https://example.com:s3cret/"}, "http://"),
        ("webhooks", {"url": "https://example.com", "secret": "s3cret"}, "whsec_"),
        ("webhooks", {"url": "https://example.com", "headers": {"A": "s3cret\nB: c"}}, "one line"),
        ("webhooks", {"url": "https://example.com", "events": ["reprot"]}, "'report'"),
        ("slack", {}, "webhook_url"),
        ("slack", {"bot_token": "s3cret"}, "channel"),
        ("slack", {"bot_token": "s3cret", "channel": "C1", "approvers": ["U1"]}, "signing_secret"),
        ("slack", {"bot_token": "s3cret", "channel": "C1", "approvers": ["@dana"]}, "member id"),
    ],
)
def test_wrong_settings_say_how_to_mend_them_and_quote_no_secret(kind, values, advice):
    with pytest.raises(BadSettings, match=f"notifications.{kind}.ops") as raised:
        settings_from({"notifications": {kind: {"ops": values}}})

    assert advice in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_a_secret_label_of_several_words_is_hidden_whole():
    told = notice("Down")
    alerts = [{"status": "firing", "labels": {"password": f"{n} horse"}} for n in "xy"]
    told.incident.update(alert_count=2, alerts=alerts)

    assert "horse" not in json.dumps(notice_message(told, SETTINGS, buttons=False))
