"""An incident's timeline, as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from api.access import Viewer, identify
from api.dependencies import StoresDep
from api.fields import EmptyIsAbsent
from api.incidents import NO_SUCH
from domain.errors import NotFound, StoreUnavailable
from domain.incidents import ENDED
from incidents.stores import IncidentStores

router = APIRouter(tags=["incidents"])

_KEEP_ALIVE = 15.0

_Position = Annotated[int, Field(ge=0, le=10**9)]


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/v1/incidents/{incident_id}/events", response_class=EventStream, responses={**NO_SUCH})
async def stream_events(
    incident_id: str,
    request: Request,
    stores: StoresDep,
    caller: Viewer,
    last_event_id: Annotated[_Position | None, Header(), EmptyIsAbsent] = None,
    follow: Annotated[bool, Query(description="Stay open after the incident has ended.")] = False,
) -> EventStream:
    """Each event is JSON with `id`, `type` and `at`. It resumes after `Last-Event-ID`."""
    await stores.incidents.record(incident_id)
    return EventStream(
        _frames(request, stores, incident_id, last_event_id or 0, follow),
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


async def _frames(
    request: Request, stores: IncidentStores, incident_id: str, after: int, follow: bool
) -> AsyncIterator[bytes]:
    # Headers have gone out, so a fault can only end the stream; the client comes back.
    with suppress(StoreUnavailable, NotFound), stores.timelines.watch(incident_id) as news:
        while not request.app.state.is_stopping() and await identify(request):
            news.clear()
            status, events = await stores.incidents.events(incident_id, after)
            if events:
                after = events[-1]["id"]
                yield b"".join(b"id: %d\ndata: %s\n\n" % (e["id"], orjson.dumps(e)) for e in events)
                continue
            if status in ENDED and not follow:
                return
            while not await _within(_KEEP_ALIVE, news):
                yield b": still here\n\n"


async def _within(seconds: float, news: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await news.wait()
    return news.is_set()
