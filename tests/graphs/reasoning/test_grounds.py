"""A model's cause earns its label from what it cites."""

import random

import pytest

from testsupport.model_server import answer, calls
from testsupport.reasoning import RUNBOOK, Lookup, accusing, finding, incident

CART, WEAK = accusing("cart"), accusing("ads", "slow", "weak")
RULE = finding("rule", "context", summary="The alert's value is 0.") | {
    "symptom": {"statement": "The alert's value is 0.", "since": None}
}
CLEAN = finding("logs:cart", "clean", "logs", summary="The logs of cart are as usual.")


def named(report):
    found = report["diagnosis"]
    return found and (found["component"], found["kind"], report["basis"])


@pytest.mark.parametrize("cited", [RUNBOOK, RULE, CLEAN, WEAK], ids=lambda one: one["id"])
@pytest.mark.parametrize("component", [None, "ads"])
async def test_a_restated_alert_or_a_mere_lead_is_no_cause(worker, server, cited, component):
    server.queue(answer(cause="Targets are down.", component=component, citations=[cited["id"]]))
    outcome = await worker().reason(incident("low", [cited]))

    assert (outcome.report["basis"], outcome.report["cause"]) == ("unknown", None)
    assert "Targets are down" not in outcome.report["summary"]
    assert "answer was refused" in outcome.unchecked


async def test_a_runbook_that_a_tool_found_is_no_measurement_either(worker, server, tmp_path):
    (tmp_path / "disk.md").write_text("# Disk is full\n\nDelete old logs on cart.\n")
    server.queue(
        calls("search_runbooks", query="disk is full"),
        answer(component="cart", kind="disk_full", citations=["tool-1"]),
    )
    outcome = await worker(runbooks={"dir": tmp_path}).reason(incident("high", []))

    assert "Delete old logs" in server.requests[1].text
    assert outcome.report["basis"] == "unknown"
    assert "cites no measurement" in outcome.unchecked


@pytest.mark.parametrize("strength", ["likely", "proved"])
async def test_no_answer_changes_a_weighed_diagnosis(worker, server, strength):
    chance, one = random.Random(1), worker()
    findings = [cart := accusing("cart", strength=strength), WEAK, RUNBOOK]
    server.script = lambda request: answer(
        cause=chance.choice([None, "A DNS outage."]),
        component=chance.choice([None, "cart", "CART", "ads", "dns"]),
        kind=chance.choice([None, "cpu", "slow", "dns", "gremlins"]),
        citations=[found["id"] for found in chance.sample(findings, chance.randint(0, 3))],
    )
    writers = set()
    for _ in range(25):
        report = (await one.reason(incident("medium", findings))).report
        assert (named(report), report["cause"]) == (("cart", "cpu", strength), cart["summary"])
        assert cart["id"] in report["citations"]
        writers.add(report["written_by"])
    assert writers == {"code", "cheap", "strong"}


async def test_a_kind_that_the_proof_does_not_show_is_refused(worker, server):
    proof = accusing("orders_loader", "loader", "proved")
    server.queue(answer(summary="A DNS outage.", component="orders_loader", kind="dns"))
    outcome = await worker().reason(incident("high", [proof]))

    assert "DNS" not in outcome.report["summary"]
    assert named(outcome.report) == ("orders_loader", "loader", "proved")


@pytest.mark.parametrize(
    ("component", "kind", "expected"),
    [
        ("orders-db", "connections", ("orders-db", "connections", "likely")),
        ("orders-db", "certificate", ("orders-db", "other", "likely")),
        ("payments", "connections", None),
    ],
)
async def test_a_cause_from_a_tool_is_checked_against_its_result(
    worker, server, component, kind, expected
):
    server.queue(
        calls("lookup", sql="a"), answer(component=component, kind=kind, citations=["tool-1"])
    )
    tool = Lookup(lambda _: "orders-db: FATAL: sorry, too many clients already")
    assert named((await worker([tool]).reason(incident("high", []))).report) == expected


async def test_what_a_tool_shows_against_a_likely_cause_becomes_the_first_lead(worker, server):
    server.queue(
        calls("lookup", sql="a"), answer(component="redis", kind="down", citations=["tool-1"])
    )
    tool = Lookup(lambda _: "redis: connection refused")
    report = (await worker([tool]).reason(incident("high", [CART, WEAK]))).report

    assert named(report) == ("cart", "cpu", "likely")
    assert [lead["component"] for lead in report["suspects"]] == ["redis", "ads"]
    assert "The model doubts this" in report["summary"]


async def test_a_model_may_choose_between_equal_suspects(worker, server):
    server.queue(answer(component="mail", kind="slow", citations=["metrics:mail"]))
    report = (await worker().reason(incident("low", [CART, accusing("mail")]))).report

    assert named(report) == ("mail", "cpu", "likely")
    assert [lead["component"] for lead in report["suspects"]] == ["cart"]


async def test_another_open_incident_is_no_measurement(worker, server):
    told = finding("incidents:open", "context", "incidents", summary="cart has 1 open incident.")
    server.queue(answer(cause="The cart is broken.", component="cart", kind="down"))

    assert named((await worker().reason(incident("low", [told]))).report) is None


@pytest.mark.parametrize("asked", [None, "why is cart slow?"])
async def test_a_guess_in_the_summary_alone_does_not_read_as_a_cause(worker, server, asked):
    server.queue(answer(summary="Redis is down, but no cause for alarm.", cause=None))
    state = incident("low", [CLEAN], asked=asked, subject={"labels": {"service": "cart"}})

    assert (await worker().reason(state)).report["summary"].startswith("No cause was found. Redis")


async def test_what_a_follow_up_looked_up_is_told_but_is_not_this_incidents_cause(worker, server):
    one = worker()
    first = await one.reason(incident("low", [CLEAN]))
    other = finding("logs:ads-q1", summary="ads crashed.") | {"data": {"question": "and ads?"}}
    server.queue(answer(summary="ads crashed.", component="ads", citations=[other["id"]]))
    report = (await one.follow_up(first, "and ads?", findings=[CLEAN, other])).report

    assert (report["summary"], report["cause"], named(report)) == ("ads crashed.", None, None)


async def test_a_secret_label_of_several_words_is_hidden_whole(worker, server):
    labels = {"db_password": "correct horse"}
    alerts = [{"status": "firing", "labels": {"db_password": "battery staple"}}]
    await worker().reason(incident(subject={"labels": labels, "alerts": alerts}))

    assert [word for word in ("horse", "staple") if word in server.requests[0].text] == []
