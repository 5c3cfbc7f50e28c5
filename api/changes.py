"""The routes that record deploys and flag flips."""

import time
from hashlib import blake2s
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from typing_extensions import TypedDict

from api.access import Intake, KeepsToLimit
from api.dependencies import stores_of
from api.problems import Problem
from api.senders.admission import Admission
from api.senders.parsing import parse
from api.senders.values import inner, items, link, moment, text
from api.webhooks import FROM_A_SENDER, refused_as_pagerduty, sender_named
from domain.changes import Change
from domain.clock import millis_of_stamp, stamp
from domain.limits import confined
from domain.wording import cut
from infra.settings import Settings
from infra.store.changes import record

router = APIRouter(tags=["changes"])

_MOST_CLOCK_ERROR = 3600
_LONGEST_NAME = 253
_LONGEST_SUMMARY = 1024
_PLACE_DETAILS = ("environment", "env", "cluster", "namespace", "region")


def _time(value: object) -> str | None:
    if value is None or value == "":
        return None
    if (at := moment(value)) is None:
        raise ValueError("give RFC 3339, such as 2026-04-26T02:10:00Z, or Unix seconds")
    if millis_of_stamp(at) / 1000 > time.time() + _MOST_CLOCK_ERROR:
        raise ValueError("it is in the future; a time with no zone is read as UTC")
    return at


def _web_link(url: str) -> str:
    if (checked := link(url)) is None:
        raise ValueError("give a URL that starts with http:// or https://")
    return checked


_Name = Annotated[str, Field(min_length=1, max_length=_LONGEST_NAME)]


class NewChange(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)

    service: _Name
    summary: Annotated[str, Field(min_length=1, max_length=_LONGEST_SUMMARY)]
    kind: Annotated[str, Field(min_length=1, max_length=40, examples=["deploy", "flag"])] = "change"
    at: Annotated[str | None, BeforeValidator(_time), Field(description="Default: now.")] = None
    id: Annotated[_Name | None, Field(description="Makes a repeat count once.")] = None
    by: _Name | None = None
    url: Annotated[str, Field(max_length=2048), AfterValidator(_web_link)] | None = None
    labels: Annotated[dict[_Name, _Name], Field(max_length=20)] = {}


class Recorded(TypedDict):
    id: str
    at: str


class ChangeEventAnswer(TypedDict):
    status: str
    message: str


@router.post("/v1/changes", status_code=202, dependencies=[KeepsToLimit])
async def record_change(body: NewChange, request: Request, caller: Intake) -> Recorded:
    """Record a deploy or a flag flip. One shortly before a service's trouble becomes a finding."""
    change = Change(
        id=body.id or "",
        service=body.service,
        kind=body.kind,
        summary=body.summary,
        at=body.at or stamp(),
        by=body.by,
        url=body.url,
        labels=body.labels,
    )
    await _store(request, change)
    return {"id": change["id"], "at": change["at"]}


_EXAMPLE = {"payload": {"summary": "Deployed v42", "custom_details": {"service": "payments"}}}


@router.post(
    "/v2/change/enqueue",
    status_code=202,
    response_model=ChangeEventAnswer,
    responses={400: {"model": ChangeEventAnswer, "description": "The event cannot be read."}},
    dependencies=FROM_A_SENDER,
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"type": "object"}, "example": _EXAMPLE}},
        }
    },
)
async def record_as_pagerduty(request: Request) -> Response:
    """PagerDuty's change events. The routing_key may be an intake token."""
    sender = await sender_named(request, "pagerduty_events")
    admission = Admission(request, sender)
    try:
        await admission.check_headers()
        admission.check_body(body := await request.body())
        await admission.check_document(event := parse(body, sender.limits.max_nesting))
        await _store(request, _from_event(inner(event)))
    except Problem as problem:
        return refused_as_pagerduty(problem)
    return JSONResponse({"status": "success", "message": "Change event processed"}, 202)


def _from_event(event: dict[str, Any]) -> Change:
    payload, details = inner(event, "payload"), inner(event, "payload", "custom_details")
    if not (summary := text(payload.get("summary"))):
        raise Problem(400, 'there is no "payload" with a "summary"')
    try:
        at = _time(payload.get("timestamp"))
    except ValueError as error:
        raise Problem(400, f"payload.timestamp is wrong: {error}") from None

    def name(*values: Any) -> str | None:
        return text(*values)[:_LONGEST_NAME] or None

    given = {"source": payload.get("source"), **{key: details.get(key) for key in _PLACE_DETAILS}}
    return Change(
        id="",
        service=name(details.get("service"), payload.get("component")),
        kind="change",
        summary=cut(summary, _LONGEST_SUMMARY),
        at=at or stamp(),
        by=name(details.get("user"), details.get("author")),
        url=link(*(inner(entry).get("href") for entry in items(event.get("links")))),
        labels={key: said for key, value in given.items() if (said := name(value))},
    )


async def _store(request: Request, change: Change) -> None:
    stores = stores_of(request)
    settings: Settings = stores.settings
    if stores.limit:
        named = {"service": change["service"]} if change["service"] else {}
        change["labels"] = confined(stores.limit, change["labels"] | named)
        change["service"] = change["labels"].pop("service", None)
    change["id"] = change["id"] or blake2s(orjson.dumps(change), digest_size=4).hexdigest()
    await record(stores.database, change, settings.services.keep_changes)
