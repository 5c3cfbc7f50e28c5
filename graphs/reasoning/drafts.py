"""The answer that a model is asked for, and a generous reading of what it sends."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NotRequired

import orjson
from typing_extensions import TypedDict

from domain.diagnosis import FAULT_KINDS, FaultKind
from domain.masking import Masker
from domain.reports import Suggestion
from graphs.reasoning.text import line
from infra.models.exchange import Completion

_LONGEST_REPLY = 100_000
_LONGEST_ARGUMENTS = 4000
_NOTHING = re.compile(
    r"(?:|null|none|n/?a|unknown|unclear|undetermined|not (?:found|known|determined)"
    r"|no (?:root )?cause(?: (?:was |could be )?(?:found|identified|determined))?)\.?",
    re.I,
)


class ModelAnswer(TypedDict):
    """A model's answer, masked and bounded but not yet believed."""

    summary: str
    cause: str | None
    # What the cause blames.
    component: NotRequired[str | None]
    kind: NotRequired[FaultKind | None]
    citations: list[str]
    quote: NotRequired[str | None]
    steps: list[str]
    unsure: bool
    question_back: str | None
    suggestion: Suggestion | None
    written_by: str


def answer_schema(*, question: bool, actions: bool) -> dict[str, Any]:
    """Within OpenAI's strict subset. Citations are not an enum: an invented one must show."""
    # Without a bound, a small model lists the same item until it is cut off.
    texts = {"type": "array", "items": {"type": "string"}, "maxItems": 6}
    rarely = {"type": ["null", "string"]}
    fields: dict[str, Any] = {
        "summary": {"type": "string"},
        "cause": {"type": ["string", "null"]},
        "component": {"type": ["string", "null"]},
        "kind": {"type": ["string", "null"]},
        "citations": texts,
        "quote": {"type": ["string", "null"]},
        "steps": texts,
        "confidence": {"type": "string", "enum": ["high", "medium", "low"]},
    }
    if question:
        fields["question_back"] = rarely
    if actions:
        fields |= {"action": rarely, "action_arguments": rarely}
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def read_draft(texts: list[str], model: str, mask: Masker) -> ModelAnswer | None:
    """The first answer in any of these texts, fenced, wrapped or amid prose."""
    for text in texts:
        for fields in _objects(without_thoughts(text)):
            if draft := _draft(fields, model, mask):
                return draft
    return None


def texts_of(completion: Completion) -> list[str]:
    """Where an answer may be: some endpoints do structured output as a tool call."""
    return [completion.text, *(call["arguments"] for call in completion.tool_calls)]


def without_thoughts(text: str) -> str:
    return text.rpartition("</think>")[2][:_LONGEST_REPLY]


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    for opening in islice(re.finditer(r'\{\s*"', text), 20):
        try:
            found = decoder.raw_decode(text, opening.start())[0]
        except (ValueError, RecursionError):
            continue
        yield {name.lower(): value for name, value in found.items()}


def _draft(fields: dict[str, Any], model: str, mask: Masker) -> ModelAnswer | None:
    def text(value: Any, most: int) -> str | None:
        found = line(value, most, mask) if isinstance(value, str) else ""
        return None if _NOTHING.fullmatch(found) else found

    cause = text(fields.get("cause") or fields.get("root_cause"), 600)
    question_back = text(fields.get("question_back"), 400)
    stated = fields.get("summary") or fields.get("answer")
    summary = text(stated, 2000) or cause or question_back
    if not summary and not stated and "cause" not in fields:
        return None
    cited = (_cited_id(item) for item in _listed(fields.get("citations"), 20))
    written_kind = re.sub(r"\W+", "_", text(fields.get("kind"), 40) or "").lower()
    return ModelAnswer(
        summary=summary or "No cause was found.",
        cause=cause,
        component=text(fields.get("component"), 253),
        kind=next((kind for kind in FAULT_KINDS if kind == written_kind), None),
        citations=[found for item in cited if (found := text(item, 200))],
        quote=text(fields.get("quote"), 400),
        steps=[found for item in _listed(fields.get("steps"), 10) if (found := text(item, 400))],
        unsure=_is_unsure(fields.get("confidence")),
        question_back=question_back,
        suggestion=_suggestion(fields),
        written_by=model,
    )


def _listed(value: Any, most: int) -> list[Any]:
    return value[:most] if isinstance(value, list) else [value]


def _cited_id(item: Any) -> Any:
    if isinstance(item, dict):
        return item.get("id") or item.get("finding_id") or item.get("finding")
    return None if item is None else str(item)


def _is_unsure(confidence: Any) -> bool:
    word = str(confidence).strip().lower()
    try:
        number = float(word.removesuffix("%"))
    except ValueError:
        return word in ("low", "very low", "unsure", "uncertain", "false")
    return (number / 100 if number > 1 else number) < 0.5


def _suggestion(fields: dict[str, Any]) -> Suggestion | None:
    action = fields.get("action")
    if not isinstance(action, dict):
        action = {"name": action, "arguments": fields.get("action_arguments")}
    name, arguments = action.get("name"), action.get("arguments")
    if not isinstance(name, str) or not name.isprintable():
        return None
    try:
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        # orjson refuses what a checkpoint could not hold.
        parsed = orjson.loads(written[:_LONGEST_ARGUMENTS] or "null") or {}
        orjson.dumps(parsed)
    except (ValueError, TypeError, RecursionError):
        return None
    return Suggestion(name=name[:200], arguments=parsed) if isinstance(parsed, dict) else None
