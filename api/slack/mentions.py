"""A mention in an incident's thread is a follow-up, and one elsewhere is a question."""

import html
import logging
import re
from contextlib import aclosing
from typing import Any

from api.senders.values import inner, text
from domain.errors import Conflict, Forbidden, NotFound, StoreUnavailable
from domain.limits import usual_name
from domain.wording import clipped
from evidence.confinement import places_in
from incidents import decisions
from incidents.intake import open_incident
from incidents.stores import IncidentStores
from infra.notify.notices import Undelivered
from infra.settings.notifications import SlackSettings
from infra.store.outbox import asked_in_thread, incident_of_thread

log = logging.getLogger(__name__)

# Slack's last retry comes after five minutes.
_REMEMBERED_SECONDS = 3600
_MENTION = re.compile(r"<@[A-Z0-9_]+(?:\|[^<>]*)?>")
_LINK = re.compile(r"<(?:[^<>|]*\|)?([^<>|]*)>")


async def take_event(stores: IncidentStores, payload: Any, apps: dict[str, SlackSettings]) -> None:
    """`apps` are the destinations that it can have come for, by their names."""
    event = inner(payload, "event")
    member, channel = text(event.get("user")), text(event.get("channel"))
    bots = {name: app for name, app in apps.items() if not app.webhook_url}
    if event.get("type") != "app_mention" or event.get("bot_id") or not (member and bots):
        return
    # An edit of the message is the same question, and a retry is too.
    said = f"slack:{channel}:{text(event.get('ts'))}"
    try:
        if not await stores.database.try_periodic_lock(said, _REMEMBERED_SECONDS):
            return
        await _ask(stores, event, bots)
    except (Conflict, Forbidden, NotFound, StoreUnavailable) as error:
        from infra.notify.slack import Slack

        async with aclosing(Slack(stores.settings, next(iter(bots.values())))) as slack:
            try:
                thread = text(event.get("thread_ts")) or None
                await slack.whisper(channel, member, thread, f"Nothing was asked: {error}.")
            except Undelivered as failure:
                log.warning("Slack was not told why a question was refused: %s", failure)


async def _ask(
    stores: IncidentStores, event: dict[str, Any], bots: dict[str, SlackSettings]
) -> None:
    member, channel = text(event["user"]), text(event.get("channel"))
    allowed = {name: app for name, app in bots.items() if member in app.askers | app.approvers}
    if not allowed:
        raise Conflict(f"{member} is not among those who may ask")
    plain = _LINK.sub(r"\1", _MENTION.sub("", text(event.get("text"))[:4000]))
    if not (question := clipped(html.unescape(plain), 1000)):
        raise Conflict("write the question after the mention")

    # The answer is for a channel, so the question keeps to the places that its match names.
    here = [app for app in allowed.values() if app.channel == channel] or allowed.values()
    limit = [
        {usual_name(n): test for n, test in app.match.items() if places_in({usual_name(n): test})}
        for app in here
    ]
    asking = stores.within(limit if all(limit) else None)
    thread, by = text(event.get("thread_ts"), event.get("ts")), f"Slack {member}"
    if not (incident_id := await incident_of_thread(stores.database, channel, thread)):
        name = next(
            (n for n, app in allowed.items() if app.channel == channel), next(iter(allowed))
        )
        receipt = await open_incident(
            asking,
            title=question,
            # A thread is known by its first answer, and someone may write again before that.
            fingerprint=f"slack:{channel}:{thread}",
            asked=True,
            fields=asked_in_thread(f"slack.{name}", channel, thread),
            origin="Slack mention",
        )
        if receipt.opened or not (incident_id := receipt.incident_id):
            return
    incident = await stores.incidents.get(incident_id)
    # Whoever may ask in one team's channel may not thereby ask in another's.
    if not (incident["asked"] or any(app.covers(incident) for app in allowed.values())):
        raise Conflict(f"{member} is not among those who may ask about this incident")
    if review := incident["review"]:
        await decisions.decide(
            asking, incident_id, review["id"], "request_info", by=by, comment=question
        )
    else:
        await decisions.ask(asking, incident_id, question, by=by)
