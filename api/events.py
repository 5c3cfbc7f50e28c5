"""An incident's timeline, as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated

import orjson
from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from api.access import Viewer
from api.dependencies import ServiceDep
from api.fields import EmptyIsAbsent
from api.incidents import NO_SUCH
from domain.errors import NotFound, StoreUnavailable
from domain.incidents import ENDED
from infra.store.catalogue import Catalogue

router = APIRouter(tags=["incidents"])

_POLL = 0.15
_KEEP_ALIVE = 15.0

_Position = Annotated[int, Field(ge=0, le=10**9)]


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/v1/incidents/{incident_id}/events", response_class=EventStream, responses={**NO_SUCH})
async def stream_events(
    incident_id: str,
    request: Request,
    service: ServiceDep,
    caller: Viewer,
    last_event_id: Annotated[_Position | None, Header(), EmptyIsAbsent] = None,
    follow: Annotated[bool, Query(description="Stay open after the incident has ended.")] = False,
) -> EventStream:
    """Each event is JSON with `id`, `type` and `at`. It resumes after `Last-Event-ID`."""
    await service.catalogue.record(incident_id)
    is_stopping = request.app.state.is_stopping
    return EventStream(
        _frames(service.catalogue, incident_id, last_event_id or 0, follow, is_stopping),
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


async def _frames(
    catalogue: Catalogue,
    incident_id: str,
    after: int,
    follow: bool,
    is_stopping: Callable[[], bool],
) -> AsyncIterator[bytes]:
    spoke = 0.0
    # Headers have gone out, so a fault can only end the stream; the client comes back.
    with suppress(StoreUnavailable, NotFound):
        while not is_stopping():
            status, events = await catalogue.events(incident_id, after)
            if events:
                after, spoke = events[-1]["id"], time.monotonic()
                yield b"".join(b"id: %d\ndata: %s\n\n" % (e["id"], orjson.dumps(e)) for e in events)
                continue
            if status in ENDED and not follow:
                return
            if time.monotonic() - spoke > _KEEP_ALIVE:
                spoke = time.monotonic()
                yield b": still here\n\n"
            await asyncio.sleep(_POLL)
