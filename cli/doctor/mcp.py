"""An MCP server, and the tools that the settings expect of it."""

from contextlib import aclosing

from evidence.checks import CheckResult
from evidence.mcp import McpServers
from evidence.warehouse.wording import counted
from infra.mcp import McpConnection
from infra.settings import Settings


async def check_mcp(settings: Settings, server: str) -> list[CheckResult]:
    name, own = f"mcp.{server}", settings.mcp[server]
    async with aclosing(McpConnection(own)) as connection:
        detail = f"has {counted(len(await connection.list_tools()), 'tool')}"
    async with aclosing(McpServers(settings.model_copy(update={"mcp": {server: own}}))) as one:
        offered, gaps = await one.tools()
    if gaps:
        mend = f"Correct {name}.tools, or vouch for a tool in {name}.read_only."
        return [CheckResult(name, "warn", gaps[0]["reason"], mend)]
    return [CheckResult(name, "ok", f"{detail}; the model is offered {len(offered)}")]
