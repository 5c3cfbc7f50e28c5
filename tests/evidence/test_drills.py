"""The quick form of `make drills`, and what follows when the outages are mended."""

import json
import time
from contextlib import suppress

import pytest

from testsupport.drills.outages import drill, incidents_of, mend_some
from testsupport.drills.site import Site
from testsupport.waiting import wait_for

pytestmark = pytest.mark.timeout(420)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.results = drill(site, calm=30, window="10s", interval="1s")
        site.expected = mend_some(site)

        def judged():
            time.sleep(1)
            found = incidents_of(site)
            return all(found.get(key, {}).get("outcome") for key in site.expected)

        # One that is missing fails its own test, by name.
        with suppress(AssertionError):
            wait_for(judged, timeout=240)
        site.incidents = incidents_of(site)
        yield site


def test_ordinary_outages_are_named_and_the_bystander_is_not(site):
    results = site.results
    wrong = {
        one.drill.name: (one.blamed, one.report["summary"]) for one in results if not one.is_right
    }
    assert len(wrong) <= 1, wrong
    assert [one.blamed for one in results if not one.drill.component] == [(None, None)] * 3
    assert [one.report["summary"] for one in results if one.mentions_bystander] == []


def test_a_mended_outage_is_borne_out_and_a_blamed_bystander_is_refuted(site):
    missed = [(one.drill.alert, one.drill.job) for one in site.results if not one.is_right]
    expected = {key: verdict for key, verdict in site.expected.items() if key not in missed}
    outcomes = {key: site.incidents[key]["outcome"] for key in expected}
    assert site.incidents["HighErrorRate", "gateway"]["report"]["diagnosis"]["component"] == "sms"
    assert {key: one and one["verdict"] for key, one in outcomes.items()} == expected, outcomes
    assert site.incidents["HighErrorRate", "ledger"]["outcome"] is None


def test_alerts_with_one_cause_are_one_outage(site):
    leaders = {key: one["part_of"] or one["id"] for key, one in site.incidents.items()}
    assert leaders["RedisDown", "redis-exporter"] == leaders["HighErrorRate", "cart"]
    assert leaders["HighErrorRate", "pricing"] != leaders["HighErrorRate", "cart"]


def test_each_kept_bundle_replays_as_its_live_run_after_the_mending(site):
    def told(incident):
        return [incident["report"][part] for part in ("diagnosis", "basis", "summary", "steps")]

    live = [one for one in site.incidents.values() if one["status"] == "completed"]
    paths = [site.folder / "bundles" / f"{one['id']}.tar.gz" for one in live]
    wait_for(lambda: all(path.exists() for path in paths), "the bundles")
    ran = site.tocsin.command("investigate", "--json", *map(str, paths))
    assert ran.returncode == 0, ran.stderr
    assert [told(json.loads(line)) for line in ran.stdout.splitlines()] == list(map(told, live))
