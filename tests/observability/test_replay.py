import json
import re
import signal
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from domain.errors import Conflict
from tests.observability.site import command, runbooks, scrape, tocsin
from testsupport.model_server import ModelServer, answer, error
from testsupport.stack import Stack
from testsupport.waiting import wait_for

CAUSES = ("An expired certificate", "The connection pool was exhausted", "A full disk on db-2")
CASES = 12


def script(request):
    if "You grade" in request.text:
        wrong = "Report's cause: Sunspots" in request.text
        return f'```json\n{{"why": "Scripted.", "right": {json.dumps(not wrong)}}}\n```'
    if request.model == "down":
        return error(503)
    cause = CAUSES[int(re.search(r"case=(\d+)", request.text)[1]) % len(CAUSES)]
    said = f"{cause}, it seems." if request.model == "good" else "Sunspots."
    return answer(cause=said, cites_all=True)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Labelled incidents whose action and notification would go to `outside`."""
    folder = tmp_path_factory.mktemp("team")
    with ModelServer(script) as server, ModelServer() as outside, Stack(folder) as stack:
        outside.script = lambda request: error(200)
        variants = {
            name: {
                "models": {"cheap": {"model": name, "input_price": price, "output_price": price}}
            }
            for name, price in {"good": 2, "bad": 0.1, "down": 1}.items()
        }
        settings = {
            **runbooks(stack),
            "models": {**server.models(), "retries": 0},
            "experiments": {"variants": variants},
            "actions": {
                "restart": {
                    "url": outside.url,
                    "match": {"case": "~.+"},
                    "auto_approve_up_to": "high",
                }
            },
            "notifications": {"webhooks": {"team": {"url": outside.url, "events": ["report"]}}},
        }
        stack.start(settings)
        # A cause must cite a measurement.
        stack.post("/v1/changes", service="checkout", summary="v42")
        labels = ({"case": str(number), "service": "checkout"} for number in range(CASES + 1))
        ids = [stack.open(labels=own) for own in labels]
        for each in ids:
            stack.settled(each)
        for number, each in enumerate(ids[:CASES]):
            stack.post(f"/v1/incidents/{each}/feedback", correct=False, cause=CAUSES[number % 3])
        wait_for(lambda: len(outside.requests) == 2 * len(ids), "the actions and notifications")
        yield SimpleNamespace(
            stack=stack, server=server, outside=outside, settings=settings, ids=ids
        )


def replay(team, *arguments):
    ran = tocsin(team.stack, "replay", "--json", *arguments)
    assert "Spending cap: $" in ran.output.splitlines()[0]
    return json.loads(ran.stdout)


def test_a_good_variant_is_ranked_above_a_bad_one_and_nothing_else_is_touched(team, page):
    stack, asked, told = team.stack, len(team.server.requests), len(team.outside.requests)
    before = stack.http.get("/v1/costs").json()

    result = replay(team, "bad", "good")

    good, bad = result["variants"]
    assert (result["verdict"], result["beats"]) == ("ranked", [["good", "bad"]])
    assert (good["right"], bad["right"], good["scored"], bad["scored"]) == (CASES, 0, CASES, CASES)
    assert good["cost_per_incident_usd"]["low"] > bad["cost_per_incident_usd"]["high"]
    sent = sum(request.usage["prompt_tokens"] for request in team.server.requests[asked:])
    after = stack.http.get("/v1/costs").json()
    assert after["replays"]["input_tokens"] - before["replays"]["input_tokens"] == sent
    rise = after["budget"]["held_usd"] - before["budget"]["held_usd"]
    assert rise == pytest.approx(result["spent_usd"])
    for part in ("routes", "models", "services", "risk_by_route", "node_by_outcome"):
        assert after[part] == before[part]
    assert len(stack.http.get("/v1/incidents").json()["items"]) == len(team.ids)
    trials = [stack.get(each["trial_id"]) for each in result["answers"]]
    assert [trial["deliveries"] for trial in trials] == [[]] * 2 * CASES
    assert len(team.outside.requests) == told
    assert not [
        e for trial in trials for e in stack.events(trial["id"]) if e.get("node") == "assess"
    ]

    page.goto(f"{stack.url}/costs")
    expect(page.locator("#replay")).to_contain_text("good is right more often than bad")
    dots = [page.locator(".mark", has_text=name).locator("circle") for name in ("good", "bad")]
    dear_and_right, cheap_and_wrong = (dot.bounding_box() for dot in dots)
    assert dear_and_right["x"] > cheap_and_wrong["x"]
    assert dear_and_right["y"] < cheap_and_wrong["y"]


def test_three_cases_are_too_few(team, page):
    ran = tocsin(team.stack, "replay", "good", "bad", "--limit", "3")
    assert "3 of 3" in ran.stdout
    assert "too few" in ran.stdout
    page.goto(f"{team.stack.url}/costs")
    expect(page.locator("#replay .notice")).to_contain_text("too few")


def test_a_judge_scores_unlabelled_incidents_blind_and_is_paid_from_the_cap(team):
    asked = len(team.server.requests)
    result = replay(team, "good", "bad", "--judge")

    assert (result["scored_by"], result["judge"]) == ("model-judged", "strong")
    assert [(each["right"], each["scored"]) for each in result["variants"]] == [(13, 13), (0, 13)]
    judged = [request for request in team.server.requests[asked:] if "You grade" in request.text]
    assert not any(re.search(r"\b(good|bad)\b", request.text) for request in judged)
    tokens = scrape(team.stack)("model_tokens_total", route="judge", direction="input")
    assert tokens == sum(request.usage["prompt_tokens"] for request in judged)
    assert "model-judged by strong" in team.stack.http.get("/costs").text


def test_the_cap_holds_and_what_it_cut_short_is_scored_for_nobody(team):
    result = replay(team, "good", "bad", "--cap", "0.011", "--parallel", "1")
    scored = {each["scored"] for each in result["variants"]}
    assert 0 < result["spent_usd"] <= 0.011
    assert scored == {CASES - result["left_out"]["a spending cap was reached"]} != {0}
    assert result["variants"][0]["share_right"]["value"] == 1


def test_an_outage_is_not_scored_as_a_wrong_answer(team):
    result = replay(team, "good", "down", "--limit", "2")
    assert (result["answers"], result["left_out"]) == ([], {"the cheap model did not answer": 2})


def test_a_variant_that_the_workers_have_not_loaded_is_not_mistaken_for_another(team):
    asked = len(team.server.requests)
    edited = {"variants": {"good": {"models": {"instructions": "New."}}}}
    team.stack.configure(team.settings | {"experiments": edited})
    try:
        with pytest.raises(Conflict, match="restart the workers"):
            tocsin(team.stack, "replay", "good", "none")
    finally:
        team.stack.configure(team.settings)
    assert len(team.server.requests) == asked


def test_one_replay_runs_at_a_time_and_an_interrupt_cancels_its_trials(team):
    held = team.server.hold()
    with command(team.stack, "replay", "good", "none", "--limit", "1") as first:
        first.wait_until(held.arrived.is_set, "it asked the model")
        with pytest.raises(Conflict, match="another replay is running"):
            tocsin(team.stack, "replay", "none")
        first.signal(signal.SIGINT)
        assert first.popen.wait(60) != 0
        assert "Traceback" not in first.output
    wait_for(lambda: scrape(team.stack)("model_calls_total", purpose="replay", state="lost") == 1)
