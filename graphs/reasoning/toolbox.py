"""The tools of one investigation, and the running of one call."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import orjson

from domain.clock import millis
from domain.diagnosis import Claim
from domain.errors import BadInput, LeaseLost, SourceUnavailable, TocsinError
from domain.findings import note_of
from domain.incidents import Subject
from evidence.tools import Tool
from graphs.context import GatherContext
from graphs.reasoning.text import CHARS_PER_TOKEN, excerpt, line, size
from infra.models.exchange import ToolCall
from observability.tracing import mark_failed, span

log = logging.getLogger(__name__)

_QUOTED = re.compile(r"""('[^']*'|"[^"]*"|`[^`]*`)""")


class Result(NamedTuple):
    text: str
    failed: bool = False
    # The source is at fault, not the call, so the report must say so.
    unavailable: bool = False


async def tools_for(
    subject: Subject, context: GatherContext, suspect: Claim | None = None
) -> tuple[dict[str, Tool], list[str]]:
    """The tools by name, and what the report must say of those that are missing."""
    others = [one for one in context.sources.all if suspect and not one.bears_on(suspect)]
    beside_the_point = {tool.name for source in others for tool in source.tools(subject)}
    tools = [tool for tool in context.sources.tools(subject) if tool.name not in beside_the_point]
    gaps = []
    # Nothing says where another server's tools look.
    if context.settings.mcp and "limit" not in subject:
        remote, unchecked = await context.sources.mcp.tools()
        tools = [*tools, *remote]
        gaps = [note_of(gap) for gap in unchecked]

    room = context.settings.investigator.max_prompt_tokens * CHARS_PER_TOKEN // 2
    offered: dict[str, Tool] = {}
    left_out = []
    for tool in tools:
        if not any(
            fnmatchcase(tool.name, wanted) for wanted in context.settings.investigator.tools
        ):
            continue
        needed = size(json.dumps(declaration(tool)))
        if needed > room:
            left_out.append(tool.name)
        elif offered.setdefault(tool.name, tool) is tool:
            room -= needed
    if left_out:
        names = line(", ".join(left_out), 300, context.settings.mask)
        gaps.append(f"tools: no room within investigator.max_prompt_tokens for {names}")
    return offered, gaps


def declaration(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    try:
        arguments = orjson.loads(call["arguments"].strip() or "{}")
        # It reads deeper nesting than it writes.
        orjson.dumps(arguments)
    except (ValueError, TypeError):
        return None
    if not isinstance(arguments, dict):
        return None
    # Models write null for an argument that they mean to leave out.
    return {name: value for name, value in arguments.items() if value is not None}


def identity(call: ToolCall, tool: Tool | None) -> str:
    """The same for two calls that differ only in order, spacing, defaults or the case of SQL."""
    arguments = arguments_of(call)
    if arguments is None:
        return f"{call['name']} {call['arguments']}"
    declared = tool.parameters.get("properties", {}) if tool else {}
    plain = {
        name: _plain(value, sql="sql" in (name, call["name"])) if isinstance(value, str) else value
        for name, value in arguments.items()
        if not isinstance(declared.get(name), dict) or declared[name].get("default") != value
    }
    return f"{call['name']} {json.dumps(plain, sort_keys=True)}"


def _plain(text: str, *, sql: bool) -> str:
    parts = _QUOTED.split(text.strip().rstrip("; \n") if sql else text.strip())
    parts[::2] = [re.sub(r"\s+", " ", part.lower() if sql else part) for part in parts[::2]]
    return "".join(parts)


async def run_call(
    call: ToolCall, tools: dict[str, Tool], context: GatherContext, about: Sequence[str] = ()
) -> Result:
    """Never raises for a fault of the call or the tool: the model is told, and can do better."""
    settings = context.settings
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call["name"],
        "gen_ai.tool.call.id": call["id"],
    }
    began = time.perf_counter()
    with span(
        f"execute_tool {call['name'] if call['name'] in tools else '?'}", attributes
    ) as current:
        try:
            text = await _run(call, tools, settings.investigator.tool_timeout)
            most = settings.investigator.max_result_tokens * CHARS_PER_TOKEN
            result = Result(excerpt(text, most, settings.mask, about) or "(nothing)")
        except LeaseLost:
            raise
        except TocsinError as error:
            text = line(str(error), 500, settings.mask)
            result = Result(text, failed=True, unavailable=isinstance(error, SourceUnavailable))
            mark_failed(current, error, text)
    error_text = result.text if result.failed else None
    record_call(call, context, ms=millis(time.perf_counter() - began), error=error_text)
    return result


def record_call(call: ToolCall, context: GatherContext, **fields: Any) -> None:
    arguments = line(call["arguments"], 500, context.settings.mask)
    event = {"node": "use_tool", "tool": call["name"], "arguments": arguments, **fields}
    context.record("tool_call", event)


async def _run(call: ToolCall, tools: dict[str, Tool], timeout: float) -> str:
    if (tool := tools.get(call["name"])) is None:
        raise BadInput(f"there is no tool {call['name']}; the tools are {', '.join(tools)}")
    if (arguments := arguments_of(call)) is None:
        raise BadInput("the arguments are not a valid JSON object")
    try:
        _validate(arguments, tool.parameters)
        async with asyncio.timeout(timeout):
            return await tool.run(arguments)
    except TocsinError:
        raise
    except TimeoutError:
        raise SourceUnavailable(f"no result within {timeout:g} s") from None
    except Exception as error:
        log.exception("the tool %s broke", tool.name, extra={"action": "tool_failed"})
        raise SourceUnavailable(f"the tool broke: {type(error).__name__}: {error}") from error


def _validate(arguments: dict[str, Any], schema: dict[str, Any]) -> None:
    # An empty registry keeps a remote server's schema from making us fetch a `$ref`.
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry

    validator = validator_for(schema, default=Draft202012Validator)(schema, registry=Registry())
    if problem := best_match(validator.iter_errors(arguments)):
        place = ".".join(map(str, problem.absolute_path)) or "arguments"
        raise BadInput(f"{place}: {problem.message}")
