"""An MCP server with a tool for each way of going wrong: `server.py JOURNAL [PORT]`."""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("test")
read_only = ToolAnnotations(read_only_hint=True)


def note(what):
    with Path(sys.argv[1]).open("a") as journal:
        journal.write(f"{what}\n")


@server.tool(annotations=read_only)
def pid() -> str:
    return str(os.getpid())


@server.tool(annotations=read_only)
def environment() -> str:
    return json.dumps(dict(os.environ))


@server.tool(name="logs.tail/" + "x" * 70, description="word " * 500, annotations=read_only)
def long_log(title: str = "") -> str:
    return "first\n" + "line\n" * 100_000 + "last"


@server.tool(annotations=read_only)
async def look_up(name: str) -> str:
    """Takes as long as there is a file called `name` beside the journal."""
    note(name)
    while Path(sys.argv[1]).with_name(name).exists():
        await asyncio.sleep(0.02)
    return f"{name} has 3 restarts"


@server.tool()
def unmarked() -> str:
    return "harmless"


@server.tool()
def restart(service: str) -> str:
    note("restart")
    return f"restarted {service}"


@server.tool()
def refuse() -> str:
    raise ToolError("no such deployment; password=hunter2")


@server.tool()
def crash() -> str:
    note("crash")
    os._exit(1)


@server.tool()
async def hang() -> str:
    note("hang")
    await asyncio.Event().wait()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
    else:
        server.run()
