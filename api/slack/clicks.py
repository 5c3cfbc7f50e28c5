"""A click on Approve or Reject."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any, Literal

from api.problems import Problem
from api.senders.values import inner, items
from domain.errors import Conflict, NotFound
from incidents.decisions import decide
from incidents.stores import IncidentStores
from infra.notify.blocks import escaped, outcome, without_buttons
from infra.notify.notices import Undelivered
from infra.settings import Settings
from infra.settings.notifications import SlackSettings

log = logging.getLogger(__name__)

NO_CLICK = "the form has no payload that is a click on a button"


@dataclass(frozen=True)
class Click:
    verdict: Literal["approve", "reject"]
    incident_id: str
    review_id: str
    member: str
    name: str
    response_url: str | None
    # The blocks of the message that has the button.
    blocks: list[Any]


def click_in(payload: Any) -> Click | None:
    """None for anything else that the app may be sent."""
    try:
        if payload["type"] != "block_actions":
            return None
        action, user = payload["actions"][0], payload["user"]
        if action["action_id"] not in ("approve", "reject"):
            return None
        incident_id, review_id = action["value"].split(" ", 1)
        url = payload.get("response_url") or ""
        return Click(
            verdict=action["action_id"],
            incident_id=incident_id,
            review_id=review_id,
            member=str(user["id"]),
            name=str(user.get("username") or user.get("name") or "")[:80],
            response_url=url if url.startswith(("https://", "http://")) else None,
            blocks=[inner(block) for block in items(inner(payload, "message").get("blocks"))],
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Problem(400, NO_CLICK) from None


async def answer_click(
    stores: IncidentStores, click: Click, apps: dict[str, SlackSettings]
) -> dict[str, Any]:
    try:
        incident = await stores.incidents.get(click.incident_id)
        # Whoever approves for one team's channel does not thereby approve for another's.
        if not any(click.member in app.approvers and app.covers(incident) for app in apps.values()):
            log.warning("Slack member %s may not decide on %s", click.member, incident["id"])
            return _aside(f"Nothing was decided: {click.member} is not among the approvers.")
        by = f"{click.name} (Slack {click.member})" if click.name else f"Slack {click.member}"
        await decide(stores, click.incident_id, click.review_id, click.verdict, by=by)
        reviews = (await stores.incidents.get(click.incident_id))["reviews"]
    except (Conflict, NotFound) as error:
        return _aside(f"Your click changed nothing: {error}")
    said = outcome(next(review for review in reviews if review["id"] == click.review_id))
    blocks = without_buttons(click.blocks, said)
    return {"replace_original": True, "text": escaped(said, 300), "blocks": blocks, "mrkdwn": False}


def _aside(text: str) -> dict[str, Any]:
    """Shown only to the one who clicked."""
    shown = {"response_type": "ephemeral", "replace_original": False}
    return {**shown, "text": escaped(text, 600), "mrkdwn": False}


async def respond(click: Click, reply: dict[str, Any], settings: Settings) -> None:
    from infra.notify.slack import post_to_url

    try:
        if url := click.response_url:
            await asyncio.to_thread(post_to_url, url, reply, settings.notifications.timeout)
    except Undelivered as error:
        log.warning("Slack was not told what became of a click: %s", error)
