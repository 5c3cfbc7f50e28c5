"""In Chromium: nothing that a person must read or press is cut off, whatever its name."""

import pytest
from playwright.sync_api import expect

from tests.api.console.test_browser import press, receiver, stop_updates, update, waiting
from tests.api.console.test_pages import join
from tests.workers.support import send
from testsupport.stack import Stack

__all__ = ["receiver"]

DESKTOP, TABLET, PHONE = 1280, 768, 390
LONG = "restart_the_settlement_workers_of_payments_in_europe_west4_canary_7d9f8b6c5d_x2k4p"
PERSON = "alexandra.konstantinopoulou@platform-engineering.example.com"
SECRET = "admin-0123456789abcdef"
# The texts of those that reach beyond the window, or beyond a box that clips them.
CUT_OFF = """all => all.filter(one => {
  const own = one.getBoundingClientRect();
  for (let box = one.parentElement; box; box = box.parentElement) {
    if (box.parentElement && getComputedStyle(box).overflowX === "visible") continue;
    const { left, right } = box.getBoundingClientRect();
    if (own.left < left - 1 || own.right > right + 1) return true;
  }
}).map(one => one.textContent)"""


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory, receiver):
    receiver.reply = lambda call: 400
    with Stack(tmp_path_factory.mktemp("layout")) as stack:
        stack.http.headers["Authorization"] = f"Bearer {SECRET}"
        yield stack.start(
            {
                "jaeger_url": "https://jaeger.example.com/",
                "tokens": [{"name": PERSON, "role": "admin", "secret": SECRET}],
                "actions": {LONG[:60]: {"url": receiver.url, "match": {"service": "checkout"}}},
            }
        )


def show(page, tocsin, path):
    page.request.post(f"{tocsin.url}/sign-in", form={"token": SECRET})
    page.goto(tocsin.url + path)


def assert_whole(page, selector):
    expect(page.locator(selector).first).to_be_visible()
    for width in (DESKTOP, TABLET, PHONE):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(selector).evaluate_all(CUT_OFF) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_failed_action_is_flagged_whole_in_the_list_and_on_its_page(page, tocsin):
    incident = waiting(tocsin)
    tocsin.decide(incident).raise_for_status()
    tocsin.until(incident["id"], lambda now: now["status"] == "completed")
    show(page, tocsin, "/")
    assert_whole(page, f"#incident-{incident['id']} .badge.bad")
    show(page, tocsin, f"/incidents/{incident['id']}")
    assert_whole(page, ".masthead .badge.bad")


def test_a_long_search_is_marked_whole_on_its_alert(page, tocsin):
    [incident] = {send(tocsin, "Lag", service="lag", pod=pod) for pod in (LONG, "other")}
    show(page, tocsin, f"/incidents/{incident}?q=pod%3D{LONG}")
    assert_whole(page, "#alerts .badge")


def test_the_members_of_an_outage_keep_their_labels_and_severity_in_the_list(page, tocsin):
    leader, *members = [send(tocsin, "Down", service=f"{LONG}{n}") for n in range(3)]
    for one in (leader, *members):
        tocsin.settled(one)
    join(tocsin, leader, members)
    show(page, tocsin, "/")
    page.get_by_text("2 more incidents in this outage").click()
    assert_whole(page, ".outage li > *")


def test_the_question_before_a_resolve_opens_within_the_window(page, tocsin):
    show(page, tocsin, f"/incidents/{waiting(tocsin)['id']}")
    page.get_by_text("Resolve…").click()
    assert_whole(page, "#confirm-resolve .card")
    press(page, "Resolve and withdraw")
    expect(page.locator("#decisions")).to_contain_text("withdrawn")


@pytest.mark.parametrize("trouble", ["Reconnecting…", "Signed out: reload"])
def test_the_bar_has_room_for_a_long_name_and_a_lost_connection(page, tocsin, trouble):
    stop_updates(page)
    show(page, tocsin, "/")
    expect(page.locator("#connection")).to_have_text("Live")
    if trouble == "Reconnecting…":
        page.route(f"{tocsin.url}/", lambda request: request.fulfill(status=502))
    else:
        page.context.clear_cookies()
    update(page)
    expect(page.locator("#connection")).to_have_text(trouble)
    assert_whole(page, ".bar :is(a, button, #connection)")


def test_the_costs_show_every_outcome_of_a_step(page, tocsin):
    waiting(tocsin)
    show(page, tocsin, "/costs")
    assert_whole(page, ".heat :is(th, td)")
