"""Questions in free text, put to real workers that have a warehouse and logs, and no model."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from domain.clock import stamp_of_seconds
from tests.evidence.support import gather, subject
from tests.evidence.warehouse.world import World, orders
from testsupport.stack import Stack

# It is about noon there, so the day does not turn while the tests run.
ZONE = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"
YESTERDAY = datetime.now(ZoneInfo(ZONE)).date() - timedelta(1)


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("asking"), time.time()
    world, days = World(folder), {str(YESTERDAY - timedelta(n)): 40 for n in range(1, 8)}
    loaded = {on: orders(count, on) for on, count in days.items()}
    loaded[str(YESTERDAY)] = orders(40, str(YESTERDAY))[:10]
    world.file(orders(40, str(YESTERDAY)), f"{YESTERDAY}.csv")
    world.source([row for rows in loaded.values() for row in rows])
    totals = [{"day": on, "revenue": sum(r["amount"] for r in rows)} for on, rows in loaded.items()]
    world.table("daily_sales", {"day": "DATE", "revenue": "REAL"}, totals)
    world.feeds("daily_sales.revenue", "orders.amount", "SUM(amount)", "sum_sales")
    files = {name: f"{name}.log" for name in ("checkout", "orders", "mailer")}
    for name, file in files.items():
        lines = [f"{stamp_of_seconds(now - ago)} INFO served\n" for ago in range(3000, 60, -30)]
        lines += [f"{stamp_of_seconds(now - 50)} FATAL DEPLOY_ENV is not set\n"] * (
            name == "checkout"
        )
        (folder / file).write_text("".join(lines))
    with Stack(folder) as stack:
        warehouse = {"url": world.url, "ready_after": 0, "timezone": ZONE}
        yield stack.start({"warehouses": {"main": warehouse}, "logs": {"files": files}})


def ask(tocsin, question, status="completed"):
    return tocsin.settled(tocsin.open(question, question=True), status)


def reply(tocsin, incident, text):
    before = len(tocsin.get(incident["id"])["messages"])
    tocsin.post(f"/v1/incidents/{incident['id']}/messages", text=text)
    tocsin.until(incident["id"], lambda now: len(now["messages"]) == before + 2)
    return tocsin.settled(incident["id"])


def test_a_question_about_a_service_reads_its_logs_and_tells_of_its_open_incident(tocsin):
    alerted = tocsin.settled(tocsin.open("CheckoutDown", labels={"service": "checkout"}))
    report = ask(tocsin, "why is checkout failing?")["report"]
    assert report["diagnosis"]["component"] == "checkout"
    assert "DEPLOY_ENV is not set" in report["summary"]
    assert f"checkout has 1 open incident. CheckoutDown ({alerted['id']})" in report["summary"]


@pytest.mark.parametrize(
    "question",
    [
        "why was revenue so low yesterday?",
        f"what is wrong with daily_sales.revenue on {YESTERDAY}?",
        "are the daily sales right?",
    ],
)
def test_a_question_about_a_table_or_a_field_is_checked_against_the_files(tocsin, question):
    report = ask(tocsin, question)["report"]
    assert (report["diagnosis"]["component"], report["basis"]) == ("load_orders", "proved")


def test_a_healthy_service_gets_what_was_ruled_out_and_no_person(tocsin):
    assert "mailer" in ask(tocsin, "is the mailer slow?")["report"]["summary"]


def test_two_candidates_get_a_question_back_and_the_reply_is_acted_on(tocsin):
    incident = ask(tocsin, "what happened to orders yesterday?")
    assert incident["report"]["question_back"] == (
        "Which do you mean: the table orders or the service orders?"
    )
    report = reply(tocsin, incident, "the table")["report"]
    assert (report["diagnosis"]["kind"], "question_back" in report) == ("loader", False)


def test_a_reply_that_picks_neither_is_asked_again(tocsin):
    incident = ask(tocsin, "orders broken")
    assert reply(tocsin, incident, "idk")["report"]["question_back"].startswith("Which do you")
    assert "orders logs" in reply(tocsin, incident, "not the table")["report"]["summary"]


def test_a_question_that_says_which_namesake_it_means_is_not_asked_back(tocsin):
    assert "orders logs" in ask(tocsin, "is the orders service slow?")["report"]["summary"]


def test_a_day_is_not_taken_for_a_field_called_day(tocsin):
    report = ask(tocsin, "was revenue right 2 days ago?")["report"]
    assert "Adds up from its inputs: daily_sales.revenue" in report["summary"]


def test_where_a_services_errors_come_from_is_not_a_matter_of_lineage(tocsin):
    report = ask(tocsin, "where do the checkout errors come from?")["report"]
    assert report["diagnosis"]["component"] == "checkout"


def test_the_reply_to_a_vague_question_is_investigated(tocsin):
    report = reply(tocsin, ask(tocsin, "help"), "checkout is down")["report"]
    assert report["diagnosis"]["component"] == "checkout"


def test_where_a_field_comes_from_is_answered_from_lineage(tocsin):
    told = "daily_sales.revenue comes from orders.amount by SUM(amount) (sum_sales)."
    assert ask(tocsin, "where does revenue come from?")["report"]["summary"] == told

    labels = {"table": "daily_sales", "field": "revenue"}
    incident = tocsin.settled(tocsin.open("Revenue is low", labels=labels))
    assert (
        reply(tocsin, incident, "where does this field come from?")["messages"][-1]["text"] == told
    )
    answer = reply(tocsin, incident, "which loaders are at fault?")["messages"][-1]["text"]
    assert answer.startswith("Revenue for")


def test_a_follow_up_gathers_what_it_newly_names_and_leaves_the_report_alone(tocsin):
    incident = tocsin.settled(tocsin.open("MailerSlow", labels={"service": "mailer"}))
    after = reply(tocsin, incident, "and what about checkout?")
    assert after["messages"][-1]["text"].startswith("On checkout: ")
    assert "DEPLOY_ENV is not set" in after["messages"][-1]["text"]
    assert after["report"] == incident["report"]
    assert "DEPLOY_ENV" not in reply(tocsin, incident, "why?")["messages"][-1]["text"]


def test_what_is_named_while_a_review_waits_is_gathered_too(tocsin):
    incident = ask(tocsin, "why is the frobnicator broken?", "waiting")
    for name, told in (("checkout", "DEPLOY_ENV is not set"), ("mailer", "nothing stands out")):
        tocsin.decide(incident, "request_info", comment=f"sorry, I mean {name}").raise_for_status()
        incident = tocsin.settled(incident["id"], "waiting")
        answer = incident["messages"][-1]
        assert answer["text"].startswith(f"On {name}: ")
        assert told in answer["text"]


def test_a_follow_up_on_data_keeps_to_the_incidents_day(tocsin):
    day = YESTERDAY - timedelta(3)
    labels = {"table": "daily_sales", "field": "revenue", "date": str(day)}
    incident = tocsin.settled(tocsin.open("Revenue is odd", labels=labels))
    for text, back in (
        ("what happened to the orders table?", 0),
        ("was the day before ok?", 1),
        ("was it ok two days earlier?", 2),
        ("what about 2 days later?", -2),
    ):
        assert str(day - timedelta(back)) in reply(tocsin, incident, text)["messages"][-1]["text"]


def test_a_question_with_no_day_is_about_the_newest_that_has_data(tmp_path):
    world, last = World(tmp_path), str(YESTERDAY - timedelta(1))
    world.file(orders(40, last), f"{last}.csv")
    world.source(orders(40, last))
    values = {"warehouses": {"main": {"url": world.url, "ready_after": 0, "timezone": ZONE}}}
    about = subject({"table": "orders"}) | {"title": "why are orders down?", "asked": True}
    findings, gaps = asyncio.run(gather(values, about))
    assert not any(one["conclusive"] for one in findings.values())
    assert any(f"no file has come for {YESTERDAY}" in gap for gap in gaps)


def test_a_report_that_was_marked_wrong_is_not_repeated(tocsin):
    labels = {"service": "checkout", "team": "judged"}
    incident = tocsin.settled(tocsin.open("CheckoutJudged", labels=labels))
    tocsin.post(f"/v1/incidents/{incident['id']}/feedback", correct=False, cause="An expired key")
    answer = reply(tocsin, incident, "why?")["messages"][-1]["text"]
    assert ("An expired key" in answer, "DEPLOY_ENV" in answer) == (True, False)
    assert "An expired key" in ask(tocsin, "why is checkout failing?")["report"]["summary"]


def test_a_rejection_keeps_the_correction_that_came_with_it(tocsin):
    incident = ask(tocsin, "why is the gizmo broken?", "waiting")
    tocsin.decide(incident, "reject", report={"summary": "It is off."}).raise_for_status()
    assert tocsin.settled(incident["id"])["report"]["summary"] == "It is off."
