"""The routes that alerting systems post to."""

from typing import Annotated, Any, NotRequired

import orjson
from fastapi import APIRouter, Path, Request, Response, Security
from fastapi.security.base import SecurityBase
from typing_extensions import TypedDict

from api.access import Admin, Guard, identify
from api.problems import Problem, described
from api.senders import pagerduty_events
from api.senders.admission import INTAKE
from api.senders.receipt import reasons, receive
from api.senders.registry import Sender, Senders
from api.senders.values import inner, items
from domain.alerts import AlertStatus, Severity
from infra.settings.intake import FORMATS
from infra.store.rejects import Reject, recent_rejects


class TakenAlert(TypedDict):
    title: str
    status: AlertStatus
    severity: Severity
    # Null when a rule ignores the alert, or it resolves nothing.
    incident_id: str | None


class RefusedAlert(TypedDict):
    position: int
    reason: str


class Taken(TypedDict):
    alerts: list[TakenAlert]
    refused: NotRequired[list[RefusedAlert]]


class EventAnswer(TypedDict):
    status: str
    message: str
    dedup_key: NotRequired[str]
    errors: NotRequired[list[str]]


class Rejects(TypedDict):
    items: list[Reject]


class _CheckedOnReceipt(SecurityBase):
    """Declares the intake token. `receive` checks it, or the sender's own proof in its place."""

    scheme_name, model = Guard.scheme_name, Guard.model

    async def __call__(self) -> None: ...


router = APIRouter(tags=["senders"])

FROM_A_SENDER = [Security(_CheckedOnReceipt(), scopes=["intake"])]
_Source = Annotated[
    str, Path(description="A built-in sender, or one named in the settings.", examples=[*FORMATS])
]


def _body(description: str, example: object) -> dict[str, Any]:
    # Any JSON: the readers take more than a schema could say.
    content = {"application/json": {"schema": {"description": description}, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


_ALERT = {"labels": {"alertname": "DiskFull", "severity": "warning"}}
_WEBHOOK: dict[str, Any] = {
    "status_code": 202,
    "response_model": Taken,
    "responses": {415: described("The Content-Encoding is not supported.")},
    "dependencies": FROM_A_SENDER,
    "openapi_extra": _body("The sender's own body.", {"alerts": [_ALERT]}),
}


# Grafana can be set to PUT.
@router.put("/v1/webhooks/{source}", **_WEBHOOK)
@router.post("/v1/webhooks/{source}", **_WEBHOOK)
async def take_webhook(source: _Source, request: Request) -> Response:
    """Take a sender's alerts. They are stored before the answer, which lists them in order."""
    origin = f"{request.method} /v1/webhooks/{source}"
    receipt = await receive(request, await sender_named(request, source), origin)
    answer: Taken = {
        "alerts": [
            {
                "title": alert["title"],
                "status": alert["status"],
                "severity": alert["severity"],
                "incident_id": incident_id,
            }
            for alert, incident_id in zip(receipt.batch.alerts, receipt.incident_ids, strict=True)
        ]
    }
    if refused := receipt.batch.refused:
        answer["refused"] = [{"position": at, "reason": why.reason} for at, why in refused.items()]
    return _json(answer, 202)


@router.post(
    "/api/v2/alerts",
    status_code=200,
    response_class=Response,
    dependencies=FROM_A_SENDER,
    openapi_extra=_body("A list of alerts.", [_ALERT]),
)
async def take_as_alertmanager(request: Request) -> Response:
    """Alertmanager's intake. As there, a 400 for some alerts leaves the others taken."""
    receipt = await receive(
        request, await sender_named(request, "prometheus"), "POST /api/v2/alerts"
    )
    if receipt.batch.refused:
        raise Problem(400, f"{reasons(receipt.batch)}; the other alerts were taken")
    return Response()


@router.post(
    "/v2/enqueue",
    status_code=202,
    response_model=EventAnswer,
    responses={400: {"model": EventAnswer, "description": "The event cannot be read."}},
    dependencies=FROM_A_SENDER,
    openapi_extra=_body(
        "An event. Its routing_key may be an intake token.",
        {"event_action": "trigger", "payload": {"summary": "Disk full", "severity": "warning"}},
    ),
)
async def take_as_pagerduty(request: Request) -> Response:
    """PagerDuty's Events API v2."""
    sender = await sender_named(request, "pagerduty_events")
    try:
        receipt = await receive(request, sender, "POST /v2/enqueue")
        if not (events := items(receipt.document)):
            raise Problem(400, "the body holds no event")
    except Problem as problem:
        return refused_as_pagerduty(problem)
    key = pagerduty_events.dedup_key(inner(events[0]))
    return _json({"status": "success", "message": "Event processed", "dedup_key": key}, 202)


@router.get("/v1/rejects")
async def list_rejects(request: Request, caller: Admin) -> Rejects:
    """The latest bodies that could not be read, in whole or in part, newest first."""
    return {"items": await recent_rejects(request.app.state.stores.database)}


def refused_as_pagerduty(problem: Problem) -> Response:
    """Only a 400 has a shape of PagerDuty's own."""
    if problem.status_code != 400:
        raise problem
    refusal = {"status": "invalid event", "message": "Event object is invalid"}
    return _json({**refusal, "errors": [problem.detail]}, 400)


async def sender_named(request: Request, name: str) -> Sender:
    state = request.app.state
    if not hasattr(state, "senders"):
        state.senders = Senders(state.stores.settings)
    senders: Senders = state.senders
    if sender := senders.get(name):
        return sender
    INTAKE.admit(request, await identify(request))
    raise senders.unknown(name)


def _json(content: object, status: int) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")
