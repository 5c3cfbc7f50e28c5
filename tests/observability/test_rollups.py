import math
import random
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from domain.clock import millis_of_stamp
from infra.store import ledger
from infra.store.keys import INCIDENT_PARTS
from infra.store.periods import DAY, Period, Today
from infra.store.replays import ReplayHold


async def test_every_breakdown_equals_the_ledger_and_outlives_the_incidents(books):
    chance, entries = random.Random(1), []
    for _ in range(30):
        service = chance.choice([None, "pay|ments", "支付", "cart"])
        incident = await books.open(chance.choice(["cheap", "strong"]), service=service)
        for _ in range(chance.randrange(4)):
            await incident.call(
                chance.randrange(1, 5000),
                chance.randrange(300),
                chance.choice([None, 0, chance.randrange(10**7)]),
                node=chance.choice(["diagnose", "consult"]),
                model=chance.choice(["org/a|b", "b"]),
                state=chance.choice(["answered"] * 4 + ["rejected", "unanswered", "lost"]),
            )
        await incident.count()
        entries += await ledger.read_ledger(books.database, incident.run.incident_id)
        await books.database.redis.delete(*map(incident.run.key, (None, *INCIDENT_PARTS)))

    costs, billed = await books.costs(), [one for one in entries if one["state"] != "rejected"]
    assert costs["total"]["incidents"] == 30
    assert {row["service"] for row in costs["services"]} == {"(none)", "pay|ments", "支付", "cart"}
    assert {row["model"] for row in costs["models"]} == {"org/a|b", "b"}
    points = [row for point in costs["series"] for row in point["routes"]]
    for rows in (costs["routes"], costs["models"], costs["nodes"], costs["services"], points):
        assert sum(row["model_calls"] for row in rows) == len(billed)
        for name in ("input_tokens", "output_tokens"):
            assert sum(row[name] for row in rows) == sum(one.get(name, 0) for one in billed)
        nano = sum(one.get("cost_nano", 0) for one in billed)
        assert sum(round((row["cost_usd"] or 0) * 1e9) for row in rows) == nano
        assert sum(row["lost_calls"] for row in rows) == sum(o["state"] == "lost" for o in billed)


async def test_a_repeated_settlement_or_count_adds_nothing(books):
    incident = await books.open()
    incident.run.record("node_started", {"node": "assess"})
    incident.run.record("node_finished", {"node": "assess", "ms": 1})
    call_id = await incident.call()
    await incident.count(seconds=2)
    once = await books.costs()

    await ledger.settle(incident.run, call_id, {"state": "lost"})
    await incident.count(seconds=3600)

    again = await books.costs()
    assert (once["total"]["incidents"], once["node_by_outcome"][0]["finished"]) == (1, 1)
    for part in ("routes", "services", "risk_by_route", "node_by_outcome"):
        assert again[part] == once[part]


async def test_an_incident_that_failed_before_routing_moves_to_its_route_when_retried(books):
    incident = await books.open(route=None)
    await incident.count(status="failed")
    assert await books.routes("failed") == {"none": 1, "cheap": 0, "strong": 0}
    assert (await books.costs())["total"]["p50_seconds"] is None

    incident.state["route"] = "cheap"
    incident.escalate()
    await incident.count(seconds=10)

    assert await books.routes("incidents") == {"none": 0, "cheap": 1, "strong": 0}
    assert await books.routes("escalation_rate") == {"none": None, "cheap": 1, "strong": None}
    assert (await books.costs())["total"]["failed"] == 0


async def test_feedback_counts_once_follows_a_flip_and_may_come_before_the_count(books):
    early, late = await books.open(), await books.open()
    await early.mark(True)
    for incident in (early, late):
        await incident.count()
    for verdict, share in [(True, 1), (True, 1), (False, 0.5), (False, 0.5), (True, 1)]:
        await late.mark(verdict)
        total = (await books.costs())["total"]
        assert (total["share_right"], total["marked_right"] + total["marked_wrong"]) == (share, 2)


async def test_percentiles_are_within_a_twentieth(books):
    chance = random.Random(2)
    times = sorted(chance.lognormvariate(1, 1.5) for _ in range(80))
    for seconds in times:
        await (await books.open()).count(seconds)
    total = (await books.costs())["total"]
    assert total["p50_seconds"] == pytest.approx(times[39], rel=0.055)
    assert total["p95_seconds"] == pytest.approx(times[75], rel=0.055)


async def test_a_period_holds_exactly_what_happened_between_the_ends_that_it_states(books):
    chance, now = random.Random(3), time.time()
    moments = [now - 10 ** chance.uniform(2, 7.6) for _ in range(60)]
    for moment in moments:
        incident = await books.open(at=moment)
        await incident.call()
        await incident.count()

    for _ in range(60):
        since, until = sorted(int(now - 10 ** chance.uniform(1, 7.7)) // 60 for _ in range(2))
        costs = await books.costs(since, until)
        start, end = (millis_of_stamp(costs[name]) / 1000 for name in ("since", "until"))
        inside = sum(start <= moment < end for moment in moments)
        assert start <= since * 60 <= until * 60 <= end
        assert costs["total"]["incidents"] == costs["total"]["model_calls"] == inside
        assert sum(row["incidents"] for at in costs["series"] for row in at["routes"]) == inside
        if now - since * 60 < 86400:
            assert (start, end) == (since * 60, until * 60)
    assert (await books.costs())["total"]["incidents"] == 60
    assert (await books.costs(0, 10**9))["total"]["incidents"] == 60
    assert (await books.costs(int(now) // 60 + 60))["total"]["incidents"] == 0


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, 366 * DAY), st.integers(0, 366 * DAY), st.integers(29 * 10**6, 3 * 10**7))
def test_any_period_of_a_year_is_a_short_read_with_no_gap(one, other, now):
    period = Period.around(now - max(one, other), now - min(one, other), Today(now, 0, 0, 0, {}))
    spans, at = list(period.spans()), period.since
    for length, number in spans:
        assert length * number == at
        at += length
    assert at == period.until
    assert sum(length >= DAY for length, _ in spans) <= 52


async def test_services_past_the_hundredth_share_a_row(books):
    for number in range(103):
        await (await books.open(service=f"pod-{number}")).count()
    services = {row["service"]: row["incidents"] for row in (await books.costs())["services"]}
    assert (len(services), services["(other)"]) == (101, 3)


async def test_calls_with_no_price_give_no_cost_rather_than_zero(books):
    incident = await books.open()
    await incident.call(nano=None)
    await incident.count()
    assert await books.routes("cost_usd") == {"none": 0, "cheap": None, "strong": 0}
    assert (await books.routes("cost_per_incident_usd"))["cheap"] is None


async def test_always_strong_adds_one_mean_call_for_each_incident_that_never_reached_it(books):
    assert (await books.costs())["always_strong"]["cost_usd"] is None
    free, cheap, escalated = await books.open("none"), await books.open(), await books.open()
    await cheap.call(900, 150)
    await escalated.call(1100, 50)
    await escalated.call(9000, 900, 27_000_000, tier="strong", node="consult")
    escalated.escalate()
    for incident in (free, cheap, escalated):
        await incident.count()

    estimate = (await books.costs())["always_strong"]
    assert estimate["cost_usd"] == pytest.approx(0.027 + 2 * (1000 * 2 + 100 * 10) / 1e6)
    assert "1,000 tokens in and 100 out" in estimate["method"]


async def test_replayed_calls_are_in_the_budget_and_in_no_production_figure(books):
    await ReplayHold(books.database, cap_usd=0.01).take()
    trial = await books.open(unlisted=1, variant="b", risk="high")
    await trial.call(nano=6_000_000)
    await trial.count()
    with pytest.raises(ledger.OverBudget, match="of the replay"):
        await trial.call(nano=6_000_000)

    costs = await books.costs()
    assert costs["replays"]["cost_usd"] == costs["budget"]["held_usd"] == 0.006
    assert costs["total"]["incidents"] == costs["total"]["model_calls"] == 0
    assert (costs["models"], costs["experiment"]) == ([], None)
    await (await books.open()).call(nano=600_000_000)


async def test_a_replay_leaves_the_share_kept_for_high_risk_alone(books):
    for _ in range(20):
        await (await books.open()).call(nano=10**9)
    with pytest.raises(ledger.OverBudget, match="per_day_usd"):
        await (await books.open(unlisted=1, risk="high")).call()
    await (await books.open(risk="high")).call()


async def test_live_groups_are_compared_by_their_feedback_and_forks_are_in_none(books):
    for number in range(24):
        incident = await books.open(variant=("control", "thrifty")[number % 2])
        await incident.call(nano=(10**6, 10**4)[number % 2] * (1 + number % 3))
        await incident.count()
        await incident.mark(number % 2 == 0 or number < 6)
    await (await books.open(variant="thrifty", forked_from="{}")).count()

    experiment = (await books.costs())["experiment"]
    best, worst = experiment["variants"]
    assert experiment["beats"] == [("control", "thrifty")]
    assert (best["right"], worst["right"], worst["incidents"]) == (12, 3, 12)
    cost = best["cost_per_incident_usd"]
    assert cost["value"] == pytest.approx(0.002)
    assert cost["high"] - cost["value"] == pytest.approx(2.201e-3 * math.sqrt(8 / 11 / 12), rel=0.1)


async def test_a_model_that_stands_in_for_the_other_is_priced_as_what_it_is(books):
    on_strong, on_cheap = await books.open("cheap"), await books.open("strong")
    await on_strong.call(9000, 900, 27_000_000, tier="strong")
    await on_cheap.call(1000, 100, 1000, tier="cheap")
    for incident in (on_strong, on_cheap):
        await incident.count()
    estimate = (await books.costs())["always_strong"]["cost_usd"]
    assert estimate == pytest.approx(0.027 + (5000 * 2 + 500 * 10) / 1e6)  # and one mean call


async def test_each_stance_is_judged_by_feedback_and_by_outcome_apart(books):
    for stance, correct, verdict in [
        ("agreed", True, "borne_out"),
        ("added", None, "borne_out"),
        ("added", True, "refuted"),
        ("added", False, "borne_out"),
        ("replaced", True, "unclear"),
        ("replaced", None, "refuted"),
    ]:
        incident = await books.open("strong", resolved_at=1)
        incident.state["report"]["model_say"] = {"stance": stance}
        await incident.call(nano=10**8)
        await incident.count()
        await incident.judge(verdict)
        if correct is not None:
            await incident.mark(correct)

    costs = await books.costs()
    assert [list(row.values()) for row in costs["stances"]] == [
        ["strong", "agreed", 1, 1, 0, 1, 0, 0],
        ["strong", "added", 3, 1, 1, 2, 1, 0],
        ["strong", "replaced", 2, 1, 0, 0, 1, 1],
    ]
    assert (await books.routes("more_right"))["strong"] == 2
    assert (await books.routes("cost_per_more_right_usd"))["strong"] == pytest.approx(0.3)


async def test_a_cap_is_reached_only_while_the_refused_call_would_not_fit(books):
    purpose = {
        "node": "diagnose",
        "tier": "strong",
        "model": "s",
        "route": "strong",
        "risk": "high",
    }
    storm = [(await books.open()).run for _ in range(25)]
    worst, budget = ledger.WorstCase(10, 990_000_000), books.settings.budget
    calls = [await ledger.reserve(run, budget, purpose, worst) for run in storm]
    with pytest.raises(ledger.OverBudget):
        await (await books.open(risk="high")).call(nano=10**9)
    [cap] = (await books.costs())["budget"]["reached"]
    assert (cap["risks"][-1], cap["still_answering"]) == ("high", ["strong"])

    used = {"state": "answered", "input_tokens": 1, "output_tokens": 1, "cost_nano": 10**7}
    for run, call in zip(storm, calls, strict=True):
        await ledger.settle(run, call, used)
    now = (await books.costs())["budget"]
    assert (now["reached"], now["refusals"]) == ([], 1)


async def test_always_strong_does_not_take_an_unpriced_call_to_be_free(books):
    incident = await books.open("strong")
    await incident.call(1000, 100, None)
    await incident.count()
    assert (await books.costs())["always_strong"]["cost_usd"] == pytest.approx(0.003)
