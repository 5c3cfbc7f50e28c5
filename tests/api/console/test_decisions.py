"""In Chromium: a press does what the person meant."""

import signal

import pytest
from playwright.sync_api import expect

from tests.api.console.test_browser import (
    SECRETS,
    model,
    press,
    receiver,
    stop_updates,
    tocsin,
    visit,
    waiting,
)
from tests.workers.support import send
from testsupport.model_server import answer
from testsupport.waiting import wait_for

__all__ = ["SECRETS", "model", "receiver", "tocsin"]


@pytest.fixture(autouse=True)
def _the_target_works(receiver):
    receiver.reply = lambda call: 200


@pytest.fixture
def fire(tocsin, monkeypatch):
    def as_intake(name, status="firing", **labels):
        with monkeypatch.context() as patch:
            patch.setitem(tocsin.http.headers, "Authorization", f"Bearer {SECRETS['intake']}")
            return send(tocsin, name, status, service="checkout", **labels)

    return as_intake


def postmortem(tocsin, incident_id):
    return tocsin.http.get(f"/v1/incidents/{incident_id}/postmortem").text


def opened(page, tocsin, incident):
    visit(page, tocsin, f"/incidents/{incident['id']}")
    return incident["id"]


def completed(tocsin, incident_id):
    return tocsin.until(incident_id, lambda now: now["status"] == "completed")


@pytest.mark.parametrize(("typed", "sent"), [('{"build": 7}', {"build": 7}), ("{}", {})])
def test_approve_runs_what_is_shown_and_keeps_the_edited_report_and_the_comment(
    page, tocsin, receiver, typed, sent
):
    incident_id = opened(page, tocsin, waiting(tocsin))
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Arguments, as JSON").fill(typed)
    page.get_by_text("Edit the report").click()
    page.get_by_label("Summary").fill("The pool ran dry.")
    page.get_by_label("Comment").fill("As agreed")
    press(page, "Approve")

    incident = completed(tocsin, incident_id)
    [call] = receiver.calls_for(incident_id)
    assert call.json["arguments"] == incident["actions"][0]["arguments"] == sent
    assert incident["report"]["summary"] == "The pool ran dry."
    assert incident["reviews"][-1]["decision"]["comment"] == "As agreed"


def test_reject_keeps_a_typed_correction(page, tocsin):
    incident_id = opened(page, tocsin, waiting(tocsin))
    page.get_by_text("Edit the report").click()
    page.get_by_label("Summary").fill("The pool ran dry.")
    press(page, "Reject")
    incident = completed(tocsin, incident_id)
    assert incident["report"]["summary"] == "The pool ran dry."
    assert incident["actions"][0]["status"] == "not_approved"


def test_the_page_says_why_it_takes_no_more_questions(page, tocsin):
    incident = waiting(tocsin)
    for number in range(3):
        tocsin.decide(incident, "request_info", comment=f"Why {number}?").raise_for_status()
        asked = number + 2
        incident = tocsin.until(incident["id"], lambda now, n=asked: len(now["reviews"]) == n)
    opened(page, tocsin, incident)
    expect(page.locator("#conversation")).to_contain_text("review.max_requests")


def test_saving_the_report_keeps_what_else_was_typed_and_refuses_a_blank_summary(page, tocsin):
    incident_id = opened(page, tocsin, waiting(tocsin))
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Arguments, as JSON").fill('{"build": 9}')
    page.get_by_label("Comment").fill("Half a thought")
    page.get_by_text("Edit the report").click()
    page.get_by_label("Summary").fill("   ")
    press(page, "Save the report")
    expect(page.locator("#decision output[role=alert]")).to_contain_text("cannot be left empty")

    page.get_by_label("Summary").fill("Edited.")
    press(page, "Save the report")
    expect(page.locator("#conclusion")).to_contain_text("edited by approver")
    expect(page.locator("#decisions")).to_contain_text("Report corrected by approver")
    expect(page.locator("#decisions")).to_contain_text("Summary: Edited.")
    expect(page.get_by_label("Arguments, as JSON")).to_have_value('{"build": 9}')
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")
    assert tocsin.get(incident_id)["actions"] == []


def test_what_was_typed_outlives_the_wait_for_a_worker_to_apply_an_edit(page, tocsin):
    incident = waiting(tocsin)
    opened(page, tocsin, incident)
    page.get_by_label("Comment").fill("Half a thought")
    [worker] = tocsin.workers
    worker.signal(signal.SIGSTOP)
    try:
        tocsin.decide(incident, "edit", report={"summary": "A colleague's words."})
        expect(page.get_by_label("Comment")).to_have_count(0)
    finally:
        worker.signal(signal.SIGCONT)
    expect(page.get_by_label("Comment")).to_have_value("Half a thought")
    press(page, "Reject")
    assert completed(tocsin, incident["id"])["reviews"][-1]["decision"]["comment"]


def replaced(tocsin, incident):
    def is_another(now):
        return now["review"] and now["review"]["id"] != incident["review"]["id"]

    return tocsin.until(incident["id"], is_another)["review"]["id"]


def edit_arguments(page, tocsin, incident, typed):
    opened(page, tocsin, incident)
    page.get_by_text("Edit the arguments").click()
    page.get_by_label("Arguments, as JSON").fill(typed)


def test_edited_arguments_outlive_a_rise_in_severity(page, tocsin, receiver, fire):
    incident = tocsin.settled(fire("CheckoutIsSlow", severity="low"), "waiting")
    edit_arguments(page, tocsin, incident, '{"build": 7}')
    fire("CheckoutIsSlow", severity="critical")
    expect(page.locator(f"#decision[action$='{replaced(tocsin, incident)}']")).to_be_visible()
    press(page, "Approve")
    completed(tocsin, incident["id"])
    assert [call.json["arguments"] for call in receiver.calls_for(incident["id"])] == [{"build": 7}]


def test_approve_is_refused_once_if_the_edits_were_for_another_question(page, tocsin, receiver):
    incident = waiting(tocsin)
    edit_arguments(page, tocsin, incident, '{"build": 7}')
    receiver.reply = lambda call: 504
    tocsin.decide(incident)
    expect(page.locator(f"#decision[action$='{replaced(tocsin, incident)}']")).to_be_visible()
    receiver.reply = lambda call: 200
    press(page, "Call it again")
    expect(page.locator("#decision output[role=alert]")).to_contain_text('{"build": 7}')
    assert len(receiver.calls_for(incident["id"])) == 1
    press(page, "Call it again")
    assert completed(tocsin, incident["id"])["actions"][0]["tries"] == 2


def test_a_second_persons_other_words_are_refused_and_not_dropped(tocsin):
    incident = waiting(tocsin)
    assert tocsin.decide(incident, "request_info", comment="Which pod?").status_code == 202
    assert tocsin.decide(incident, "request_info", comment="Which pod?").status_code == 202
    assert tocsin.decide(incident, "request_info", comment="Since when?").status_code == 409


def test_a_failed_action_is_flagged_and_can_be_called_again(page, tocsin, receiver):
    receiver.reply = lambda call: 400
    incident_id = opened(page, tocsin, waiting(tocsin))
    press(page, "Approve")
    expect(page.get_by_role("link", name="restart: failed")).to_be_visible()

    receiver.reply = lambda call: 200
    press(page, "Propose it again")
    press(page, "Approve")
    tocsin.until(incident_id, lambda now: now["actions"][0]["status"] == "succeeded")
    assert len(receiver.calls_for(incident_id)) == 2


def test_an_unknown_outcome_can_be_recorded_as_having_worked(page, tocsin, receiver):
    receiver.reply = lambda call: None
    incident_id = opened(page, tocsin, waiting(tocsin))
    press(page, "Approve")
    expect(page.get_by_role("button", name="Call it again")).to_be_visible()
    expect(page.get_by_role("region", name="Decision needed")).not_to_contain_text("reject")
    receiver.reply = lambda call: 400
    press(page, "Call it again")
    expect(page.get_by_role("region", name="Decision needed")).to_contain_text("may have worked")
    press(page, "It worked")

    assert completed(tocsin, incident_id)["actions"][0]["status"] == "succeeded"
    assert len(receiver.calls_for(incident_id)) == 2
    expect(page.locator("#timeline")).to_contain_text("Found to have worked by approver")
    assert "approver found that restart worked" in postmortem(tocsin, incident_id)


def test_resolving_asks_before_it_withdraws_an_action(page, tocsin):
    incident_id = opened(page, tocsin, waiting(tocsin))
    page.get_by_text("Resolve…").click()
    assert tocsin.get(incident_id)["alert_status"] == "firing"
    press(page, "Resolve and withdraw")
    assert completed(tocsin, incident_id)["actions"][0]["decision"] == "withdrawn"


def test_a_true_cause_is_never_a_verdict_and_outlives_a_second_press(page, tocsin):
    incident_id = opened(page, tocsin, tocsin.settled(tocsin.open("Quota exceeded")))
    page.get_by_label("True cause").fill("A runaway import")
    page.get_by_label("True cause").press("Enter")
    for _ in range(2):
        with page.expect_response("**/feedback") as sent:
            press(page, "Wrong")
        assert sent.value.request.post_data_json["correct"] is False
        expect(page.locator("#feedback")).to_contain_text("Marked wrong")
    assert tocsin.get(incident_id)["feedback"]["cause"] == "A runaway import"

    page.goto(f"{tocsin.url}/?q=quota")
    expect(page.locator("main")).to_contain_text("marked wrong")
    again = tocsin.settled(tocsin.open("Quota exceeded"))
    page.goto(f"{tocsin.url}/incidents/{again['id']}")
    expect(page.locator(f"#evidence a[href$='/incidents/{incident_id}']")).to_be_visible()


def test_a_verdict_does_not_pass_to_the_report_that_replaced_its_own(page, tocsin, model):
    incident_id = opened(page, tocsin, tocsin.settled(tocsin.open("help", question=True)))
    press(page, "Correct")
    expect(page.locator("#feedback")).to_contain_text("Marked correct")
    model.queue(answer(summary="Restart it."))
    page.get_by_label("Follow-up question").fill("checkout is slow")
    press(page, "Ask")
    expect(page.locator("#feedback")).to_contain_text("An earlier report was judged")
    assert tocsin.get(incident_id)["feedback"]["outdated"]


def test_a_fork_of_a_forced_fork_goes_as_the_router_decides(page, tocsin):
    origin = tocsin.settled(tocsin.open("Queue is long"))
    forced = tocsin.post(f"/v1/incidents/{origin['id']}/forks", changes={"route": "none"})["id"]
    tocsin.settled(forced)
    visit(page, tocsin, f"/incidents/{forced}/history")
    press(page, "Fork")
    expect(
        page.get_by_role("link", name="Forked from another incident by approver")
    ).to_be_visible()
    assert tocsin.settled(page.url.rpartition("/")[2])["route"] == origin["route"] == "cheap"


def test_a_fork_from_the_last_checkpoint_has_the_edited_report_and_no_follow_ups_answer(tocsin):
    incident = waiting(tocsin)
    tocsin.decide(incident, "edit", report={"summary": "Edited."})
    incident = tocsin.until(incident["id"], lambda now: now["review"] and len(now["reviews"]) == 2)
    tocsin.decide(incident, "reject")
    path = f"/v1/incidents/{completed(tocsin, incident['id'])['id']}"
    tocsin.post(f"{path}/messages", text="and now?")
    tocsin.until(incident["id"], lambda now: len(now["messages"]) == 2 and now["ended_at"])

    last = tocsin.http.get(f"{path}/checkpoints").json()["items"][-1]["id"]
    fork = tocsin.settled(tocsin.post(f"{path}/forks", checkpoint_id=last)["id"])
    assert fork["report"]["summary"] == "Edited."


def test_an_approval_does_not_outlive_a_cancel(tocsin, receiver):
    incident = waiting(tocsin)
    wait_for(lambda: not tocsin.redis.client.zcard("tocsin:leases"), "the worker to be idle")
    tocsin.workers.pop().terminate()
    tocsin.decide(incident)
    for command in ("cancel", "retry"):
        tocsin.post(f"/v1/incidents/{incident['id']}/{command}")
    tocsin.add_worker()

    assert tocsin.settled(incident["id"], "waiting")["review"]["id"] != incident["review"]["id"]
    assert receiver.calls_for(incident["id"]) == []


def test_decisions_say_which_pod_they_were_about_and_why_one_lapsed(page, tocsin, fire):
    incident = tocsin.settled(fire("PodStalls", pod="checkout-0"), "waiting")
    fire("PodStalls", pod="checkout-1")
    tocsin.decide(incident)
    incident_id = completed(tocsin, incident["id"])["id"]
    fire("PodStalls", "resolved", pod="checkout-0")
    opened(page, tocsin, incident)
    for told in ("restart for pod=checkout-0", "approved by approver", "its alert has cleared"):
        expect(page.locator("#decisions")).to_contain_text(told)
    expect(page.locator("#status")).to_have_text("second look due")
    assert "approver approved restart for pod=checkout-0" in postmortem(tocsin, incident_id)
    page.goto(tocsin.url)
    status = page.locator(f"#incident-{incident_id} .dot")
    expect(status).to_have_text("second look due")
    fire("PodStalls", "resolved", pod="checkout-1")
    expect(status).to_have_text("completed")

    incident = waiting(tocsin)
    tocsin.post(f"/v1/incidents/{incident['id']}/resolve")
    page.goto(f"{tocsin.url}/incidents/{incident['id']}")
    expect(page.locator("#decisions")).to_contain_text("withdrawn, because its alert resolved")


def test_a_press_is_refused_once_another_tab_has_signed_in_as_someone_else(page, tocsin):
    incident = waiting(tocsin)
    stop_updates(page)
    opened(page, tocsin, incident)
    expect(page.locator("#connection")).to_have_text("Live")
    page.request.post(f"{tocsin.url}/sign-in", form={"token": SECRETS["admin"]})
    press(page, "Approve")
    expect(page.locator("#decision output[role=alert]")).to_contain_text("now signed in as admin")
    expect(page.get_by_role("banner")).to_contain_text("admin · admin")
    press(page, "Reject")
    expect(page.locator("#decisions")).to_contain_text("Rejected by admin")
