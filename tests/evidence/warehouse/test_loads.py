"""Small warehouses as real loaders leave them, healthy and not. The cases are model-labelled."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from cli.check import command
from graphs.summary import from_findings
from tests.evidence.support import context_for, gathered, subject

pytestmark = pytest.mark.usefixtures("no_children")
CASES = Path(__file__).with_name("loads")

# The exit status, and words that the output must have.
RIGHT = {
    "airbyte-raw": (1, "amount"),
    "archived-file --date 2026-04-25": (2, "no file"),
    "dbt-model-wrong --table daily": (1, "what its SQL gives now"),
    "dbt-unique-test": (1, "duplicate_rows"),
    "dbt-wrong-blame --table daily": (1, "which it equalled on the 14 days before"),
    "declared-decimal": (1, "if intended"),
    "dupes-null-date": (1, "duplicate_rows"),
    "epoch-1970-dupes": (1, "duplicate_rows"),
    "feed-stopped": (0, "the newest file is of 2026-04-26"),
    "float32-money": (1, "4-byte float"),
    "header-as-data": (1, "header"),
    "intended-filter": (1, "if intended"),
    "leading-zeros-int": (1, "leading zeros"),
    "lineage-always-wrong --table daily": (2, "has always been wrong"),
    "nested-two-deep": (1, "scaled"),
    "null-token-r": (1, "if intended"),
    "percent-fraction": (1, "if intended"),
    "ragged-preamble": (1, "missing_rows"),
    "resent-file": (0, "sent again"),
    "scd2": (0, "history"),
    "sibling-feeds": (2, "file_pattern"),
    "snapshot-appended-keyed": (1, "duplicate_rows"),
    "truncate-wiped-history": (1, "lost_history"),
    "two-digit-year-1990s": (0, ""),
    "two-digit-year-all-future": (0, "century"),
    "undated-file": (0, "orders.csv"),
    "upsert-two-versions": (0, "upsert"),
    "version-as-float": (1, "1.10"),
    "weekday-feed --date 2026-04-26": (0, "Sunday"),
    "zero-byte-ndjson": (1, "empty_file"),
    "zip-plus-float": (1, "1042.0"),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(name):
        shutil.copytree(CASES / name, tmp_path, dirs_exist_ok=True)
        with closing(sqlite3.connect(tmp_path / "w.db")) as db:
            db.executescript((tmp_path / "load.sql").read_text())
        if not (settings := tmp_path / "tocsin.toml").exists():
            settings.write_text('[warehouses.main]\nurl = "sqlite:///w.db"\n')
        monkeypatch.chdir(tmp_path)
        return settings

    return load


def check(*arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False)


async def report_on(title, manifest=None, **labels):
    warehouse = {"url": "sqlite:///w.db"} | ({"dbt_manifest": manifest} if manifest else {})
    context = context_for({"warehouses": {"main": warehouse}})
    state = await gathered(subject(labels) | {"title": title}, context)
    await context.sources.aclose()
    return from_findings(state, context.settings)


def test_every_case_has_its_right_result_listed():
    assert {case.split()[0] for case in RIGHT} == {folder.name for folder in CASES.iterdir()}


@pytest.mark.parametrize("case", RIGHT)
def test_a_case_gives_its_right_result(load, case):
    name, *arguments = case.split()
    load(name)
    done, (status, words) = check(*arguments), RIGHT[case]
    assert (done.exit_code, words in done.output) == (status, True), done.output


@pytest.mark.parametrize("name", [case for case, right in RIGHT.items() if "intended" in right[1]])
def test_pasting_the_setting_that_is_offered_makes_it_ok(load, name):
    settings = load(name)
    (table,) = json.loads(check("--json").stdout)["tables"]
    pasted = [
        f"[warehouses.main.tables.{table['table']}]",
        *(f["setting"] for f in table["faults"]),
    ]
    settings.write_text(settings.read_text() + "\n".join(pasted))
    done = check()
    assert done.exit_code == 0, done.output


async def test_a_stopped_feed_is_a_lead_until_the_alert_or_the_settings_speak_of_age(load):
    load("feed-stopped")
    lead = await report_on("The numbers look odd", table="t")
    assert (lead["diagnosis"], lead["suspects"][0]["kind"]) == (None, "stale")
    named = await report_on("t is stale", table="t")
    assert (named["basis"], named["diagnosis"]["kind"]) == ("proved", "stale")


def test_a_feed_older_than_it_may_be_is_faulty(load):
    settings = load("feed-stopped")
    settings.write_text(settings.read_text() + '[warehouses.main.tables.t]\nfresh_within = "2d"')
    done = check()
    assert (done.exit_code, "the feed has stopped" in done.output) == (1, True)


async def test_a_failed_unique_test_is_explained_by_its_duplicates(load):
    load("dbt-unique-test")
    title = "dbt test failed: unique_stg_order_id"
    report = await report_on(title, "manifest.json", table="stg", field="order_id")
    assert (report["basis"], report["diagnosis"]["kind"]) == ("proved", "loader")
    assert "more than once" in report["summary"]
    assert "they begin in t." in report["summary"]
    assert "usual level" not in report["summary"]


async def test_a_fault_in_a_column_that_does_not_feed_the_figure_is_not_its_cause(load):
    load("dbt-wrong-blame")
    report = await report_on("Revenue is off", "manifest.json", table="daily", field="revenue")
    assert (report["diagnosis"]["component"], report["diagnosis"]["kind"]) == ("daily", "job")
    assert "channel" not in report["summary"]
