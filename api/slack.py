"""The route to which Slack posts a click on Approve or Reject."""

import asyncio
import logging
import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qs

import orjson
from fastapi import APIRouter, BackgroundTasks, Request, Response

from api.access import SelfChecked
from api.dependencies import ServiceDep
from api.problems import Problem, described
from api.senders.values import inner, items
from domain.errors import Conflict, NotFound
from incidents.decisions import decide
from incidents.service import Service
from infra.notify.blocks import escaped, outcome, without_buttons
from infra.notify.notices import Undelivered
from infra.settings import Settings
from infra.settings.notifications import SlackSettings

log = logging.getLogger(__name__)

router = APIRouter(tags=["slack"])


@dataclass(frozen=True)
class _Click:
    verdict: Literal["approve", "reject"]
    incident_id: str
    review_id: str
    member: str
    name: str
    response_url: str | None
    # The blocks of the message that has the button.
    blocks: list[Any]


@router.post(
    "/v1/slack/actions",
    dependencies=[SelfChecked],
    response_class=Response,
    responses={400: described("Not a click."), 401: described("Not signed by Slack.")},
)
async def take_click(request: Request, service: ServiceDep, later: BackgroundTasks) -> None:
    """The Request URL of the Slack app's interactivity. Slack's signature stands for a token."""
    apps = await _signers(request, service.settings)
    if (click := _read(await request.body())) is None:
        return
    reply = await _answer(service, click, apps)
    if click.response_url:
        # Slack wants its 200 within three seconds.
        later.add_task(_respond, click.response_url, reply, service.settings)


async def _signers(request: Request, settings: Settings) -> list[SlackSettings]:
    """The destinations whose secret signed this. One app may serve several."""
    timestamp = request.headers.get("x-slack-request-timestamp", "")
    signature = request.headers.get("x-slack-signature", "")
    refusal = Problem(
        401,
        "X-Slack-Signature is missing, over five minutes old, or not made with a "
        "signing_secret under [notifications.slack]",
    )
    if not (
        re.fullmatch(r"[0-9]{1,12}", timestamp) and re.fullmatch(r"v0=[0-9a-f]{64}", signature)
    ):
        raise refusal
    from slack_sdk.signature import SignatureVerifier

    body = (await request.body()).decode(errors="replace")
    signers = [
        slack
        for slack in settings.notifications.slack.values()
        if (secret := slack.signing_secret)
        and SignatureVerifier(secret.get_secret_value()).is_valid(body, timestamp, signature)
    ]
    if not signers:
        raise refusal
    return signers


def _read(body: bytes) -> _Click | None:
    """None for anything else that the app may be sent."""
    try:
        form = parse_qs(body.decode())
        if "ssl_check" in form:
            return None
        payload = orjson.loads(form["payload"][0])
        if payload["type"] != "block_actions":
            return None
        action, user = payload["actions"][0], payload["user"]
        if action["action_id"] not in ("approve", "reject"):
            return None
        incident_id, review_id = action["value"].split(" ", 1)
        url = payload.get("response_url") or ""
        return _Click(
            verdict=action["action_id"],
            incident_id=incident_id,
            review_id=review_id,
            member=str(user["id"]),
            name=str(user.get("username") or user.get("name") or "")[:80],
            response_url=url if url.startswith(("https://", "http://")) else None,
            blocks=[inner(block) for block in items(inner(payload, "message").get("blocks"))],
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Problem(400, "the form has no payload that is a click on a button") from None


async def _answer(service: Service, click: _Click, apps: list[SlackSettings]) -> dict[str, Any]:
    try:
        incident = await service.catalogue.get(click.incident_id)
        # Whoever approves for one team's channel does not thereby approve for another's.
        if not any(click.member in app.approvers and app.covers(incident) for app in apps):
            log.warning("Slack member %s may not decide on %s", click.member, incident["id"])
            return _aside(f"Nothing was decided: {click.member} is not among the approvers.")
        by = f"{click.name} (Slack {click.member})" if click.name else f"Slack {click.member}"
        await decide(service, click.incident_id, click.review_id, click.verdict, by=by)
        reviews = (await service.catalogue.get(click.incident_id))["reviews"]
    except (Conflict, NotFound) as error:
        return _aside(f"Your click changed nothing: {error}")
    said = outcome(next(review for review in reviews if review["id"] == click.review_id))
    blocks = without_buttons(click.blocks, said)
    return {"replace_original": True, "text": escaped(said, 300), "blocks": blocks, "mrkdwn": False}


def _aside(text: str) -> dict[str, Any]:
    """Shown only to the one who clicked."""
    shown = {"response_type": "ephemeral", "replace_original": False}
    return {**shown, "text": escaped(text, 600), "mrkdwn": False}


async def _respond(url: str, reply: dict[str, Any], settings: Settings) -> None:
    from infra.notify.slack import post_to_url

    try:
        await asyncio.to_thread(post_to_url, url, reply, settings.notifications.timeout)
    except Undelivered as error:
        log.warning("Slack was not told what became of a click: %s", error)
