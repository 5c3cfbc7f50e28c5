"""Writes to the ledger and the roll-ups as a run does, at any moment of the past."""

import json
import time
from uuid import uuid4

from infra.settings import settings_from
from infra.store import ledger, rollups
from infra.store.database import Database
from infra.store.records import blame_digest
from infra.store.run import Run
from observability.costs import read_costs


class Books:
    def __init__(self, values):
        self.settings = settings_from(values)
        self.database = Database(self.settings)

    async def open(self, route="cheap", *, at=None, risk="medium", service=None, **more):
        """`at` is in Unix seconds. `variant` goes to the state, the rest to the incident's hash."""
        run = Run(self.database, uuid4().hex, 1, "worker")
        state = {
            "route": route,
            "risk": {"level": risk},
            "subject": {"labels": {"service": service} if service else {}},
            "variant": more.pop("variant", None),
            "decisions": [],
            "report": {"summary": "A report."},
        }
        millis = round((at or time.time()) * 1000)
        fields = {"fence": 1, "worker": "worker", "write": 0, "created_at": millis, **more}
        await self.database.redis.hset(run.key(), mapping=fields)
        return Booked(self, run, state, millis)

    async def costs(self, since=None, until=None):
        return await read_costs(self.database, self.settings, since, until)

    async def routes(self, figure):
        return {row["route"]: row[figure] for row in (await self.costs())["routes"]}


class Booked:
    def __init__(self, books, run, state, millis):
        self.books, self.run, self.state, self.millis = books, run, state, millis

    async def call(self, sent=100, written=10, nano=1000, *, tier=None, state="answered", **named):
        tier = tier or self.state["route"]
        purpose = {
            "node": "diagnose",
            "tier": tier,
            "model": tier,
            "route": self.state["route"],
            "risk": self.state["risk"]["level"],
            "service": self.state["subject"]["labels"].get("service"),
            "variant": self.state["variant"],
        } | named
        worst = ledger.WorstCase(sent + written, nano)
        call_id = await ledger.reserve(self.run, self.books.settings.budget, purpose, worst)
        redis, key = self.books.database.redis, self.run.key("ledger")
        entry = json.loads(await redis.hget(key, call_id)) | {"at": self.millis}
        await redis.hset(key, call_id, json.dumps(entry))
        outcome = {"state": state}
        if state == "answered":
            outcome |= {"input_tokens": sent, "output_tokens": written}
            outcome |= {} if nano is None else {"cost_nano": nano}
        await ledger.settle(self.run, call_id, outcome)
        return call_id

    async def count(self, seconds=1.0, status="completed"):
        await rollups.count_incident(self.run, self.state, seconds, status)

    async def mark(self, correct):
        database = self.books.database
        await database.redis.hset(self.run.key(), "feedback", json.dumps({"correct": correct}))
        await rollups.count_feedback(database, self.run.incident_id)

    async def judge(self, verdict):
        outcome = {"verdict": verdict, "reason": "", "blamed": blame_digest(self.state["report"])}
        named = {"id": self.run.incident_id, "resolved_at": 1, "outcome": outcome}
        await self.books.database.call("outcome_settle", **named)

    def escalate(self, to="strong"):
        self.state["decisions"].append({"route": to, "escalation": True})
