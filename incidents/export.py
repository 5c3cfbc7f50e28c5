"""Incidents and their decisions as documents for other tools."""

from collections.abc import Iterator
from typing import Any, Literal

import orjson

from domain.incidents import Incident

Kind = Literal["incident", "decision"]
Document = dict[str, Any]

# Their keys are the sender's or a tool's, and would clash in an index: `app` with `app.name`.
_PAIRS = ("labels", "annotations")
_FREE_FORM = ("data", "arguments", "parameters", "details")


def documents(incident: Incident) -> Iterator[Document]:
    """The incident as the API gives it, then each choice of the router and of a reviewer."""
    yield {"type": "incident", **incident}
    about = {
        "incident_id": incident["id"],
        "incident_created_at": incident["created_at"],
        "title": incident["title"],
        "labels": incident["labels"],
        "risk": incident["risk"]["level"] if incident["risk"] else None,
        "variant": incident["variant"],
    }

    def decision(kind: str, own_id: str, fields: Document) -> Document:
        identity = {"type": "decision", "kind": kind, "id": f"{incident['id']}:{own_id}"}
        return identity | about | {name: fields[name] for name in fields if name not in identity}

    for routing in incident["decisions"]:
        yield decision("route", routing["id"], dict(routing))
    for review in incident["reviews"]:
        if answer := review.get("decision"):
            action = review["action"]["name"] if review["action"] else None
            asked = {"question": review["question"], "asked_at": review["asked_at"]}
            yield decision("review", review["id"], {**asked, "action": action, **answer})


def as_line(document: Document) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)


def as_bulk(document: Document, index: str) -> bytes:
    """Two lines for Elasticsearch's `_bulk`. Sent again, a document replaces itself."""
    target = {"_index": f"{index}-{document['type']}s", "_id": document["id"]}
    moment = document.get("at") or document.get("created_at") or document["incident_created_at"]
    return as_line({"index": target}) + as_line({"@timestamp": moment, **_indexable(document)})


def _indexable(value: Any, name: str = "") -> Any:
    if isinstance(value, list):
        return [_indexable(item, name) for item in value]
    if not isinstance(value, dict):
        return value
    if name in _PAIRS:
        return [f"{key}={item}" for key, item in value.items()]
    if name in _FREE_FORM:
        return orjson.dumps(value).decode()
    return {key: _indexable(item, key) for key, item in value.items()}
