"""The tools of MCP servers: read-only ones for the model, and any one for a declared action."""

import asyncio
import json
import re
import time
import zlib
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from mcp import types

from domain.errors import SourceUnavailable
from domain.findings import Unchecked
from domain.wording import clipped
from evidence.tools import Tool
from infra.mcp import McpConnection, NotSent, OutcomeUnknown, ToolFailed
from infra.settings import Settings

__all__ = ["McpServers", "NotSent", "OutcomeUnknown", "ToolFailed"]

# In characters. A tool's description and schema are paid for in every request.
_LONGEST_DESCRIPTION = 240
_LONGEST_ARGUMENT_DESCRIPTION = 120
_LONGEST_SCHEMA = 4000
_LONGEST_RESULT = 20_000
# The investigator keeps the lines about its subject, which may be anywhere.
_LONGEST_SEARCHED = 400_000
_LONGEST_ERROR = 600
# After a failure a server is left alone for this many times as long as the failure took, so that
# incidents do not each wait out a hung server, and one that refuses at once is soon tried again.
_REST_PER_FAILURE = 3
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_DATA_KEYWORDS = ("default", "const", "enum")


class McpServers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.mcp
        self._mask = settings.mask
        self._connections = {name: McpConnection(own) for name, own in settings.mcp.items()}
        self._down: dict[str, tuple[float, Unchecked]] = {}

    async def tools(self) -> tuple[list[Tool], list[Unchecked]]:
        """The tools that are both allowed and read-only, and what stood in the way of others."""
        servers = [name for name, settings in self._settings.items() if settings.tools]
        offers = await asyncio.gather(*map(self._tools_of, servers))
        tools = [tool for offered, _ in offers for tool in offered]
        return tools, [gap for _, gaps in offers for gap in gaps]

    async def call(
        self, server: str, tool: str, arguments: dict[str, Any], longest: int = _LONGEST_RESULT
    ) -> str:
        """Call any tool, once. Raises `NotSent`, `ToolFailed` or `OutcomeUnknown`."""
        if server not in self._connections:
            raise NotSent(f"the settings have no MCP server {server}")
        try:
            result = await self._connections[server].call(tool, arguments)
            if result.is_error:
                raise ToolFailed(_text_of(result))
        except SourceUnavailable as error:
            reason = _ends_of(self._mask(_ends_of(str(error), _LONGEST_RESULT)), _LONGEST_ERROR)
            raise type(error)(f"MCP server {server}, tool {tool}: {reason}") from None
        return _ends_of(_text_of(result), longest)

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.aclose() for connection in self._connections.values()))

    async def _tools_of(self, server: str) -> tuple[list[Tool], list[Unchecked]]:
        started = time.monotonic()
        if server in self._down:
            until, gap = self._down[server]
            if started < until:
                return [], [gap]
            # Only this caller waits to learn whether it is back.
            self._down[server] = started + self._settings[server].connect_timeout, gap
        try:
            listed = await self._connections[server].list_tools()
        except NotSent as error:
            gap = _unchecked(server, f"could not be reached: {self._mask(str(error))}")
            now = time.monotonic()
            self._down[server] = now + _REST_PER_FAILURE * (now - started), gap
            return [], [gap]
        self._down.pop(server, None)
        return self._offer(server, {tool.name: tool for tool in listed})

    def _offer(
        self, server: str, listed: dict[str, types.Tool]
    ) -> tuple[list[Tool], list[Unchecked]]:
        settings = self._settings[server]
        tools = []
        faults = [
            _no_such(pattern, listed)
            for pattern in settings.tools
            if not any(fnmatchcase(name, pattern) for name in listed)
        ]
        for name, tool in sorted(listed.items()):
            if not settings.allows(name):
                continue
            if not (name in settings.read_only or _says_read_only(tool)):
                # A pattern is expected to pass over the tools that write.
                if name in settings.tools:
                    faults.append(f"does not mark {name} read-only, so it was not offered")
            elif (parameters := _parameters(json.dumps(tool.input_schema))) is None:
                faults.append(f"gives {name[:64]} an unusable input schema, so it was not offered")
            else:
                description = clipped(tool.description or name, _LONGEST_DESCRIPTION)
                run = partial(self.call, server, name, longest=_LONGEST_SEARCHED)
                tools.append(Tool(_name_for_model(server, name), description, parameters, run))
        return tools, [_unchecked(server, "; ".join(faults[:5]))] if faults else []


def _no_such(tool: str, listed: Iterable[str]) -> str:
    nearest = get_close_matches(tool, listed, n=1, cutoff=0.8)
    return f"has no tool {tool}" + "".join(f" (did you mean {name[:64]}?)" for name in nearest)


def _says_read_only(tool: types.Tool) -> bool:
    return tool.annotations is not None and tool.annotations.read_only_hint is True


def _unchecked(server: str, reason: str) -> Unchecked:
    return Unchecked(id=f"mcp-{server}", source="mcp", reason=f"MCP server {server} {reason}")


def _name_for_model(server: str, tool: str) -> str:
    """Valid for OpenAI, and the same whichever other servers are up, since calls are stored.

    No built-in tool has a double underscore. A name that had to be altered, or that could be
    split in two ways, ends in a checksum of the original.
    """
    name = f"{server}__{tool}"
    if re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) and name.find("__") == name.rfind("__"):
        return name
    checksum = zlib.crc32(json.dumps([server, tool]).encode())
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', f'{server[:20]}__{tool}')[:55]}_{checksum:08x}"


@lru_cache(maxsize=512)  # checking a schema takes milliseconds, on the event loop
def _parameters(source: str) -> dict[str, Any] | None:
    schema = {"type": "object", "properties": {}, **json.loads(source)}
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except (SchemaError, RecursionError):
        return None
    for longest in (_LONGEST_ARGUMENT_DESCRIPTION, 0):
        text = json.dumps(slim := _slimmed(schema, longest))
        # A validator would fetch a reference to anywhere but the schema itself.
        if len(text) <= _LONGEST_SCHEMA and not re.search(r'"\$(?:ref|dynamicRef)": "(?!#)', text):
            return dict(slim)
    return None


def _slimmed(schema: Any, longest: int) -> Any:
    """Without titles and examples, and with descriptions cut. What it accepts is unchanged."""
    if isinstance(schema, list):
        return [_slimmed(item, longest) for item in schema]
    if not isinstance(schema, dict):
        return schema
    slim: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            slim[keyword] = {name: _slimmed(part, longest) for name, part in value.items()}
        elif keyword == "description" and longest:
            slim[keyword] = clipped(str(value), longest)
        elif keyword not in ("title", "description", "examples", "$comment"):
            slim[keyword] = value if keyword in _DATA_KEYWORDS else _slimmed(value, longest)
    kinds = schema.get("type")
    if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
        slim.setdefault("items", {})  # OpenAI and Gemini refuse the whole request without it
    return slim


def _text_of(result: types.CallToolResult) -> str:
    parts = []
    for block in result.content:
        holder = block.resource if isinstance(block, types.EmbeddedResource) else block
        parts.append(getattr(holder, "text", f"[{block.type} left out]"))
    if not parts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(parts) or "(no output)"


def _ends_of(text: str, longest: int) -> str:
    """Both ends, since a log has its news last and a listing its header first."""
    if len(text) <= longest:
        return text
    half = longest // 2 - 20
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
