from pathlib import Path

from evidence.sources import Sources
from graphs.context import GatherContext
from graphs.gather.runbooks import flow
from infra.settings import settings_from

COMPANY = Path(__file__).with_name("company")


def context_for(folder=COMPANY, **settings):
    settings = settings_from({"runbooks": {"dir": str(folder), **settings}})
    return GatherContext(settings, Sources(settings), lambda *event: None)


def alert(title, description="", url=None, **labels):
    first = {"title": title, "labels": labels, **({"runbook_url": url} if url else {})}
    about = {"title": title, "description": description, "labels": labels}
    return {**about, "alerts": [first], "asked": False}


def question(text):
    return {**alert(text), "asked": True}


async def gather(subject, context=None):
    result = await flow.graph.ainvoke({"subject": subject}, context=context or context_for())
    return result["findings"], [entry["reason"] for entry in result["unchecked"]]


async def offered(subject, context=None):
    findings, _ = await gather(subject, context)
    return next((finding["data"]["path"] for finding in findings), None)


async def steps_taken(subject, context):
    updates = flow.graph.astream({"subject": subject}, context=context, stream_mode="updates")
    return [name.removeprefix("runbooks_") async for update in updates for name in update]
