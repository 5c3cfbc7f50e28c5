"""A thinking model's notes on its tool calls, without which its endpoint refuses the next round.

They are kept as JSON text, which any checkpoint can hold, and never read.
"""

import json
from typing import Any

# DeepSeek's and Kimi's, OpenRouter's, LiteLLM's, and Gemini's, which is on a call.
_FIELDS = ("reasoning_content", "reasoning_details", "thinking_blocks", "extra_content")
_LONGEST = 100_000


def thoughts_of(message: dict[str, Any], calls: list[dict[str, Any]]) -> str:
    found = [
        {name: part[name] for name in _FIELDS if part.get(name) is not None}
        for part in (message, *calls)
    ]
    text = json.dumps(found) if calls and any(found) else ""
    return text if len(text) <= _LONGEST else ""


def restore(thoughts: str, message: dict[str, Any]) -> None:
    """Put them back on the message, whose last calls may have been left out."""
    for part, fields in zip([message, *message["tool_calls"]], json.loads(thoughts), strict=False):
        part.update(fields)
