"""Slack, through an incoming webhook or as a bot with one thread for each incident."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.client import HTTPException
from math import ceil
from ssl import SSLContext
from typing import Any, TypeVar

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError

from domain.wording import cut
from infra.connection import Credentials, UnusableFile
from infra.notify.blocks import SlackMessage, digest_message, escaped, notice_message
from infra.notify.notices import MessageReceipt, Notice, Undelivered, pause_asked
from infra.settings import Settings
from infra.settings.notifications import SlackSettings

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")

# slack-sdk logs the URL of a failed request, and a webhook's URL is its secret.
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL + 1)
_PASSING_ERRORS = frozenset(
    {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable"}
    | {"request_timeout", "team_added_to_org", "org_login_required"}
)
# Slack would otherwise fetch the links in a message, and read the preview as markup.
_LITERAL = {"unfurl_links": False, "unfurl_media": False, "mrkdwn": False}


class Slack:
    # Slack takes about one message a second in a channel.
    parallel = 2

    def __init__(self, settings: Settings, slack: SlackSettings) -> None:
        self._settings = settings
        self._slack = slack
        self.tells_outage_once = slack.webhook_url is not None
        self._timeout = settings.notifications.timeout
        # slack-sdk blocks. With threads of its own, a slow Slack holds up no investigation.
        self._threads = ThreadPoolExecutor(2 * self.parallel, "slack")
        self._credentials = Credentials(slack)
        self._bot = WebClient(
            slack.bot_token.get_secret_value() if slack.bot_token else None,
            base_url=slack.api_url.rstrip("/") + "/",
            timeout=ceil(self._timeout),
            ssl=self._credentials.context,
            retry_handlers=[],
            logger=_SILENT,
        )

    async def send(self, notice: Notice, earlier: Sequence[MessageReceipt]) -> MessageReceipt:
        begun = (one for one in (*earlier, notice.thread or {}) if "thread" not in one)
        thread = next((receipt["ts"] for receipt in begun if "ts" in receipt), None)
        asks = bool(notice.review and "decision" not in notice.review)
        # A reply is easily missed, and a question or a turn for the worse must not be.
        is_loud = asks or notice.is_graver
        reply: dict[str, Any] = {"thread_ts": thread, "reply_broadcast": is_loud} if thread else {}
        if asked_in := (notice.thread or {}).get("asked_in"):
            reply["channel"] = asked_in
        receipt = await self._post(self._message(notice), reply)
        receipt |= {"thread": thread} if thread else {}
        for stale in earlier:
            await self._show_decision(notice, stale)
        return {**receipt, "open_review": notice.delivery["key"]} if receipt and asks else receipt

    async def send_digest(self, notices: Sequence[Notice]) -> None:
        await self._post(digest_message(notices, self._settings), {})

    async def whisper(self, channel: str, member: str, thread: str | None, text: str) -> None:
        """Seen only by that member."""
        body = {"channel": channel, "user": member, "text": escaped(text, 600), "mrkdwn": False}
        body |= {"thread_ts": thread} if thread else {}
        await self._call(partial(self._ask, "chat.postEphemeral", body))

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _message(self, notice: Notice) -> SlackMessage:
        return notice_message(notice, self._settings, buttons=bool(self._slack.approvers))

    async def _post(self, message: SlackMessage, reply: dict[str, Any]) -> MessageReceipt:
        body = {**message, **_LITERAL}
        if url := self._slack.webhook_url:
            post = partial(post_to_url, url.get_secret_value(), body, self._timeout)
            await self._call(partial(post, self._credentials.context))
            return {}
        body |= {"channel": self._slack.channel, **reply}
        answer = await self._call(partial(self._ask, "chat.postMessage", body))
        return {name: str(answer[name]) for name in ("channel", "ts") if answer.get(name)}

    async def _show_decision(self, latest: Notice, receipt: MessageReceipt) -> None:
        """Replace the buttons of a review that has been decided, here or elsewhere."""
        if "open_review" not in receipt:
            return
        delivery = latest.delivery.copy()
        delivery["kind"], delivery["key"] = "review", receipt["open_review"]
        notice = replace(latest, delivery=delivery)
        if notice.review and "decision" in notice.review:
            place = {"channel": receipt.get("channel"), "ts": receipt.get("ts")}
            try:
                await self._call(partial(self._ask, "chat.update", place | self._message(notice)))
                del receipt["open_review"]
            except Undelivered as error:
                # A click on a stale button is refused, so this is only a blemish.
                log.info("the buttons of a decided review stay in Slack: %s", error)

    def _ask(self, method: str, body: dict[str, Any]) -> dict[str, Any]:
        try:
            data = self._bot.api_call(method, json=body).data
        except SlackApiError as error:
            response = error.response
            if isinstance(response, dict):  # the answer was not JSON
                raise _refusal(response["status"], "not JSON", response["headers"]) from None
            word = response.data.get("error") if isinstance(response.data, dict) else None
            raise _refusal(response.status_code, str(word or ""), response.headers) from None
        except (OSError, HTTPException, SlackClientError) as error:
            raise _unreachable(error) from None
        return data if isinstance(data, dict) else {}

    async def _call(self, request: Callable[[], Answer]) -> Answer:
        try:
            self._bot.token = self._credentials.refresh() or self._bot.token
            async with asyncio.timeout(self._timeout):
                return await asyncio.get_running_loop().run_in_executor(self._threads, request)
        except UnusableFile as error:
            raise Undelivered(str(error)) from None
        except TimeoutError:
            late = f"no answer within {self._timeout:g} s (notifications.timeout)"
            raise Undelivered(late) from None


def post_to_url(
    url: str, body: dict[str, Any], timeout: float, ssl: SSLContext | None = None
) -> None:
    """To an incoming webhook, or to the `response_url` of a click. Blocks."""
    client = WebhookClient(url, timeout=ceil(timeout), ssl=ssl, retry_handlers=[], logger=_SILENT)
    try:
        response = client.send_dict(body)
    except (OSError, HTTPException, SlackClientError, ValueError) as error:
        raise _unreachable(error) from None
    if not 200 <= response.status_code < 300:
        raise _refusal(response.status_code, response.body, response.headers)


def _unreachable(error: Exception) -> Undelivered:
    reason = getattr(error, "reason", None) or getattr(error, "strerror", None)
    return Undelivered(f"cannot be reached: {reason or type(error).__name__}")


def _refusal(status: int, word: str, headers: Mapping[str, Any]) -> Undelivered:
    # Slack's own errors are one word. Anything else is a proxy's page, which may quote the URL.
    known = word.strip().isidentifier()
    passing = status >= 500 or status in (408, 429) or word in _PASSING_ERRORS or not known
    retry_after = next((v for name, v in headers.items() if name.lower() == "retry-after"), None)
    reason = f"Slack answered {status} {cut(word.strip(), 80) if known else ''}".strip()
    return Undelivered(reason, final=not passing, pause=pause_asked(retry_after))
