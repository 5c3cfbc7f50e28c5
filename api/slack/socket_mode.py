"""Takes clicks and mentions over a connection that Tocsin opens, so Slack need not reach it."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from typing import Any

from slack_sdk import WebClient
from slack_sdk.socket_mode.builtin import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from api.problems import Problem
from api.slack.clicks import answer_click, click_in, respond
from api.slack.mentions import take_event
from incidents.stores import IncidentStores
from infra.connection import Credentials
from infra.settings.notifications import SlackSettings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
# slack-sdk logs the connection's URL, which holds a ticket.
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL + 1)


async def keep_listening(stores: IncidentStores) -> None:
    """One connection for each app. Slack gives each event to one of the processes that listen."""
    by_token: defaultdict[str, dict[str, SlackSettings]] = defaultdict(dict)
    for name, app in stores.settings.notifications.slack.items():
        if app.app_token:
            by_token[app.app_token.get_secret_value()][name] = app
    await asyncio.gather(*(_listen(stores, token, apps) for token, apps in by_token.items()))


async def _listen(stores: IncidentStores, token: str, apps: dict[str, SlackSettings]) -> None:
    first, loop = next(iter(apps.values())), asyncio.get_running_loop()
    web = WebClient(
        base_url=first.api_url.rstrip("/") + "/",
        timeout=round(stores.settings.notifications.timeout) or 1,
        ssl=Credentials(first).context,
        logger=_SILENT,
    )

    def take(client: Any, request: SocketModeRequest) -> None:
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        asyncio.run_coroutine_threadsafe(_take(stores, request, apps), loop)

    client = SocketModeClient(token, web_client=web, logger=_SILENT, concurrency=2)
    client.socket_mode_request_listeners.append(take)
    try:
        # Once it has connected, the client connects again by itself.
        while True:
            try:
                await asyncio.to_thread(client.connect)
                await asyncio.Event().wait()
            except Exception as error:  # noqa: BLE001 - slack-sdk's, or any of the network's
                log.warning("cannot connect to Slack: %s", stores.settings.mask.error(error))
                await asyncio.sleep(_RETRY_SECONDS)
    finally:
        await asyncio.to_thread(client.close)


async def _take(
    stores: IncidentStores, request: SocketModeRequest, apps: dict[str, SlackSettings]
) -> None:
    try:
        if request.type == "events_api":
            await take_event(stores, request.payload, apps)
        with suppress(Problem):
            if request.type == "interactive" and (click := click_in(request.payload)):
                await respond(click, await answer_click(stores, click, apps), stores.settings)
    except Exception:
        log.exception("could not take what Slack sent")
