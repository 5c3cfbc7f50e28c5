"""Tocsin as an MCP server, behind the same tokens and origin checks as the rest."""

import asyncio

from fastapi import APIRouter, Request, Response
from starlette.types import Message, Receive, Scope, Send

from api.access import KeepsToLimit, Viewer

router = APIRouter(tags=["mcp"])


class _HandedOver(Response):
    """Lets the MCP library answer a request whose body this holds."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope["app"].state
        if not hasattr(state, "mcp"):
            from api.mcp_tools import serve  # slow to import, and most installations never ask

            state.mcp = asyncio.get_running_loop().create_future()
            state.jobs.callback(asyncio.create_task(serve(state.mcp)).cancel)
        unread = [{"type": "http.request", "body": self.body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        await (await asyncio.shield(state.mcp)).handle_request(scope, again, send)


@router.post("/mcp", response_class=Response, include_in_schema=False, dependencies=[KeepsToLimit])
async def answer_mcp(request: Request, caller: Viewer) -> Response:
    """Streamable HTTP, with no sessions and no stream from the server."""
    return _HandedOver(await request.body())
