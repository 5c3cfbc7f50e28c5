import asyncio

import pytest

from domain.errors import LeaseLost
from domain.usage import NANO
from infra.store import ledger
from infra.store.ledger import OverBudget, WorstCase
from testsupport.model_server import Reply, answer, calls
from testsupport.reasoning import Lookup, incident

PURPOSE = {"node": "diagnose", "tier": "cheap", "model": "m", "route": "cheap", "risk": "medium"}
CACHED = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 800},
}


def with_usage(usage):
    return lambda request: Reply(answer()(request).content, usage=usage)


@pytest.mark.parametrize(("total", "output"), [(1900, 900), (1100, 100), (0, 100), (None, 100)])
async def test_thinking_that_only_the_total_counts_is_paid_as_output(worker, server, total, output):
    server.queue(
        with_usage({"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": total})
    )
    totals = (await worker().reason(incident())).totals

    assert (totals["output_tokens"], totals["cost_nano"]) == (output, 1000 * 100 + output * 500)


async def test_the_ledger_the_totals_and_the_timeline_agree_with_the_server(worker, server):
    server.queue(answer(citations=[]), calls("lookup", sql="a"))
    outcome = await worker([Lookup()]).reason(incident(variant="b"))

    prices = {"cheap": (100, 500), "strong": (2000, 10_000)}
    costs = [
        r.usage["prompt_tokens"] * prices[r.model][0]
        + r.usage["completion_tokens"] * prices[r.model][1]
        for r in server.requests
    ]
    assert outcome.totals == {
        "model_calls": 3,
        "input_tokens": server.input_tokens,
        "output_tokens": server.output_tokens,
        "cost_nano": sum(costs),
        "unpriced_calls": 0,
        "lost_calls": 0,
    }
    assert [entry["cost_nano"] for entry in outcome.ledger] == costs
    assert [entry["node"] for entry in outcome.ledger] == ["diagnose", "consult", "consult"]
    assert {(entry["route"], entry["variant"]) for entry in outcome.ledger} == {("cheap", "b")}
    shown = [event["cost_usd"] for event in outcome.events if event["type"] == "model_call"]
    assert shown == [cost / NANO for cost in costs]


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ({"model": "gpt-4o-2024-08-06"}, 200 * 2500 + 800 * 1250 + 100 * 10_000),
        ({"model": "gpt-4o-2024-08-06", "output_price": 0}, 200 * 2500 + 800 * 1250),
        ({"model": "ours", "input_price": 1, "output_price": 2}, 1_200_000),
        ({"model": "ours", "input_price": 1, "cached_input_price": 0, "output_price": 2}, 400_000),
        ({"model": "ours", "input_price": 0, "output_price": 0}, 0),
        ({"model": "ours", "input_price": 1}, None),
        ({"model": "ours"}, None),
    ],
)
async def test_a_price_comes_from_the_settings_or_the_library_or_is_unknown(
    worker, server, model, cost
):
    server.script = with_usage(CACHED)
    outcome = await worker(models={"cheap": model | {"base_url": server.url}}).reason(incident())

    assert outcome.ledger[0].get("cost_nano") == cost
    assert outcome.totals["unpriced_calls"] == (cost is None)
    assert outcome.totals["input_tokens"] == 1000


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {"prompt_tokens": 0, "completion_tokens": 0},
        {"prompt_tokens": -5, "completion_tokens": "many"},
    ],
)
async def test_missing_usage_is_unknown_and_still_counts_against_the_caps(worker, server, usage):
    server.script = with_usage(usage)
    one = worker(budget={"per_day_tokens": 5000, "high_risk_share": 0})
    outcome = await one.reason(incident())

    assert outcome.report["written_by"] == "cheap"
    assert not {"input_tokens", "cost_nano"} & outcome.ledger[0].keys()
    assert outcome.totals["unpriced_calls"] == 1
    assert (await one.reason(incident()))["route"] == "none"


async def test_a_hundred_parallel_incidents_cannot_overshoot_the_day(worker, server):
    # Each call really uses what it may: all of its output.
    server.script = with_usage({"prompt_tokens": 300, "completion_tokens": 2000})
    workers = [worker(budget={"per_day_usd": 0.02}) for _ in range(2)]
    outcomes = await asyncio.gather(*(workers[n % 2].reason(incident()) for n in range(100)))

    spent = sum(outcome.totals["cost_nano"] for outcome in outcomes)
    assert 0.01 * NANO < spent <= 0.016 * NANO
    refused = [outcome for outcome in outcomes if outcome["final_route"] == "none"]
    assert len(refused) == 100 - len(server.requests)
    assert all("budget.per_day_usd" in outcome.unchecked for outcome in refused)

    urgent = await workers[0].reason(incident("high"))
    assert urgent["final_route"] == "cheap"
    assert "the strong model was not called" in urgent["decisions"][0]["reason"]


async def test_a_spent_cap_stops_unpriced_models_but_not_free_ones(worker, server):
    budget = {"per_day_usd": 0}
    unpriced = worker(models=server.models(input_price=None), budget=budget)
    free = worker(models=server.models(input_price=0, output_price=0), budget=budget)

    outcome = await unpriced.reason(incident("high"))
    assert (outcome["route"], outcome["needs_human"]) == ("none", None)
    assert (await free.reason(incident()))["route"] == "cheap"


async def test_a_call_in_flight_at_a_takeover_is_lost_and_its_late_answer_changes_nothing(
    worker, server
):
    one, state, held = worker(), incident(), server.hold()
    stale = asyncio.create_task(one.reason(state))
    await asyncio.to_thread(held.arrived.wait, 60)

    run = await one.claim(state["subject"]["incident_id"])
    await ledger.write_off(run)
    await ledger.write_off(run)
    held.release()
    with pytest.raises(LeaseLost):
        await stale
    outcome = await one.reason(None, run)

    assert [entry["state"] for entry in outcome.ledger] == ["lost", "answered"]
    counts = [outcome.totals[name] for name in ("model_calls", "unpriced_calls", "lost_calls")]
    assert counts == [2, 1, 1]
    assert outcome.totals["input_tokens"] == server.requests[1].input_tokens


async def test_a_settlement_that_is_sent_twice_counts_once(worker):
    one = worker(budget={"per_incident_tokens": 1000})
    run, budget = await one.claim("twice"), one.settings.budget
    call = await ledger.reserve(run, budget, PURPOSE, WorstCase(900, 5000))
    with pytest.raises(OverBudget, match="per_incident_tokens = 1,000"):
        await ledger.check(run, budget, "high", WorstCase(101, 1))

    outcome = {"state": "answered", "input_tokens": 70, "output_tokens": 30, "cost_nano": 400}
    for _ in range(2):
        await ledger.settle(run, call, outcome)
    totals = await one.database.execute("HMGET", run.key(), "cost_nano", "held_nano", "held_tokens")
    assert totals == [b"400", b"400", b"100"]
