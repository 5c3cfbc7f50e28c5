"""OTLP JSON, as collectors write it and as Tempo answers with it."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from evidence.traces.spans import Span, as_text, error_of

_KINDS = ("", "internal", "server", "client", "producer", "consumer")
_KIND_OF: dict[object, str] = {
    **dict(enumerate(_KINDS)),
    **{f"SPAN_KIND_{kind.upper()}": kind for kind in _KINDS},
}
_ERROR = 2


def spans_of_otlp(document: Any) -> list[Span]:
    """Raises LookupError, TypeError, ValueError or AttributeError for anything else."""
    document = document.get("trace", document.get("result", document))
    spans = []
    for batch in document["batches"] if "batches" in document else document["resourceSpans"]:
        resource = _attributes(batch.get("resource") or {})
        for scope in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
            spans += [_span(span, resource) for span in scope.get("spans") or ()]
    return spans


def as_otlp(spans: Iterable[Span], mask: Callable[[str], str]) -> dict[str, Any]:
    def listed(attributes: Mapping[str, str]) -> list[dict[str, Any]]:
        # The name goes through the mask with its value, since it is what gives a password away.
        return [
            {"key": key, "value": {"stringValue": mask(f"{key}={value}").partition("=")[2]}}
            for key, value in attributes.items()
        ]

    batches = defaultdict(list)
    for span in spans:
        resource = tuple({**span.resource, "service.name": span.service}.items())
        status = {} if span.error is None else {"code": _ERROR, "message": mask(span.error)}
        batches[resource].append(
            {
                "traceId": span.trace,
                "spanId": span.id,
                "parentSpanId": span.parent,
                "name": mask(span.name),
                "kind": _KINDS.index(span.kind) if span.kind in _KINDS else 0,
                "startTimeUnixNano": str(round(span.start * 1e6) * 1000),
                "endTimeUnixNano": str(round(span.end * 1e6) * 1000),
                "attributes": listed(span.attributes),
                "events": [{"name": mask(line)} for line in span.lines],
                "status": status,
            }
        )
    return {
        "resourceSpans": [
            {"resource": {"attributes": listed(dict(resource))}, "scopeSpans": [{"spans": own}]}
            for resource, own in batches.items()
        ]
    }


def _span(span: Any, resource: Mapping[str, str]) -> Span:
    attributes = _attributes(span)
    status = span.get("status") or {}
    lines = tuple(map(_line, span.get("events") or ()))
    thrown = next((line for line in lines if line.startswith("exception")), "")
    is_marked = status.get("code") in (_ERROR, "STATUS_CODE_ERROR")
    return Span(
        _hex(span["traceId"]).zfill(32),
        _hex(span["spanId"]),
        _hex(span.get("parentSpanId") or ""),
        resource.get("service.name", "unknown_service"),
        str(span.get("name", "")),
        int(span["startTimeUnixNano"]) / 1e9,
        int(span.get("endTimeUnixNano", 0)) / 1e9,
        _KIND_OF.get(span.get("kind"), ""),
        error_of(is_marked, str(status.get("message") or thrown), attributes),
        attributes,
        resource,
        lines,
    )


def _hex(identifier: str) -> str:
    """OTLP asks for hex, but Tempo writes base64, which always pads ids of these lengths."""
    return base64.b64decode(identifier).hex() if identifier.endswith("=") else identifier.lower()


def _attributes(owner: Any) -> dict[str, str]:
    return {
        pair["key"]: as_text(value)
        for pair in owner.get("attributes") or ()
        for value in (pair.get("value") or {}).values()
        if not isinstance(value, dict | list)
    }


def _line(event: Any) -> str:
    attributes = _attributes(event)
    parts = (attributes.get(f"exception.{part}") for part in ("type", "message"))
    return ": ".join(filter(None, (str(event.get("name", "")), *parts)))
