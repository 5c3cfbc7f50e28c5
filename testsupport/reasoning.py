"""The reasoning nodes in this process, on real Redis and the scripted model server."""

import json
from dataclasses import dataclass
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver

from domain.findings import with_claim
from domain.usage import MEASURES
from evidence.sources import Sources
from evidence.tools import Tool
from graphs.context import RunContext
from graphs.flow import END, START, Flow, add_step
from graphs.reasoning import add_reasoning
from graphs.state import ReasoningState
from infra.models import Models
from infra.settings import settings_from
from infra.store.database import Database
from infra.store.ledger import read_ledger
from infra.store.run import Run


def finding(id, kind="fault", source="metrics", conclusive=False, summary=None, steps=()):  # noqa: A002
    summary = summary or f"The summary of {id}."
    fields = {"source": source, "kind": kind, "conclusive": conclusive, "summary": summary}
    return with_claim({"id": id, **fields, "data": {}, "steps": list(steps)})


def accusing(component, kind="cpu", strength="likely", source="metrics"):
    claim = {"component": component, "kind": kind, "strength": strength, "since": None}
    summary = f"The {kind} of {component} stands out."
    found = finding(f"{source}:{component}", "fault", source, strength == "proved", summary)
    return found | {"claim": claim | {"link": "traced" if strength == "proved" else "correlated"}}


PROOF = finding(
    "wh-1",
    source="warehouse",
    conclusive=True,
    summary="The loader dropped every EUR row.",
    steps=["Rerun the loader."],
)
SUSPECT = finding("svc-1", summary="Latency of checkout tripled at 03:00.")
RUNBOOK = finding("rb-1", "guidance", "runbooks", steps=["Drain the node."])


def incident(risk="medium", findings=(SUSPECT,), *, asked=None, subject=None, **state):
    about = {
        "incident_id": uuid4().hex,
        "title": asked or "Checkout is slow",
        "description": "",
        "severity": "medium",
        "labels": {},
        "started_at": "2026-04-26T03:00:00.000Z",
        "alert_count": 1,
        "alerts": [],
        "asked": bool(asked),
    }
    return {
        "subject": about | (subject or {}),
        "risk": {"level": risk, "reasons": []},
        "findings": list(findings),
        "question": asked,
        **state,
    }


class Lookup:
    """A tool that counts how often it runs."""

    def __init__(self, reply=lambda query: f"rows for {query}", name="lookup"):
        self.ran = []
        self._reply = reply
        properties = {"sql": {"type": "string"}, "limit": {"type": "integer", "default": 10}}
        schema = {"type": "object", "properties": properties, "required": ["sql"]}
        self.tool = Tool(name, "Look something up.", schema, self._run)

    async def _run(self, arguments):
        self.ran.append(arguments["sql"])
        reply = self._reply(arguments["sql"])
        return reply if isinstance(reply, str) else await reply


class _Sources(Sources):
    extra = ()

    def tools(self, subject):
        return [*super().tools(subject), *self.extra]


@dataclass
class Outcome:
    state: dict
    totals: dict
    ledger: list
    events: list

    def __getitem__(self, name):
        return self.state[name]

    @property
    def report(self):
        return self.state["answer"]

    @property
    def routes(self):
        return [decision["route"] for decision in self.state["decisions"]]

    @property
    def unchecked(self):
        return "\n".join(self.report["unchecked"])


def _graph():
    async def publish(state: ReasoningState, context):
        return {"report": state["answer"]}

    builder = Flow("reasoning", ReasoningState)
    add_reasoning(builder, "publish")
    add_step(builder, "publish", publish)
    builder.add_edge(START, "route_model")
    builder.add_edge("publish", END)
    return builder.graph.copy({"checkpointer": InMemorySaver()})


class Worker:
    """What one worker process holds. Workers with the same store prefix share their Redis keys."""

    def __init__(self, values, tools=()):
        self.settings = settings_from(values)
        self.database = Database(self.settings)
        self.models = Models(self.settings, self.database)
        self.sources = _Sources(self.settings, self.database)
        self.sources.extra = [lookup.tool for lookup in tools]
        self.graph = _graph()

    async def claim(self, incident_id):
        key = self.database.keys.incident(incident_id)
        commands = [("HINCRBY", key, "fence", 1), ("HSET", key, "write", 0, "worker", "w")]
        fence, _ = await self.database.pipeline(commands)
        return Run(self.database, incident_id, fence, "w")

    async def reason(self, state, run=None):
        """One pass. With a run and no state, resume from its checkpoint."""
        run = run or await self.claim(state["subject"]["incident_id"])
        context = RunContext(self.settings, self.sources, run.record, run, self.models)
        config = {"configurable": {"thread_id": run.incident_id}}
        end = await self.graph.ainvoke(state, config, context=context, durability="sync")
        await run.write()
        totals = await self.database.execute("HMGET", run.key(), *MEASURES)
        events = await self.database.execute("LRANGE", run.key("events"), 0, -1)
        return Outcome(
            end,
            {name: int(total or 0) for name, total in zip(MEASURES, totals, strict=True)},
            await read_ledger(self.database, run.incident_id),
            [json.loads(event) for event in events],
        )

    async def follow_up(self, earlier, question, **state):
        return await self.reason({"subject": earlier["subject"], "question": question, **state})

    async def aclose(self):
        for client in (self.sources, self.models, self.database):
            await client.aclose()
