"""Copies the state that readers see into the incident's hash."""

from collections.abc import Mapping
from typing import Any

import orjson

from infra.store.database import Command
from infra.store.records import PUBLISHED
from infra.store.run import Run


def publication(run: Run, values: Mapping[str, Any]) -> list[Command]:
    commands: list[Command] = [
        ("HSET", run.key(), name, orjson.dumps(values[name])) for name in PUBLISHED & values.keys()
    ]
    if route := values.get("route"):
        entry = f"route={route}\0{run.incident_id}"
        commands.append(("ZADD", run.database.keys("index"), 0, entry))
    return commands


def progress(run: Run) -> Command:
    """A stored step clears the suspicion that this incident is what kills its workers."""
    return "HDEL", run.key(), "crashes"
