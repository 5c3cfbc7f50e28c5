"""A lasting connection to one MCP server, opened again when it dies."""

import asyncio
import contextvars
import os
import shutil
import sysconfig
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from domain.errors import SourceUnavailable
from domain.wording import cut
from infra.connection import client_options
from infra.settings.mcp import McpServerSettings

# A server may go on starting for this long after its first caller has given up: npx downloads.
_START_TIMEOUT = 120
_MOST_PAGES = 50
_REFUSALS = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)


class NotSent(SourceUnavailable):
    """The call never left this process, so the tool certainly did not run."""


class ToolFailed(SourceUnavailable):
    """The server answered that the call failed."""


class OutcomeUnknown(SourceUnavailable):
    """The call may have reached the server, and no answer came back."""


class _Session:
    """One life of a connection.

    The SDK's context managers must be entered and left by one task, so a task of its own holds
    them while any number of others make requests.
    """

    def __init__(self, settings: McpServerSettings) -> None:
        self._settings = settings
        self._users = 0
        self._unused = asyncio.Event()
        self._opened = asyncio.Event()
        self._client: Client | None = None
        self._failure = "the connection closed"
        # The end of the server's stderr, or its last HTTP error.
        self._complaint = ""
        self.retired = False
        # In an empty context, or the first incident's trace would adopt all later requests.
        self.task = asyncio.create_task(self._hold(), context=contextvars.Context())

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        await self._opened.wait()
        if self._client is None:
            raise NotSent(self._failure)
        self._users += 1
        try:
            yield self._client
        finally:
            self._users -= 1
            self._close_if_unused()

    @property
    def is_open(self) -> bool:
        return self._client is not None

    def retire(self) -> None:
        """Close once the requests in flight have ended: one of them may be an action."""
        self.retired = True
        self._close_if_unused()

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = error.__cause__ if isinstance(error, MCPError) and error.__cause__ else error
        text = "no answer in time" if isinstance(cause, TimeoutError) else str(cause)
        last_line = self._complaint.strip().rpartition("\n")[2][-200:]
        return (cut(text, 200) or type(cause).__name__) + (f" ({last_line})" if last_line else "")

    def _close_if_unused(self) -> None:
        if self.retired and not self._users:
            self._unused.set()

    async def _hold(self) -> None:
        try:
            async with AsyncExitStack() as held:
                async with asyncio.timeout(max(_START_TIMEOUT, self._settings.connect_timeout)):
                    transport = await self._transport(held)
                    client = Client(transport, cache=None, validate_tool_results=False)
                    self._client = await held.enter_async_context(client)
                self._complaint = ""
                self._opened.set()
                await self._unused.wait()
        except Exception as error:  # noqa: BLE001 - whatever a server does is that server's fault
            self._failure = self.explain(error)
        finally:
            self._client, self.retired = None, True
            self._opened.set()

    async def _transport(self, held: AsyncExitStack) -> Any:
        settings = self._settings
        if settings.url:
            http = httpx2.AsyncClient(
                headers={name: text.get_secret_value() for name, text in settings.headers.items()},
                timeout=httpx2.Timeout(settings.timeout + 5, connect=settings.connect_timeout),
                event_hooks={"response": [self._note_status]},
                **client_options(settings),
            )
            await held.enter_async_context(http)
            return streamable_http_client(
                settings.url.get_secret_value(), http_client=http, keep_open_on_network_error=True
            )
        if not settings.cwd.is_dir():
            raise NotSent(f"its cwd {settings.cwd} is not a folder")
        server = StdioServerParameters(
            command=_located(settings),
            args=list(settings.args),
            env={name: text.get_secret_value() for name, text in settings.env.items()},
            cwd=settings.cwd,
        )
        return stdio_client(server, held.enter_context(self._stderr()))

    async def _note_status(self, response: httpx2.Response) -> None:
        # The SDK reports a 401 and a 502 alike.
        if response.request.method == "POST":
            self._complaint = f"HTTP {response.status_code}" if response.is_error else ""

    @contextmanager
    def _stderr(self) -> Iterator[TextIO]:
        """Keeps a server's chatter out of our JSON logs, and its last words for the error."""
        reading, writing = os.pipe()
        os.set_blocking(reading, False)

        def read() -> None:
            with suppress(BlockingIOError):
                text = os.read(reading, 65536).decode(errors="replace")
                self._complaint = (self._complaint + text)[-1000:]

        loop = asyncio.get_running_loop()
        loop.add_reader(reading, read)
        try:
            with os.fdopen(writing, "w") as pipe:
                yield pipe
        finally:
            read()
            loop.remove_reader(reading)
            os.close(reading)


def _located(settings: McpServerSettings) -> str:
    """Also beside our own Python, where pip puts a server even if that is not on PATH."""
    command = settings.command or ""
    own = settings.env.get("PATH")
    path = own.get_secret_value() if own else os.environ.get("PATH", os.defpath)
    found = shutil.which(
        settings.cwd / command if "/" in command else command,
        path=f"{path}{os.pathsep}{sysconfig.get_path('scripts')}",
    )
    if not found:
        hint = "; arguments go in args" if " " in command else ""
        raise NotSent(f"there is no program {command.split()[0]}{hint}")
    return str(found)


class McpConnection:
    def __init__(self, settings: McpServerSettings) -> None:
        self._settings = settings
        self._sessions: list[_Session] = []

    async def list_tools(self) -> list[types.Tool]:
        """Raises `NotSent` if the server cannot be reached."""
        return (await self._proven())[1]

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Send the call once. Raises `NotSent`, `ToolFailed` or `OutcomeUnknown`."""
        session, tools = await self._proven()
        if all(known.name != tool for known in tools):
            raise NotSent(f"it has no tool {tool}")
        async with session.client() as client:
            try:
                async with asyncio.timeout(self._settings.timeout):
                    # Client.call_tool may send a call again by itself; the session's never does.
                    return await client.session.call_tool(tool, arguments)
            except TimeoutError:
                raise OutcomeUnknown(f"no answer within {self._settings.timeout:g} s") from None
            except Exception as error:  # noqa: BLE001 - as in _Session._hold
                # Other codes are also what the SDK makes of a proxy's 502, or of a broken reply.
                if isinstance(error, MCPError) and error.code in _REFUSALS:
                    raise ToolFailed(error.message) from None
                raise OutcomeUnknown(session.explain(error)) from None

    async def aclose(self) -> None:
        sessions, self._sessions = self._sessions, []
        for session in sessions:
            session.retire()
            if not session.is_open:
                session.task.cancel()
        if tasks := [session.task for session in sessions]:
            for late in (await asyncio.wait(tasks, timeout=5))[1]:
                late.cancel()
            await asyncio.wait(tasks, timeout=5)

    async def _proven(self) -> tuple[_Session, list[types.Tool]]:
        """A session that has just answered.

        A connection that died while idle shows only when it is used. Finding out with a listing,
        which is safe to repeat, keeps that death from making a call's outcome unknown.
        """
        session = self._current()
        was_open = session.is_open
        try:
            async with asyncio.timeout(self._settings.connect_timeout):
                try:
                    return session, await _list(session)
                except NotSent:
                    if not was_open:
                        raise
                session = self._current()
                return session, await _list(session)
        except TimeoutError:
            if session.is_open:
                session.retire()
            raise NotSent(f"no answer within {self._settings.connect_timeout:g} s") from None

    def _current(self) -> _Session:
        self._sessions = [session for session in self._sessions if not session.task.done()]
        if not self._sessions or self._sessions[-1].retired:
            self._sessions.append(_Session(self._settings))
        return self._sessions[-1]


async def _list(session: _Session) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    async with session.client() as client:
        try:
            for _ in range(_MOST_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
        except Exception as error:  # noqa: BLE001 - as in _Session._hold
            session.retire()
            raise NotSent(session.explain(error)) from None
    return tools
