"""The stock recipe: FastAPI, `task.delay`, Celery, and langgraph-checkpoint-redis as it comes.

It runs Tocsin's graph, with its spans, and is given every advantage that keeps it the stock recipe:
uvloop, one long-lived event loop per process, LangGraph's default (asynchronous) durability, and no
result backend, timeline, index, deduplication, access control or log line.
"""

import asyncio
import gc
import os
import sys
import threading
from uuid import uuid4

import orjson
import uvicorn
import uvloop
from celery import Celery
from fastapi import FastAPI, Response
from langgraph.checkpoint.redis.aio import AsyncRedisSaver
from pydantic import BaseModel
from redis.asyncio import Redis

from domain.clock import stamp
from evidence.sources import Sources
from graphs.context import RunContext
from graphs.investigation import build_flow, with_fewer_steps
from infra.models import Models
from infra.settings import load_settings
from infra.store.database import Database
from infra.store.run import Run
from observability.tracing import context_of, start_tracing, traceparent_of, tracer

settings = load_settings()
url = settings.redis_url.get_secret_value()
celery = Celery("stock", broker=url)
celery.conf.update(task_ignore_result=True, task_acks_late=True, broker_pool_limit=64)
api = FastAPI(telemetry={"tracing": False})
reports = Redis.from_url(url)


class NewIncident(BaseModel):
    title: str
    description: str = ""
    severity: str = "medium"
    labels: dict[str, str] = {}


@api.post("/v1/incidents", status_code=202)
def open_in_a_thread(body: NewIncident):
    incident_id = uuid4().hex
    with tracer.start_as_current_span("POST /v1/incidents") as root:
        investigate.delay(incident_id, body.model_dump(), traceparent_of(root))
    return {"id": incident_id, "status": "queued"}


@api.post("/inline/incidents", status_code=202)
async def open_on_the_loop(body: NewIncident):
    """Blocks the loop, which is faster where Redis syncs quickly. The better of the two counts."""
    return open_in_a_thread(body)


@api.get("/v1/incidents/{incident_id}")
async def read(incident_id: str):
    return Response(await reports.hget("reports", incident_id) or b'{"status":"queued"}')


@api.get("/healthz")
async def healthy():
    return {}


@celery.task(name="investigate")
def investigate(incident_id, alert, traceparent):
    Investigator.of_this_process().run(incident_id, alert, traceparent)


class Investigator:
    _lock = threading.Lock()
    _own = None

    @classmethod
    def of_this_process(cls):
        with cls._lock:
            cls._own = cls._own or cls()
        return cls._own

    def __init__(self):
        start_tracing(f"stock-{os.getpid()}")
        self._loop = uvloop.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()
        gc.freeze()

    def run(self, *task):
        asyncio.run_coroutine_threadsafe(self._run(*task), self._loop).result()

    async def _open(self):
        self._database = Database(settings)
        self._sources = Sources(settings, self._database)
        self._sources.load()
        self._models = Models(settings, self._database)
        saver = AsyncRedisSaver(url, connection_args={"max_connections": 1000})
        await saver.asetup()
        self._graph = with_fewer_steps(build_flow()).copy({"checkpointer": saver})

    async def _run(self, incident_id, alert, traceparent):
        whole = {**alert, "source": "api", "fingerprint": incident_id, "status": "firing"}
        subject = {**alert, "incident_id": incident_id, "started_at": stamp()}
        subject |= {"alert_count": 1, "alerts": [whole], "asked": False}
        # With no model and no action, the nodes only read through the run, which needs no lease.
        run = Run(self._database, incident_id, 0, "stock")
        context = RunContext(settings, self._sources, lambda *event: None, run, self._models)
        with tracer.start_as_current_span("attempt", context_of(traceparent)):
            state = await self._graph.ainvoke(
                {"turn": {"number": 0, "kind": "open"}, "subject": subject, "variant": None},
                {"configurable": {"thread_id": incident_id}},
                context=context,
            )
        result = orjson.dumps({"status": "completed", "report": state["report"]})
        await self._database.execute("HSET", "reports", incident_id, result)


async def _create_indexes():
    await AsyncRedisSaver(url).asetup()


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    if role == "api":
        asyncio.run(_create_indexes())  # once, since workers would race for it
        start_tracing("stock-api")
        gc.freeze()
        uvicorn.run(api, port=int(arguments[-1]), access_log=False, log_level="warning")
    else:
        alone = ("--without-mingle", "--without-gossip", "--without-heartbeat")
        celery.worker_main(["worker", *alone, *arguments])
