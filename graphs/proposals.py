"""Turns a suggestion into a proposal: a declared action, with arguments that fit its schema."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

import orjson
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from referencing import Registry

from domain.errors import BadInput
from domain.findings import current
from domain.reports import Suggestion
from domain.reviews import Proposal
from graphs.state import State
from infra.settings import Settings
from infra.settings.actions import ActionSettings
from infra.settings.section import matches

Proposer = Literal["rule", "runbook", "model"]


def proposals_for(state: State, settings: Settings) -> tuple[list[Proposal], list[str]]:
    """What to propose, and why any suggestion was dropped. No action is put to anyone twice."""
    settled = {
        action["name"]
        for action in state.get("actions", [])
        if action["tries"] or action["decision"] not in ("withdrawn", "superseded")
    }
    proposals: dict[str, Proposal] = {}
    refusals: dict[str, str] = {}
    for proposer, suggestion in _suggestions(state, settings):
        if (name := suggestion["name"]) in settled or name in proposals:
            continue
        try:
            proposals[name] = propose(settings, suggestion, proposer, state["subject"]["labels"])
        except BadInput as error:
            refusals[name] = settings.mask(f"actions: {name[:80]} was not proposed: {error}")
    return [*proposals.values()], [refusals[name] for name in refusals if name not in proposals]


def _suggestions(state: State, settings: Settings) -> Iterator[tuple[Proposer, Suggestion]]:
    subject = state["subject"]
    labels, severity = subject["labels"], subject["severity"]
    for name, action in settings.actions.items():
        if action.match is not None and matches(action.match, labels, severity):
            yield "rule", Suggestion(name=name, arguments={})
    for finding in current(state.get("findings", [])):
        # A runbook found by search may be a neighbour's: worth reading, not worth acting on.
        named = finding["source"] == "runbooks" and finding["data"].get("matched_by") != "search"
        if named and (suggested := finding["data"].get("action")):
            yield "runbook", suggested
    if suggested := state.get("suggestion"):
        yield "model", suggested


def propose(
    settings: Settings, suggestion: Suggestion, proposer: Proposer, labels: Mapping[str, str]
) -> Proposal:
    """Raises `BadInput` unless the settings allow exactly this call."""
    if (action := settings.actions.get(suggestion["name"])) is None:
        raise BadInput("the settings declare no such action")
    defaults = _with_labels(action.arguments, labels)
    given = suggestion["arguments"]
    arguments = defaults | (_with_labels(given, labels) if proposer == "runbook" else given)
    try:
        orjson.dumps(arguments)
    except orjson.JSONEncodeError as error:
        raise BadInput(f"arguments: {error}") from None
    if action.parameters is None:
        if arguments != defaults:
            raise BadInput("the action declares no parameters, so its arguments cannot be changed")
    else:
        # Closed unless the schema says otherwise; the empty registry fetches no remote $ref.
        schema = {"unevaluatedProperties": False, **action.parameters}
        validator = Draft202012Validator(schema, registry=Registry())
        if fault := best_match(validator.iter_errors(arguments)):
            raise BadInput(f"{fault.json_path.replace('$', 'arguments')}: {fault.message[:200]}")
    return Proposal(
        name=suggestion["name"],
        description=action.description,
        arguments=arguments,
        target=target_of(settings, action, arguments),
        idempotent=action.idempotent,
        proposed_by=proposer,
    )


def target_of(settings: Settings, action: ActionSettings, arguments: Mapping[str, Any]) -> str:
    if action.mcp:
        return f"MCP tool {action.mcp.tool} on {action.mcp.server}"
    if action.command:
        return settings.mask(shlex.join(argv_of(action, arguments)))
    return settings.mask(f"{action.method} {url_of(action, arguments)}")


def url_of(action: ActionSettings, arguments: Mapping[str, Any]) -> str:
    def as_segment(name: str, text: str) -> str:
        if text in ("", ".", ".."):
            raise BadInput(f"arguments.{name}: {text!r} would change the URL's path")
        return quote(text, safe="")

    return _filled(action.url or "", action, arguments, as_segment)


def argv_of(action: ActionSettings, arguments: Mapping[str, Any]) -> list[str]:
    argv = []
    for template in action.command or ():
        word = _filled(template, action, arguments, lambda name, text: text)
        if word.startswith("-") and not template.startswith("-"):
            raise BadInput(f"the argument {word[:40]!r} would be read as an option")
        argv.append(word)
    return argv


def _filled(
    template: str,
    action: ActionSettings,
    arguments: Mapping[str, Any],
    escape: Callable[[str, str], str],
) -> str:
    """Braces around anything but a declared argument's name stay, as in a JSON patch."""
    declared = {*action.arguments, *(action.parameters or {}).get("properties", ())}

    def value(match: re.Match[str]) -> str:
        if (name := match[1]) not in declared:
            return match[0]
        if name not in arguments:
            raise BadInput(f"arguments.{name} is missing")
        given = arguments[name]
        return escape(name, given if isinstance(given, str) else json.dumps(given))

    return re.sub(r"\{(\w+)\}", value, template)


def _with_labels(arguments: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, Any]:
    def label(match: re.Match[str]) -> str:
        if match[1] not in labels:
            raise BadInput(f"the incident has no label {match[1]}")
        return labels[match[1]]

    return {
        name: re.sub(r"\{labels\.([^{}]+)\}", label, value) if isinstance(value, str) else value
        for name, value in arguments.items()
    }
