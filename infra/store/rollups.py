"""Sums that outlive their incidents. They are written with what they count, so the two agree.

rollup:<minutes>:<n>  hash  "<kind>|<name>|<measure>" -> its sum over the nth span of that length
  :services           set   on the longest spans: the services that have rows of their own
rollup:first          zset  "day" -> the first day that has any
metrics               hash  "<family>|<label>|..." -> a count since the beginning, for Prometheus

The kinds are route, model ("<tier>|<model>"), node, service, variant and replays; risk, whose
measures are routes; and step, whose measures are outcomes. A measure "ms:<n>" or "nano:<n>" is a
histogram's bucket, from GROWTH ** n up. A measure "<stance>:<measure>" counts the incidents on
which the model stood so to code. A call counts when it began, an incident when it opened.

An incident's hash keeps what was counted of it in `tally`.
"""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from domain.incidents import Status
from infra.store.database import Database
from infra.store.ledger import OVER_CAP
from infra.store.records import blame_digest
from infra.store.run import Run

GROWTH = 1.1
# Seconds: the upper bounds of the histograms that Prometheus reads.
LIMITS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, float("inf"))

_USAGE = ("model_calls", "input_tokens", "output_tokens", "cost_nano", "unpriced_calls")


def count_event(run: Run, kind: str, fields: Mapping[str, Any]) -> None:
    """Count a timeline event for Prometheus, in the same write as the event."""
    metrics = run.database.keys("metrics")
    if kind in ("node_finished", "node_failed"):
        node, millis = fields["node"], fields["ms"]
        run.stage(
            ("HINCRBY", metrics, f"node_bucket|{_limit(millis / 1000)}|{node}", 1),
            ("HINCRBY", metrics, f"node_micros|{node}", round(millis * 1000)),
        )
        if kind == "node_failed":
            run.stage(("HINCRBY", metrics, f"node_errors|{node}", 1))
    elif kind == "route" and fields["escalation"]:
        run.stage(("HINCRBY", metrics, f"escalations|{fields['route']}", 1))


async def count_incident(
    run: Run, state: Mapping[str, Any], seconds: float | None, status: Status
) -> None:
    """Count the incident as it now stands, in place of any earlier count of it."""
    if status == "waiting" and not state.get("report"):  # at a breakpoint, perhaps with no route
        return
    escalations = {each["route"] for each in state.get("decisions", []) if each["escalation"]}
    service = state.get("subject", {}).get("labels", {}).get("service")
    reported = seconds is not None and status in ("completed", "waiting")
    report = state.get("report") or None
    facts = {
        "route": state.get("route"),
        "risk": (state.get("risk") or {}).get("level"),
        "service": service[:200] if service else None,
        "variant": state.get("variant"),
        "stance": (report or {}).get("model_say", {}).get("stance"),
        "blamed": blame_digest(report),
        "escalated": int("strong" in escalations),
        "to_human": int("human" in escalations),
        "failed": int(status == "failed"),
        "capped": int(any(OVER_CAP in gap for gap in (report or {}).get("unchecked", ()))),
        "ms": max(round((seconds or 0) * 1000), 0) if reported else None,
    }
    await run.write()  # the script reads the timeline
    await run.call(
        "rollup_incident",
        facts={name: fact for name, fact in facts.items() if fact is not None},
        limit=_limit(seconds or 0),
        usage=_USAGE,
    )


async def count_feedback(database: Database, incident_id: str) -> None:
    """Bring the share marked right in line with the incident's `feedback`."""
    await database.call("rollup_feedback", id=incident_id)


async def read_counters(database: Database) -> dict[str, int]:
    """The `metrics` hash, and the counts of takeovers and of requests refused for lack of room."""
    stored, shared = await database.pipeline(
        [
            ("HGETALL", database.keys("metrics")),
            ("HMGET", database.keys("meta"), "takeovers", "refusals"),
        ]
    )
    counters = {name.decode(): int(count) for name, count in stored.items()}
    return counters | {"takeovers": int(shared[0] or 0), "refusals": int(shared[1] or 0)}


def _limit(seconds: float) -> str:
    return f"{LIMITS[bisect_left(LIMITS, seconds)]:g}"
