"""OpenAI's Responses API. Nothing is stored there, so reasoning is carried from round to round."""

import json
from typing import Any, cast

from langchain_openai import ChatOpenAI

from infra.models.exchange import Completion, Prompt, tokens_of, tool_calls_of


async def exchange(chat: ChatOpenAI, prompt: Prompt, fields: dict[str, Any]) -> Completion:
    # A model that does not reason has none to give, and only tool calls need it again.
    kept: dict[str, Any] = {"include": ["reasoning.encrypted_content"]} if prompt.tools else {}
    messages = list(map(_with_thoughts, prompt.messages))
    reply = await chat.ainvoke(messages, store=False, **kept, **fields)

    items = cast("list[dict[str, Any]]", reply.content)
    calls = [item | {"id": item.get("call_id")} for item in items if _is_call(item)]
    usage: dict[str, Any] = dict(reply.usage_metadata or {})
    # LangChain puts the name of a service tier before these.
    counts = usage.get("input_token_details", {}).items()
    details = {
        ours: sum(count for name, count in counts if name.endswith(its))
        for ours, its in (("cached_tokens", "cache_read"), ("cache_write_tokens", "cache_creation"))
    }
    finish_reason = str(reply.response_metadata.get("normalized_finish_reason") or "stop")
    return Completion(
        text=str(reply.text),
        tool_calls=tool_calls_of(calls),
        model=str(reply.response_metadata.get("model_name") or chat.model_name),
        finish_reason=finish_reason,
        refused=finish_reason in ("refusal", "content_filter"),
        tokens=tokens_of(
            *map(usage.get, ("input_tokens", "output_tokens", "total_tokens")), details=details
        ),
        thoughts=json.dumps({"output": items}) if calls else "",
    )


def _with_thoughts(message: dict[str, Any]) -> dict[str, Any]:
    """The items as they came, since the API pairs each reasoning item with the one after it."""
    if "tool_calls" not in message:
        return message
    thoughts = json.loads(message.get("thoughts") or "{}")
    echoed = {call["id"]: call["function"] for call in message["tool_calls"]}
    items = [
        item | echoed[item["call_id"]] if _is_call(item) else item
        for item in (thoughts.get("output", []) if isinstance(thoughts, dict) else [])
        if not _is_call(item) or item.get("call_id") in echoed
    ]
    return {"role": "assistant", "content": items, "tool_calls": message["tool_calls"]}


def _is_call(item: dict[str, Any]) -> bool:
    return bool(item["type"] == "function_call")
