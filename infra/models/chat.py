"""Chat Completions, read as generously as the servers that imitate it require."""

import json
import re
from typing import Any

from langchain_openai import ChatOpenAI

from infra.models.exchange import Completion, ModelFault, Prompt, tokens_of, tool_calls_of

# A thinking model's notes on its calls, without which its endpoint refuses the next round:
# DeepSeek's and Kimi's, OpenRouter's, LiteLLM's, and Gemini's, which is on a call.
_THOUGHT_FIELDS = ("reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")
# A local server that does not know the model's template leaves its calls in the text.
_CALL_IN_TEXT = re.compile(r"<tool_call>\s*(?=\{)")
_MOST_CALLS_IN_TEXT = 20


async def exchange(chat: ChatOpenAI, prompt: Prompt, fields: dict[str, Any]) -> Completion:
    """By LangChain's SDK client: `ainvoke` drops thoughts, and a whole reply for one flaw."""
    if chat.temperature is not None:
        fields = fields | {"temperature": chat.temperature}
    reply = await chat.root_async_client.chat.completions.with_raw_response.create(
        model=chat.model_name, messages=list(map(_with_thoughts, prompt.messages)), **fields
    )
    body = json.loads(reply.content)
    choice = body["choices"][0]
    if error := choice.get("error"):
        raise ModelFault("broken", f"failed midway: {error.get('message')}")
    message = choice["message"]
    text, calls = _text_of(message.get("content")), message.get("tool_calls") or []
    found = [
        {name: part[name] for name in _THOUGHT_FIELDS if part.get(name) is not None}
        for part in (message, *calls)
    ]
    asked = [{**(call.get("function") or {}), "id": call.get("id")} for call in calls]
    usage = body.get("usage") if isinstance(body.get("usage"), dict) else {}
    finish_reason = str(choice.get("finish_reason") or "stop")
    return Completion(
        text=text,
        tool_calls=tool_calls_of(asked or (_calls_in(text) if prompt.tools else [])),
        model=str(body.get("model") or chat.model_name),
        finish_reason=finish_reason,
        refused=bool(message.get("refusal")) or finish_reason == "content_filter",
        tokens=tokens_of(
            *map(usage.get, ("prompt_tokens", "completion_tokens", "total_tokens")),
            details=usage.get("prompt_tokens_details"),
        ),
        thoughts=json.dumps(found) if calls and any(found) else "",
    )


def _with_thoughts(message: dict[str, Any]) -> dict[str, Any]:
    """Put them back on the message, whose last calls may have been left out."""
    if "tool_calls" not in message:
        return message
    calls = [dict(call) for call in message["tool_calls"]]
    sent = {"role": "assistant", "content": message["content"] or None, "tool_calls": calls}
    thoughts = json.loads(message.get("thoughts") or "[]")
    if isinstance(thoughts, list):  # or else they are the other API's
        for part, fields in zip([sent, *calls], thoughts, strict=False):
            part.update(fields)
    return sent


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return str(content or "")


def _calls_in(text: str) -> list[dict[str, Any]]:
    text, calls = text.rpartition("</think>")[2], []
    for opening in list(_CALL_IN_TEXT.finditer(text))[:_MOST_CALLS_IN_TEXT]:
        try:
            call = json.JSONDecoder(strict=False).raw_decode(text, opening.end())[0]
        except (ValueError, RecursionError):
            continue
        arguments = call.get("arguments", call.get("parameters"))
        calls.append({"name": call.get("name"), "arguments": arguments})
    return calls
