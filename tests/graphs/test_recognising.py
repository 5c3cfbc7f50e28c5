"""Days and choices, as people write them."""

from datetime import UTC, datetime

import pytest

from graphs.question_days import with_day
from graphs.recognising import chosen
from infra.settings import settings_from

SETTINGS = settings_from({"warehouses": {"main": {"url": "sqlite://"}}})
OFFERED = [{"name": f"{kind} orders", "labels": {kind: "orders"}} for kind in ("table", "service")]


@pytest.mark.parametrize(
    ("words", "day"),
    [
        ("yday", "2027-01-04"),
        ("the day before yesterday", "2027-01-03"),
        ("3 days ago", "2027-01-02"),
        ("two days ago", "2027-01-03"),
        ("on Jan 2", "2027-01-02"),
        ("on Sunday, Dec 27th", "2026-12-27"),
        ("on the 3rd of March 2025", "2025-03-03"),
        ("on Feb 30", None),
        ("in Jan 2027", None),
        ("in 3 markets", None),
    ],
)
def test_the_day_that_a_question_names(words, day):
    now = datetime(2027, 1, 5, 12, tzinfo=UTC)
    assert with_day({"table": "t"}, f"revenue {words}?", now, SETTINGS).get("date") == day


@pytest.mark.parametrize(
    "reply",
    ["the service", "2nd", "not the table", "the service not the table", "not sure, service"],
)
def test_the_candidate_that_a_reply_picks(reply):
    assert chosen(reply, OFFERED) == OFFERED[1:]
