"""Turns a suggestion into a proposal: a declared action, with arguments that fit its schema."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

import orjson

from domain.alerts import Alert, identity_of
from domain.errors import BadInput
from domain.findings import current
from domain.incidents import Subject, alerts_of
from domain.reports import Suggestion
from domain.reviews import ActionRecord, Call, Proposal
from graphs.state import State
from infra.settings import Settings
from infra.settings.actions import ActionSettings
from infra.settings.section import matches

Proposer = Literal["rule", "runbook", "model"]


def proposals_for(state: State, settings: Settings) -> tuple[list[Proposal], list[str]]:
    """What to propose, and why any suggestion was dropped. No call is put to anyone twice."""
    subject, records = state["subject"], state.get("actions", [])
    settled = [r for r in records if r["tries"] or r["decision"] not in ("withdrawn", "superseded")]
    proposals: list[Proposal] = []
    refusals: dict[str, str] = {}
    for proposer, suggestion, alert in _suggestions(state, settings):
        name = suggestion["name"]
        try:
            call = propose(settings, suggestion, proposer, alert["labels"])
        except BadInput as error:
            refusals[name] = settings.mask(f"actions: {name[:80]} was not proposed: {error}")
            continue
        new = Proposal(**call, id="", alert=identity_of(alert), labels=alert["labels"])
        earlier = [*proposals, *(record["proposal"] for record in settled)]
        if not any(_is_same(one, new) for one in earlier):
            new["id"] = _id_for(new, subject, records, proposals)
            proposals.append(new)
    known = {one["name"] for one in (*proposals, *settled)}
    notes = [refusal for name, refusal in refusals.items() if name not in known]
    firing, looked_at = subject.get("firing_count", 0), len(subject["alerts"])
    if firing > looked_at and len(proposals) > len({one["name"] for one in proposals}):
        notes.append(f"actions: proposed for {looked_at} of the {firing:,} alerts that fire")
    return proposals, notes


def proposed_again(state: State, settings: Settings) -> list[Proposal]:
    """The action that a person wants to be asked about once more, as the settings now call it."""
    record = next(one for one in state["actions"] if one["id"] == state["turn"]["text"])
    try:
        return [_with_arguments(settings, record["proposal"], record["arguments"])]
    except BadInput:  # the API has checked it, under settings that have changed since
        return []


def _is_same(one: Proposal, other: Proposal) -> bool:
    alike = one["arguments"] == other["arguments"] or one["alert"] == other["alert"]
    return one["name"] == other["name"] and alike


def _id_for(
    new: Proposal, subject: Subject, records: list[ActionRecord], pending: list[Proposal]
) -> str:
    """An action's first call has the plain id, and its calls for other alerts have their own."""
    for record in records:
        if _is_same(record["proposal"], new):
            return record["id"]
    plain = f"{subject['incident_id']}-{new['name']}"
    is_taken = any(one["id"] == plain for one in (*records, *pending))
    return f"{plain}-{new['alert'][:8]}" if is_taken else plain


def _suggestions(state: State, settings: Settings) -> Iterator[tuple[Proposer, Suggestion, Alert]]:
    alerts = alerts_of(state["subject"])
    for name, action in settings.actions.items():
        for alert in alerts if action.match is not None else ():
            if matches(action.match or {}, alert["labels"], alert["severity"]):
                yield "rule", Suggestion(name=name, arguments={}), alert
    for finding in current(state.get("findings", [])):
        # A runbook found by search may be a neighbour's: worth reading, not worth acting on.
        named = finding["source"] == "runbooks" and finding["data"].get("matched_by") != "search"
        if named and (suggested := finding["data"].get("action")):
            rule = alerts[0]["labels"].get("alertname")
            alike = (alert for alert in alerts if alert["labels"].get("alertname") == rule)
            yield from (("runbook", suggested, alert) for alert in alike)
    # A second look that asked no model has only what one said of an earlier subject.
    if (suggested := state.get("suggestion")) and state.get("answer"):
        yield "model", suggested, alerts[0]
    elif suggested:
        withdrawn = (r["proposal"] for r in state.get("actions", []) if not r["tries"])
        bound = {one["alert"] for one in withdrawn if one["proposed_by"] == "model"}
        yield from (("model", suggested, a) for a in alerts if identity_of(a) in bound)


def propose(
    settings: Settings, suggestion: Suggestion, proposer: Proposer | None, labels: Mapping[str, str]
) -> Call:
    """Raises `BadInput` unless the settings allow exactly this call.

    With no proposer, a person has given all the arguments, and no default is added to them.
    """
    if (action := settings.actions.get(suggestion["name"])) is None:
        raise BadInput("the settings declare no such action")
    defaults = _with_labels(action.arguments, labels)
    given = suggestion["arguments"]
    given = _with_labels(given, labels) if proposer == "runbook" else given
    arguments = defaults | given if proposer else given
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
        from jsonschema import Draft202012Validator
        from jsonschema.exceptions import best_match
        from referencing import Registry

        validator = Draft202012Validator(schema, registry=Registry())
        if fault := best_match(validator.iter_errors(arguments)):
            raise BadInput(f"{fault.json_path.replace('$', 'arguments')}: {fault.message[:200]}")
    return Call(
        name=suggestion["name"],
        description=action.description,
        arguments=arguments,
        target=target_of(settings, action, arguments),
        idempotent=action.idempotent,
        proposed_by=proposer or "rule",
    )


def edited(settings: Settings, proposal: Proposal, arguments: dict[str, Any]) -> Proposal:
    """With exactly these arguments. Raises `BadInput` unless the settings allow them."""
    if as_shown(settings, proposal) is None:
        raise BadInput("the action's settings have changed since it was proposed")
    return _with_arguments(settings, proposal, arguments)


def _with_arguments(settings: Settings, proposal: Proposal, arguments: dict[str, Any]) -> Proposal:
    suggestion = Suggestion(name=proposal["name"], arguments=arguments)
    call = propose(settings, suggestion, None, proposal["labels"])
    return {**proposal, **call, "proposed_by": proposal["proposed_by"]}


def as_shown(settings: Settings, proposal: Proposal) -> ActionSettings | None:
    """The action's settings, if they still make the call that the reviewer saw."""
    action = settings.actions.get(proposal["name"])
    try:
        target = action and target_of(settings, action, proposal["arguments"])
    except BadInput:
        return None
    return action if target == proposal["target"] else None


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
