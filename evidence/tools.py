"""A read-only question that the strong model may put to an evidence source."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from domain.errors import BadInput, SourceUnavailable
from domain.findings import Evidence, Finding, is_weak_lead

# A line of a result that begins so shows no fault, so no cause can rest on it.
CLEAN = "Clean: "
_WEAK = "Weak lead: "
_UNCHECKED = "Not checked: "
NO_EVIDENCE = (CLEAN, _WEAK, _UNCHECKED)


@dataclass(frozen=True)
class Tool:
    """Every word of the description and the schema is paid for in each request: keep them short.

    `run` gets arguments that already fit `parameters`, a JSON Schema. It returns bounded text, or
    raises a `TocsinError` whose message tells the model what to do differently.
    """

    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[str]]
    # Its results are advice, such as a runbook, so no cause can rest on them.
    guidance: bool = False


def text_parameters(required: str, *optional: str) -> dict[str, Any]:
    """The schema of a tool whose arguments are all text."""
    properties = {field: {"type": "string"} for field in (required, *optional)}
    return {"type": "object", "properties": properties, "required": [required]}


def name_argument(arguments: Mapping[str, Any], field: str) -> str:
    if not 0 < len(name := str(arguments.get(field) or "").strip()) <= 253:
        raise BadInput(f"give the name of a {field}")
    return name


def as_result(evidence: Evidence, figures: Sequence[str] = ()) -> str:
    """Findings as a tool's text. Raises SourceUnavailable if there is nothing to show."""
    reasons = [missed["reason"] for missed in evidence["unchecked"]]
    if not (evidence["findings"] or figures):
        raise SourceUnavailable("; ".join(reasons))
    summaries = [_mark(one) + one["summary"] for one in evidence["findings"]]
    return "\n".join([*summaries, *(_UNCHECKED + reason for reason in reasons), *figures])


def _mark(finding: Finding) -> str:
    """A log's lead goes unmarked: it quotes the service's own words, which a model may know."""
    if finding["kind"] == "clean":
        return CLEAN
    return _WEAK * (is_weak_lead(finding) and finding["source"] != "logs")
