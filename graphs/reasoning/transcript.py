"""The rounds of the tool loop, and their place in a prompt."""

import json
from typing import Any, NotRequired

from domain.findings import Finding
from domain.masking import Masker
from graphs.reasoning.prompts import result_text
from graphs.reasoning.text import clip, line, size
from graphs.reasoning.toolbox import arguments_of
from infra.models.exchange import ToolCall


class Call(ToolCall):
    """A call, with what became of it once it has been run."""

    round: int
    identity: NotRequired[str]
    finding: NotRequired[str]
    error: NotRequired[str]
    repeated: NotRequired[bool]


def rounds_within(
    calls: list[Call], findings: list[Finding], thoughts: dict[str, str], room: int, mask: Masker
) -> list[dict[str, Any]]:
    """The latest rounds that fit. A round is kept or dropped whole, so no call is orphaned."""
    by_id = {finding["id"]: finding for finding in findings}
    kept: list[dict[str, Any]] = []
    for number in sorted({call["round"] for call in calls}, reverse=True):
        made = [call for call in calls if call["round"] == number]
        thought = thoughts.get(str(number), "")
        messages = _round(made, by_id, thought, None, mask)
        if size(json.dumps(messages, ensure_ascii=False)) > room:
            if kept:
                break
            each = max((room - size(thought)) // len(made) - 400, 200)
            messages = _round(made, by_id, thought, each, mask)
        room -= size(json.dumps(messages, ensure_ascii=False))
        kept = messages + kept
    return kept


def dropped(calls: list[Call], findings: list[Finding], kept: list[dict[str, Any]]) -> str:
    """A line for each result whose round no longer fits, so that it can still be cited."""
    rounds = sum(message["role"] == "assistant" for message in kept)
    gone = sorted({call["round"] for call in calls})[: -rounds or None]
    ids = {call.get("finding") for call in calls if call["round"] in gone}
    return "".join(f"\n[{f['id']}] {clip(f['summary'], 200)}" for f in findings if f["id"] in ids)


def _round(
    calls: list[Call], findings: dict[str, Finding], thoughts: str, most: int | None, mask: Masker
) -> list[dict[str, Any]]:
    asked = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": _echo(call, mask)},
        }
        for call in calls
    ]
    answers = [
        {"role": "tool", "tool_call_id": call["id"], "content": _answer(call, findings, most)}
        for call in calls
    ]
    message = {"role": "assistant", "content": "", "tool_calls": asked}
    return [message | {"thoughts": thoughts} if thoughts else message, *answers]


def _echo(call: Call, mask: Masker) -> str:
    """Always valid JSON, since servers parse past calls again and refuse the whole request."""
    arguments = arguments_of(call) or {}
    short = {k: line(v, 1000, mask) if isinstance(v, str) else v for k, v in arguments.items()}
    return json.dumps(short, ensure_ascii=False)


def _answer(call: Call, findings: dict[str, Finding], most: int | None) -> str:
    again = "You made this call before; use its result or conclude.\n" * call.get("repeated", False)
    if "error" in call:
        return f"{again}Error: {call['error']}"
    return again + result_text(findings[call["finding"]], most)
