"""Formats 1 and 2. The latter rewrote nothing, so one incident may hold both."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import orjson

from domain.alert_masking import AlertMasker
from domain.alerts import identity_of
from domain.data_exhibits import exhibits_of
from domain.exhibits import Exhibit, TextExhibit
from domain.findings import Finding, with_claim
from infra.store.migrations.migration import Json, Migration, StoredIncident

_FIRST_SOURCES = {"runbooks", "data", "services", "changes", "history"}
# The fields of a state that hold texts, and the names of the texts in them.
_WORDED = {
    *("turn", "question", "messages", "findings", "results", "unchecked", "report", "answer"),
    *("draft", "proposals", "asking", "approval", "doubt", "actions"),
}
_TEXTS = {
    *("title", "question", "text", "comment", "summary", "cause", "statement", "reason"),
    *("lines", "example", "template", "result", "detail"),
}


def _incident(incident: StoredIncident) -> None:
    samples, first = incident.samples, incident.samples[0][1]
    if all(len(sample) == 2 for sample in samples):
        # Format 1 kept a rise in severity only with the incident.
        if all(alert["severity"] != incident.severity for _, alert in samples):
            first["severity"] = incident.severity
        # Its first alert gave the title, and still does by a lane above the others'.
        samples[0] += ["", "medium" if len(samples) > 1 else "low"]
    for sample in samples:
        sample += ["", "low"] if len(sample) == 2 else []
    for review in incident.reviews:
        _proposal(review["action"], incident)
    for call in incident.calls:
        _action(call, incident)
    for sample in samples:
        sample[1] = incident.mask(sample[1])
    for remark in incident.remarks:
        if "given" in remark:
            remark["given"] = orjson.dumps(incident.mask(orjson.loads(remark["given"]))).decode()
    for part in (*incident.reviews, *incident.calls, *incident.remarks):
        part |= _masked(part, incident.mask)


def _state(state: Json, incident: StoredIncident) -> None:
    if "plan" in state and "turn" in state:
        state.setdefault("look", 0)
    for name in {"findings", "results"} & state.keys():
        state[name] = [_finding(one) for one in state[name]]
    for written in filter(None, map(state.get, ("report", "answer", "draft"))):
        lacking: Json = {"diagnosis": None, "suspects": []}
        if "unsure" in written:  # a model's answer, not yet a report
            lacking = {"component": None, "kind": None}
        written |= lacking | written
    for proposal in state.get("proposals", []):
        _proposal(proposal, incident)
    for question in filter(None, map(state.get, ("asking", "doubt"))):
        _proposal(question["action"], incident)
    for record in state.get("actions", []):
        _action(record, incident)
    if state.get("subject"):
        state["subject"] = incident.mask(state["subject"])
    for name in _WORDED & state.keys():
        state[name] = _masked(state[name], incident.mask, name)


def _masked(value: Any, mask: AlertMasker, name: str = "") -> Any:
    """These formats kept alerts and people's words as they came, and missed secrets in evidence."""
    if isinstance(value, str):
        return mask.text(value) if name in _TEXTS else value
    if isinstance(value, list):
        return [_masked(one, mask, name) for one in value]
    if not isinstance(value, dict) or name == "arguments":
        return value
    if name == "labels" and all(isinstance(one, str) for one in value.values()):
        return mask.labels(value)
    return {key: _masked(inner, mask, key) for key, inner in value.items()}


def _detours(state: Json, due: list[str]) -> Mapping[str, str]:
    """Format 1 went from its sources straight on, and all of one step must go the same way."""
    is_gathering = "look" not in state and not _FIRST_SOURCES.isdisjoint(due)
    return {"route_model": "weigh", "compare": "weigh"} if is_gathering else {}


def _proposal(proposal: Json | None, incident: StoredIncident) -> None:
    """Format 1 bound every action to the first alert."""
    if proposal:
        first = incident.samples[0][1]
        proposal.setdefault("id", f"{incident.id}-{proposal['name']}")
        proposal.setdefault("alert", identity_of(first))
        proposal.setdefault("labels", first["labels"])


def _action(record: Json, incident: StoredIncident) -> None:
    if "proposal" not in record:
        # Format 1 kept only the arguments that were sent. A review, if there was one, has the rest.
        call = {"name": record["name"], "arguments": record["arguments"]}
        asked = (one["action"] for one in incident.reviews if one["action"])
        unasked = {"description": "", "target": "", "idempotent": False, "proposed_by": "rule"}
        record["proposal"] = (
            next((one for one in asked if one["name"] == call["name"]), unasked) | call
        )
    _proposal(record["proposal"], incident)
    if record["tries"]:
        title, by = incident.samples[0][1]["title"], record["decided_by"]
        record.setdefault(
            "request", {"key": quote(record["id"]), "title": title, "approved_by": by}
        )


def _finding(finding: Finding) -> Finding:
    """The console drew a finding that had no exhibits from its `data`."""
    if not finding.get("exhibits") and (exhibits := list(_exhibits_in(finding["data"]))):
        finding["exhibits"] = exhibits
    return with_claim(finding)


def _exhibits_in(data: Json) -> Iterator[Exhibit]:
    """A fork's `data` may have any shape."""
    for exhibit in exhibits_of(data):
        if exhibit["type"] == "series" and not data.get("date"):
            by_unit = {"B": "memory", "/min": "lines"}.get(exhibit["unit"], "value")
            exhibit["title"] = str(data.get("metric") or data.get("expression") or by_unit)
            if isinstance(limit := data.get("memory_limit"), int | float):
                exhibit["reference"], exhibit["reference_label"] = limit, "limit"
        yield exhibit
    templates = [
        f"{one['count']:,}× {one.get('example')}"
        for one in _listed(data.get("templates"))
        if isinstance(one, dict) and isinstance(one.get("count"), int)
    ]
    lines = templates or _listed(data.get("lines"))
    if lines and all(isinstance(line, str) for line in lines):
        yield TextExhibit(type="text", title="", lines=lines)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


MIGRATION = Migration(
    format=3,
    incident=_incident,
    state=_state,
    nodes={"services": ("metrics", "pods", "logs", "changes")},
    detours=_detours,
)
