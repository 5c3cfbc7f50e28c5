"""Links between incidents, in a real Redis."""

import pytest

from domain.errors import LeaseLost
from graphs.links import link_by_suspect, outage_leader
from infra.settings import settings_from
from infra.store.arrivals import Arrival, Arrivals, Opening
from infra.store.incident_reader import IncidentReader
from infra.store.leases import Leases

WATCHED = settings_from({"prometheus": {"url": "http://prometheus.invalid"}})


async def linked(database, incident_id):
    return (await IncidentReader(database).get(incident_id))["linked"]


async def arrive(store, name, status="firing"):
    alert = {"status": status, "severity": "low", "title": name, "description": "", "labels": {}}
    opening = Opening(name, "low", "low", "00-0-0-01", []) if status == "firing" else None
    identity = name.encode().hex()
    await Arrivals(store.database, store.settings).store([Arrival(alert, identity, None, opening)])


async def running(store, name):
    await arrive(store, name)
    return (await Leases(store.database, store.settings, "worker").claim(["low"])).run


async def suspecting(store, name, suspect, **labels):
    evidence = await link_by_suspect(await running(store, name), WATCHED, suspect, labels)
    return [other for found in evidence["findings"] for other in found["data"]["ids"]]


async def test_firing_incidents_with_one_suspect_show_each_other(store):
    assert await suspecting(store, "a", "payments") == []
    assert await suspecting(store, "b", "payments") == ["a"]

    assert await linked(store.database, "a") == ["b"]
    assert await linked(store.database, "b") == ["a"]


async def test_a_resolved_incident_another_suspect_or_another_cluster_is_no_link(store):
    await suspecting(store, "a", "payments")
    await arrive(store, "a", "resolved")
    await suspecting(store, "b", "cart")
    await suspecting(store, "c", "payments", cluster="us")

    assert await suspecting(store, "d", "payments") == []


async def test_a_storm_is_not_linked_pair_by_pair(store):
    links = [len(await suspecting(store, f"n{number}", "payments")) for number in range(30)]

    assert max(links) == 20


async def test_a_worker_that_lost_its_lease_links_nothing(store):
    await suspecting(store, "a", "payments")
    run = await running(store, "b")
    run.fence -= 1

    with pytest.raises(LeaseLost):
        await link_by_suspect(run, WATCHED, "payments", {})
    assert await linked(store.database, "a") == []


async def test_namesakes_in_two_places_are_two_causes(store):
    async def blaming(name, namespace):
        run, place = await running(store, name), {"namespace": namespace}
        links = await link_by_suspect(run, WATCHED, "redis", {}, place)
        cause = {"component": "redis", "kind": "down"}
        leader = await outage_leader(run, WATCHED, {"asked": False, "labels": {}}, cause, place)
        return leader, bool(links["findings"])

    assert await blaming("a", "shop") == await blaming("b", "billing") == (None, False)
    assert await blaming("c", "shop") == ("a", True)
