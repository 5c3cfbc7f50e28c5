"""Chromium against real Redis, API and worker processes."""

import json
import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from cli.samples import warehouse
from tests.api.console.diagnosed import diagnosed, store
from testsupport.browser import watched_page
from testsupport.model_server import ModelServer, answer
from testsupport.receiver import Receiver
from testsupport.stack import AT_REST, Stack
from testsupport.waiting import wait_for

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
# Leaves the event stream as the only way in which a page hears of a change.
NO_POLLING = "window.setInterval = () => 0"
SECRETS = {role: f"{role}-0123456789abcdef" for role in ("intake", "viewer", "approver", "admin")}


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory, receiver, model):
    folder = tmp_path_factory.mktemp("console")
    (folder / "runbooks").mkdir()
    (folder / "runbooks" / "checkout.md").write_text(
        "# Checkout is slow\n\nThe pool is stuck.\n\n## Mitigation\n\n1. Restart checkout.\n"
    )
    restart = {
        "url": f"{receiver.url}/restart",
        "match": {"service": "checkout"},
        "arguments": {"build": 1},
        "parameters": {"type": "object", "properties": {"build": {"type": "integer"}}},
    }
    chat = {"url": f"{receiver.url}/chat", "match": {"team": "unreachable"}}
    with Stack(folder) as stack:
        stack.data_incident = warehouse.build(folder)
        stack.http.headers["Authorization"] = f"Bearer {SECRETS['approver']}"
        yield stack.start(
            {
                "jaeger_url": "https://jaeger.example.com/",
                "tokens": [{"name": r, "role": r, "secret": s} for r, s in SECRETS.items()],
                "models": model.models(),
                "runbooks": {"dir": "runbooks"},
                "warehouses": {"main": {"url": f"sqlite:///{folder}/warehouse.db"}},
                "actions": {"restart": restart},
                "notifications": {"webhooks": {"chat": chat}},
            }
        )


@pytest.fixture(autouse=True)
def _leave_nothing_running(tocsin):
    """It would take the answer that the next test queues for the model."""
    yield
    wait_for(lambda: all(one["status"] in AT_REST for one in listed(tocsin)), "a rest")


def listed(tocsin):
    return tocsin.http.get("/v1/incidents").raise_for_status().json()["items"]


def visit(page, tocsin, path, role="approver"):
    """Returns without waiting for the page's scripts, as a person would."""
    page.goto(tocsin.url + path)
    page.get_by_label("Token").fill(SECRETS[role])
    page.get_by_role("button", name="Sign in").click()


@contextmanager
def held_back(page, ending):
    """Requests for this are made within the block, and answered after it."""
    pattern, held, holding = re.compile(f"/({ending})$"), [], True
    page.route(pattern, lambda request: held.append(request) if holding else request.continue_())
    with page.expect_request(pattern):
        yield
    holding = False
    for request in held:
        request.continue_()


def waiting(tocsin, title="Checkout is slow", **fields):
    return tocsin.settled(tocsin.open(title, labels={"service": "checkout"}, **fields), "waiting")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def stop_updates(page):
    """The page is then fetched again only after a press, or by `update`."""
    page.route("**/events*", lambda stream: None)
    page.add_init_script(NO_POLLING)


def update(page):
    with page.expect_request_finished(lambda request: request.resource_type == "fetch"):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def middle(button):
    box = button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def posts_of(page):
    """Grows by the last word of each address that the page posts to."""
    sent = []
    page.on("request", lambda r: r.method == "POST" and sent.append(r.url.rpartition("/")[2]))
    return sent


def test_from_the_list_to_an_approval_and_a_follow_up_with_markup_shown_as_text(
    page, tocsin, receiver, model
):
    visit(page, tocsin, "/")
    expect(page.get_by_role("heading", name="Incidents", exact=True)).to_be_visible()
    model.queue(answer(summary=f"The model says {MARKUP}"))
    title = f"Checkout is slow {MARKUP}"
    labels = {"alertname": "CheckoutIsSlow", "service": "checkout", MARKUP: MARKUP}
    labels["runbook_url"] = "javascript:alert(3)"
    incident = tocsin.open(title, description=f"{MARKUP} https://wiki.example.com/x", labels=labels)

    page.get_by_role("region", name="Waiting for a decision").get_by_text(title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    expect(page.get_by_role("region", name="Conclusion")).to_contain_text(f"says {MARKUP}")
    expect(page.get_by_role("link", name="https://wiki.example.com/x")).to_be_visible()

    page.get_by_label("Comment").fill(MARKUP)
    page.get_by_label("Comment").press("Enter")
    assert tocsin.get(incident)["status"] == "waiting"
    press(page, "Approve")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#decisions")).to_contain_text("Approved by approver")
    expect(page.locator("#decisions")).to_contain_text("succeeded")
    assert len(receiver.calls_for(incident)) == 1

    model.queue(answer(summary="It began at noon."))
    page.get_by_label("Follow-up question").fill(f"When did checkout slow down? {MARKUP}")
    press(page, "Ask")
    expect(page.get_by_role("log")).to_contain_text("It began at noon.")
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    expect(page.get_by_label("Follow-up question")).to_have_value("")
    expect(page.locator("main img, main script, a[href^='javascript']")).to_have_count(0)


def test_a_data_incident_draws_its_evidence_and_fits_a_phone(page, tocsin):
    incident = tocsin.settled(tocsin.open(**tocsin.data_incident))
    visit(page, tocsin, f"/incidents/{incident['id']}")

    expect(page.locator("#change")).to_contain_text("No change to load_marketplace_orders")
    page.locator("#citations a").first.click()
    cited = page.locator(":target")
    expect(cited).to_contain_text("proves the cause")
    expect(cited.locator(".node.bad")).to_contain_text(["marketplace_orders", "app_orders"])
    expect(page.get_by_role("img", name=re.compile("revenue, by day, onset"))).to_be_visible()
    expect(page.locator(".measures").first).to_contain_text(re.compile(r"file\s*80\s*table\s*5"))
    expect(page.get_by_role("img", name="Path through the graph")).to_have_accessible_name(
        re.compile("data, .*route_model, conclude, verify, draft, report")
    )
    expect(page.get_by_role("link", name="Trace in Jaeger")).to_have_attribute(
        "href", f"https://jaeger.example.com/trace/{incident['trace_id']}"
    )

    page.get_by_label("True cause").fill("A new currency")
    press(page, "Wrong")
    expect(page.locator("#feedback")).to_contain_text("Marked wrong by approver")
    assert tocsin.get(incident["id"])["feedback"]["cause"] == "A new currency"

    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/", f"/incidents/{incident['id']}", f"/incidents/{incident['id']}/history"):
        page.goto(tocsin.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_the_diagnosis_its_leads_and_any_sources_exhibits_are_drawn(page, tocsin):
    incident = tocsin.settled(tocsin.open("Checkout fails"))
    store(tocsin, incident["id"], **diagnosed(MARKUP))
    visit(page, tocsin, "/")
    expect(page.locator(f"#incident-{incident['id']}")).to_contain_text("cart: out of memory")

    page.goto(f"{tocsin.url}/incidents/{incident['id']}")
    expect(page.locator("#diagnosis")).to_contain_text("cart: out of memorysince 2026-03-01 10:12")
    expect(page.locator("#leads li")).to_contain_text("redis: slow")
    expect(page.get_by_role("img", name="memory of cart, times in UTC, onset")).to_be_visible()
    expect(page.locator(".tainted > .node b")).to_have_text(["checkout", "cart"])
    expect(page.locator(".diff dd").first).to_have_text("256Mi64Mi")
    expect(page.locator(".measures")).to_contain_text(re.compile(r"before\s*0.02 s\s*now\s*2 s"))
    expect(page.get_by_role("cell", name="1,204")).to_be_visible()
    expect(page.locator("figure pre")).to_contain_text(MARKUP)
    expect(page.get_by_role("link", name="The slowest trace")).to_be_visible()
    expect(page.locator("main img, main script, a[href^='javascript']")).to_have_count(0)

    replaced = page.locator("#superseded .finding")
    expect(replaced).to_be_hidden()
    page.get_by_role("link", name="since replaced").click()
    expect(replaced).to_be_visible()

    page.get_by_label("True cause").fill("A leak in redis")
    press(page, "Wrong")
    expect(page.locator("#feedback")).to_contain_text("Marked wrong")
    assert tocsin.http.get("/v1/causes").json()["items"][0]["mistaken_component"] == "cart"


def test_edits_are_sent_exactly_and_saving_the_report_approves_nothing(page, tocsin, receiver):
    incident = waiting(tocsin)
    visit(page, tocsin, f"/incidents/{incident['id']}")
    page.get_by_text("Edit the report").click()
    page.get_by_label("Steps, one a line").fill("Drain.\n\nRestart.")
    press(page, "Save the report")
    expect(page.locator("#next-steps li")).to_have_text(["Drain.", "Restart."])
    assert receiver.calls_for(incident["id"]) == []

    page.get_by_text("Edit the arguments").click()
    for text, refusal in (("{", "not valid JSON"), ('{"build": "new"}', "integer")):
        page.get_by_label("Arguments, as JSON").fill(text)
        press(page, "Approve")
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    page.get_by_label("Arguments, as JSON").fill('{"build": 9007199254740993}')
    press(page, "Approve")
    expect(page.locator("#status")).to_have_text("completed")
    [call] = receiver.calls_for(incident["id"])
    assert call.json["arguments"] == {"build": 9007199254740993}


def test_whoever_decides_second_is_told_that_it_did_not_count(page, tocsin):
    incident = waiting(tocsin)
    stop_updates(page)
    visit(page, tocsin, f"/incidents/{incident['id']}")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    tocsin.decide(incident, "reject").raise_for_status()
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("Not done: this review is closed: reject")
    expect(page.locator("#decisions")).to_contain_text("Rejected by approver")


def test_a_press_counts_while_the_pages_modules_are_still_on_their_way(page, tocsin):
    incident = waiting(tocsin)
    with held_back(page, "incident.js|live.js"):
        visit(page, tocsin, f"/incidents/{incident['id']}")
        with page.expect_response("**/reviews/*") as decision:
            press(page, "Reject")
        assert decision.value.status == 202
    expect(page.locator("#decisions")).to_contain_text("Rejected by approver")

    tocsin.open("Okapi sighted", severity="info")
    with held_back(page, "listing.js"):
        page.get_by_role("link", name="Incidents").click()
        page.get_by_label("Search", exact=True).fill("okapi")
    expect(page.locator("a.incident")).to_have_text(["Okapi sighted"])


def test_no_button_is_offered_without_the_script_that_sends_it(page, tocsin):
    incident = waiting(tocsin)
    path = f"/incidents/{incident['id']}"
    visit(page, tocsin, path)
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.locator("#no-script")).to_be_hidden()

    with held_back(page, "forms.js"):
        page.reload(wait_until="commit")
        expect(page.locator("script[src$='forms.js']")).to_be_attached()
        assert page.evaluate("document.body") is None
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()

    page.route("**/forms.js", lambda script: script.abort())
    for address in ("/", path, f"{path}/history"):
        page.goto(tocsin.url + address)
        expect(page.get_by_text("This page can only be read.")).to_be_visible()
        expect(page.locator("main").get_by_role("button")).to_have_count(0)
        methods = page.locator("[data-json]").evaluate_all("forms => forms.map(f => f.method)")
        assert set(methods) == {"dialog"}


def test_a_press_counts_though_an_update_would_move_its_button(page, tocsin):
    incident = waiting(tocsin)
    stop_updates(page)
    visit(page, tocsin, f"/incidents/{incident['id']}")
    expect(page.locator("#connection")).to_have_text("Live")
    tocsin.post(f"/v1/incidents/{incident['id']}/feedback", correct=False, cause="Long. " * 150)
    page.get_by_role("button", name="Reject").hover()
    page.mouse.down()
    update(page)
    page.mouse.up()
    expect(page.locator("#decisions")).to_contain_text("Rejected by approver")


def test_the_second_click_on_cancel_does_not_press_the_retry_that_replaces_it(page, tocsin):
    visit(page, tocsin, f"/incidents/{waiting(tocsin)['id']}")
    expect(page.locator("#connection")).to_have_text("Live")
    sent, devtools = posts_of(page), page.context.new_cdp_session(page)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    press(page, "Cancel")
    page.mouse.click(*middle(page.get_by_role("button", name="Retry")))
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 1})
    press(page, "Resolve")
    expect(page.locator("#timeline")).to_contain_text("Alerts resolved")
    assert sent == ["cancel", "resolve"]


def test_the_page_says_so_and_lives_on_when_something_else_answers_for_tocsin(page, tocsin):
    stop_updates(page)
    visit(page, tocsin, "/")
    expect(page.locator("#connection")).to_have_text("Live")
    page.route(f"{tocsin.url}/", lambda request: request.fulfill(body="Back soon"))
    update(page)
    expect(page.locator("#connection")).to_have_text("Reconnecting…")
    page.route(f"{tocsin.url}/", lambda request: request.continue_())
    update(page)
    expect(page.locator("#connection")).to_have_text("Live")


def test_a_fork_from_the_history_takes_the_chosen_route_and_is_made_once(page, tocsin):
    original = tocsin.settled(tocsin.open("Checkout is slow tonight"))
    visit(page, tocsin, f"/incidents/{original['id']}")
    page.get_by_role("link", name="History", exact=True).click()
    page.get_by_role("combobox", name="Route").select_option("none")
    sent = posts_of(page)
    # The second press comes after the answer, as the page is being left.
    fork = page.get_by_role("button", name="Fork")
    fork.evaluate("b => navigation.addEventListener('navigate', () => setTimeout(() => b.click()))")
    fork.click()
    expect(page.get_by_role("link", name="Forked from")).to_be_visible()
    expect(page.locator("#conclusion")).to_contain_text("written by code")
    assert (original["route"], sent) == ("cheap", ["forks"])


def test_the_list_is_searched_by_keyboard_and_takes_a_question(page, tocsin):
    for severity in ("low", "info"):
        tocsin.open(f"Zebra crossing {severity}", severity=severity)
    visit(page, tocsin, "/")
    expect(page.locator("#connection")).to_have_text("Live")
    page.keyboard.press("/")
    page.keyboard.type("zebra")
    expect(page.locator("a.incident")).to_have_text(["Zebra crossing info", "Zebra crossing low"])
    page.get_by_role("combobox", name="Severity").select_option("low")
    expect(page).to_have_url(f"{tocsin.url}/?q=zebra&severity=low")
    expect(page.locator("a.incident")).to_have_text(["Zebra crossing low"])
    page.get_by_role("heading", name="Incidents", exact=True).click()
    page.keyboard.press("j")
    expect(page.locator("a.incident")).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.press("Escape")
    expect(page).to_have_url(f"{tocsin.url}/?severity=low")

    page.get_by_label("Ask a question").fill("Why is checkout slow?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Why is checkout slow?")
    assert tocsin.get(page.url.rpartition("/")[2])["asked"]


def test_a_viewer_reads_without_scripts_is_offered_no_decision_and_signs_out(browser, tocsin):
    incident = waiting(tocsin)
    with watched_page(browser, java_script_enabled=False) as page:
        visit(page, tocsin, f"/incidents/{incident['id']}", "intake")
        expect(page.get_by_role("alert")).to_contain_text("this needs viewer")
        page.get_by_label("Token").fill(SECRETS["viewer"])
        press(page, "Sign in")
        expect(page.get_by_role("region", name="Decision needed")).to_contain_text("Run restart?")
        expect(page.locator("main button, main input")).to_have_count(0)
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto(tocsin.url)
        expect(page.get_by_label("Token")).to_be_visible()


def test_a_notification_that_failed_is_shown_with_its_reason_and_sent_again(page, tocsin, receiver):
    answers = [410]
    receiver.reply = lambda call: answers.pop() if answers else 200
    incident = tocsin.open("Checkout is slow, tell someone", labels={"team": "unreachable"})
    visit(page, tocsin, f"/incidents/{incident}")
    deliveries = page.get_by_role("region", name="Notifications")
    expect(deliveries).to_contain_text("410")

    press(page, "Send again")
    expect(deliveries).to_contain_text("delivered")
    expect(deliveries.get_by_role("button")).to_have_count(0)
    story = "Could not send the report.*410.*Resend requested by approver.*Sent the report"
    expect(page.locator("#timeline")).to_contain_text(re.compile(story, re.S))


def test_the_list_says_that_no_model_answered_only_once_that_is_so(page, tocsin, model):
    held = model.hold()
    incident = tocsin.open("Checkout is slow, and so is the model")
    try:
        assert held.arrived.wait(60)
        tocsin.until(incident, lambda now: now["route"])
        visit(page, tocsin, "/")
        row = page.locator(f"#incident-{incident}")
        expect(row).to_contain_text("cheap")
        assert "→" not in row.inner_text()
    finally:
        held.release()
    tocsin.settled(incident)
    store(tocsin, incident, final_route="none")
    expect(row).to_contain_text("cheap → none")


def test_the_timeline_names_the_day_when_it_changes(page, tocsin):
    incident = tocsin.settled(tocsin.open("Checkout is slow for days"))["id"]
    later = {"type": "cancel_asked", "at": 4_102_444_800_000}
    events = f"tocsin:incident:{incident}:events"
    tocsin.redis.client.rpush(events, json.dumps(later), json.dumps(later))
    visit(page, tocsin, f"/incidents/{incident}")
    expect(page.locator("#timeline")).to_contain_text(re.compile(r"2100-01-01\s*00:00:00"))
    expect(page.locator("#timeline").get_by_text("2100-01-01")).to_have_count(1)


def test_the_page_outlives_the_api_and_a_worker_and_keeps_what_was_typed(page, tocsin, model):
    page.add_init_script(NO_POLLING)
    held = model.hold()
    incident = tocsin.open("Checkout is slow again")
    assert held.arrived.wait(60)
    visit(page, tocsin, f"/incidents/{incident}")
    expect(page.locator(".diagram [data-state=running]")).to_contain_text("diagnose")
    question = page.get_by_label("Follow-up question")
    question.fill("half a thought")
    expect(page.locator("#connection")).to_have_text("Live")

    tocsin.api.kill()
    expect(page.locator("#connection")).to_have_text("Reconnecting…")
    tocsin.holder(incident).kill()
    with page.expect_response(re.compile("/events"), timeout=150_000):
        tocsin.start_api()
    expect(page.get_by_text("No worker is running.")).to_be_visible()
    tocsin.add_worker()

    expect(page.locator("#status")).to_have_text("completed")
    story = (
        r"diagnose cut off.*Worker (was lost|went silent).*Taken over.*\d+ in, \d+ out.*Completed"
    )
    expect(page.locator("#timeline")).to_contain_text(re.compile(story, re.S))
    expect(page.locator("#connection")).to_have_text("Live")
    expect(question).to_have_value("half a thought")
    expect(question).to_be_focused()
