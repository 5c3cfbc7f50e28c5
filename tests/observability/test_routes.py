import csv
import io
import time

import pytest
from fastapi.testclient import TestClient

from api.app import create_app
from domain.errors import BadInput
from incidents.replay import check_variants
from infra.settings import settings_from
from observability.moments import read_period

PATHS = ("/v1/costs", "/v1/costs.csv", "/v1/experiments", "/metrics", "/costs")


def client_of(books, **changes):
    settings = books.settings.model_copy(
        update=dict(settings_from(changes))
        | {"redis_url": books.settings.redis_url, "store": books.settings.store}
    )
    return TestClient(create_app(settings), base_url="http://127.0.0.1")


async def test_with_no_model_the_page_says_so_and_shows_no_money(books):
    await (await books.open("none")).count()
    with client_of(books) as client:
        costs, page = client.get("/v1/costs").json(), client.get("/costs").text
    assert "No model is configured" in page
    assert "$" not in page
    assert (costs["models_configured"], costs["always_strong"]["cost_usd"]) == (False, None)
    assert [(row["incidents"], row["cost_usd"]) for row in costs["routes"]] == [
        (1, 0),
        (0, 0),
        (0, 0),
    ]


async def test_no_label_becomes_a_formula_whatever_the_spreadsheet_splits_on(books):
    labels = ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", "\r=1", " =1", "a;=1", 'a;"=1', "a\n=1", "＝1"]
    for label in [*labels, "plain-name"]:
        await (await books.open(service=label)).count()
    with client_of(books) as client:
        text = client.get("/v1/costs.csv?by=service").text
        for by in ("route", "model", "node", "time"):
            assert client.get("/v1/costs.csv", params={"by": by}).text.count("cost_usd") == 1

    for delimiter in ",;\t":
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, quoting=quoting)
            starts = {cell.lstrip(' \t\r\n"')[:1] for row in rows for cell in row}
            assert not starts & set("=+-@＝")
    names = [row["service"] for row in csv.DictReader(io.StringIO(text, newline=""))]
    assert sorted(name.replace("'", "") for name in names) == sorted([*labels, "plain-name"])


async def test_any_period_gets_figures_or_a_complaint_that_names_it(books):
    await (await books.open()).count()
    with client_of(books) as client:
        for since, until, incidents in [
            ("0001-01-01", "9999-12-31", 1),
            ("9999-12-31T23:59:59-23:00", "", 0),
            ("", "1970-01-01", 0),
            ("999999999w", "", 1),
            ("", "5m", 0),
        ]:
            period = {"since": since, "until": until}
            assert client.get("/v1/costs", params=period).json()["total"]["incidents"] == incidents
            assert client.get("/costs", params=period).status_code == 200
        for since in ("yesterday", "2026-13-01", "nan", "1e9", "٣d", "1h&until=2h"):
            refusal = client.get(f"/v1/costs?since={since}")
            assert refusal.is_client_error
            assert "since" in refusal.json()["detail"]
        for path in PATHS[:3]:
            assert "from is not a known field" in client.get(f"{path}?from=7d").json()["detail"]


def test_times_are_read_as_people_write_them():
    noon = 1777204800
    for text in (
        "2026-04-26T12:00:00Z",
        "2026-04-26t14:00:00 02:00",
        "2026-04-26 12:00",
        f"{noon}",
    ):
        assert read_period(text, None) == (noon, None)
    assert read_period("2026-04-26", "2026-04-26") == (noon - 43200, noon + 43200)
    assert read_period("7d", None)[0] == pytest.approx(time.time() - 7 * 86400, abs=60)


async def test_figures_are_for_those_who_may_read(books):
    tokens = [{"name": role, "role": role, "secret": role * 4} for role in ("intake", "viewer")]
    with client_of(books, tokens=tokens) as client:
        for path in PATHS:
            answers = [
                client.get(
                    path, headers={"Authorization": f"Bearer {secret}"}, follow_redirects=False
                )
                for secret in ("none", "intake" * 4, "viewer" * 4)
            ]
            assert [each.is_success for each in answers] == [False, False, True]


def test_a_replay_that_cannot_run_says_why_before_it_starts(books):
    with pytest.raises(BadInput, match="did you mean strong"):
        check_variants(books.settings, ["strnog"], judged=False)
    with pytest.raises(BadInput, match=r"needs \[models.cheap\]"):
        check_variants(books.settings, ["cheap"], judged=False)
