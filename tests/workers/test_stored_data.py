"""What any earlier release stored must open whole, and resume."""

import asyncio
from contextlib import aclosing

import pytest

from infra.checkpoints.bodies import CoreBodies
from infra.checkpoints.saver import saver_for
from infra.settings import settings_from
from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from infra.store.journal import Journal
from infra.store.keys import FORMAT
from infra.store.migrations import migrate, rewriting
from infra.store.migrations.migration import Migration
from tests.workers.snapshots import STORED, eventful_settings, load, read, settings
from tests.workers.support import everything_of, finished_nodes, send
from testsupport.stack import RedisServer

RELEASED = sorted({*range(1, FORMAT), *(int(path.name.split("-")[1]) for path in STORED.iterdir())})


def lacks(now, then, path=""):
    """Where what is shown now differs from what was shown then, other than by new fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [
            at for name in then for at in lacks(now.get(name, ...), then[name], f"{path}.{name}")
        ]
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return [at for pair in zip(now, then, strict=True) for at in lacks(*pair, f"{path}[]")]
    return [] if now == then else [path]


@pytest.mark.parametrize("version", RELEASED)
def test_stored_incidents_open_and_resume(stack, model_server, backend, version):
    stack.redis = RedisServer(stack.folder, backend=backend)
    ids = load(stack.redis.client, STORED / f"format-{version}-{backend}.json.gz")
    stack.start(settings(stack, model_server))

    assert stack.settled(ids["queued"])["report"]["written_by"] == "cheap"

    resumed = stack.settled(ids["mid_run"])
    assert (resumed["usage"]["model_calls"], resumed["usage"]["lost_calls"]) == (3, 1)
    nodes = finished_nodes(stack, resumed["id"])
    assert (nodes["runbooks"], nodes["use_tool"], nodes["report"]) == (1, 1, 1)

    stack.decide(stack.settled(ids["waiting"], "waiting"))
    assert stack.settled(ids["waiting"])["actions"][0]["status"] == "succeeded"

    finished = stack.settled(ids["finished"])
    assert finished["findings"][0]["data"]["path"] == "DiskFull.md"
    path = f"/v1/incidents/{finished['id']}"
    steps = stack.http.get(f"{path}/checkpoints").json()["items"]
    fork = stack.settled(stack.post(f"{path}/forks", checkpoint_id=steps[-3]["id"])["id"])
    assert fork["report"] == finished["report"]
    stack.post(f"{path}/messages", text="What now?")
    assert len(stack.settled(finished["id"])["messages"]) == 2
    assert len(stack.http.get("/v1/incidents?q=DiskFull").json()["items"]) == 5


@pytest.mark.parametrize("version", RELEASED)
def test_outages_actions_and_half_gathered_evidence_are_migrated_whole(stack, backend, version):
    stack.redis = RedisServer(stack.folder, backend=backend)
    ids = load(stack.redis.client, path := STORED / f"format-{version}-{backend}-eventful.json.gz")
    stack.start(eventful_settings(stack))

    gathered = stack.settled(ids.pop("gathering"))
    assert "runbooks" in {finding["source"] for finding in gathered["findings"]}
    nodes = finished_nodes(stack, gathered["id"])
    assert {nodes[name] for name in ("runbooks", "logs", "metrics", "weigh", "route_model")} == {1}

    shown = read(path)["shown"]
    assert {name: lacks(stack.get(one), shown[one]) for name, one in ids.items()} == {
        name: [] for name in ids
    }
    for one in ids.values():
        assert stack.http.get(f"/incidents/{one}").is_success
        assert stack.http.get(f"/v1/incidents/{one}/checkpoints").json()["items"]

    [proof] = stack.get(ids["proved"])["findings"]
    assert (proof["claim"]["strength"], proof["exhibits"][0]["title"]) == ("proved", "memory")
    again = stack.post(f"/v1/incidents/{ids['proved']}/forks", changes={"route": "none"})
    assert stack.settled(again["id"])["report"]["basis"] == "proved"

    stack.decide(stack.get(ids["unknown"]))
    [action] = stack.until(ids["unknown"], lambda one: one["actions"][0]["tries"] == 2)["actions"]
    assert action["detail"] == shown[ids["unknown"]]["actions"][0]["detail"]  # which has the key

    asked = stack.get(ids["group"])["review"]["action"]["arguments"]
    send(stack, "Group", "resolved", starts="2026-03-01T12:00:00Z", fix="restart", **asked)
    offer = stack.until(ids["group"], lambda one: one["review"])["review"]["action"]["arguments"]
    assert offer != asked


async def test_what_was_stored_in_the_clear_is_masked(stack):
    stack.redis = RedisServer(stack.folder)
    ids = load(stack.redis.client, STORED / "format-2-core.json.gz")
    own = {"redis_url": stack.redis.url, "masking": {"patterns": ["DiskFull(?!\\.md)"]}}
    async with aclosing(Database(settings_from(own))) as database:
        for incident in await IncidentReader(database).get_many(list(ids.values())):
            titles = [incident["title"], *(alert["title"] for alert in incident["alerts"])]
            assert all("[masked]" in title for title in titles)
            assert "DiskFull" not in (incident["report"] or {"summary": ""})["summary"]
        saver = saver_for(CoreBodies(), await Journal.read(database, ids["waiting"]))
        head = await saver.aget_tuple({"configurable": {"thread_id": ids["waiting"]}})
    assert "[masked]" in head.checkpoint["channel_values"]["subject"]["title"]


async def test_a_later_migration_can_merge_nodes_and_rename_a_field(stack, monkeypatch):
    def rename(state, incident):
        if "findings" in state:
            state["facts"] = state.pop("findings")

    later = Migration(FORMAT, state=rename, nodes=dict.fromkeys(("metrics", "logs"), ("gather",)))
    monkeypatch.setattr(rewriting, "MIGRATIONS", (*rewriting.MIGRATIONS, later))
    stack.redis = RedisServer(stack.folder)
    ids = load(stack.redis.client, STORED / "format-1-core-eventful.json.gz")
    async with aclosing(Database(settings_from({"redis_url": stack.redis.url}))) as database:
        await asyncio.gather(*(migrate(database, ids.values()) for _ in range(3)))
        once = everything_of(stack, ids["acted"])
        await migrate(database, ids.values())
        saver = saver_for(CoreBodies(), await Journal.read(database, ids["gathering"]))
        head = await saver.aget_tuple({"configurable": {"thread_id": ids["gathering"]}})

    assert everything_of(stack, ids["acted"]) == once
    channels = head.checkpoint["channel_values"]
    due = {name.removeprefix("branch:to:") for name in channels if ":" in name}
    assert due == set(channels["plan"]) == {"runbooks", "gather", "pods", "changes"}
    assert {"facts", "branch:to:weigh"} <= {channel for _, channel, _ in head.pending_writes}
    published = stack.redis.client.hkeys(f"tocsin:incident:{ids['lead']}")
    assert (b"facts" in published, b"findings" in published) == (True, False)
    # The worker that held it was of the earlier release.
    assert stack.redis.client.hget(f"tocsin:incident:{ids['gathering']}", "fence") == b"2"
