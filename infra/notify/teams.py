"""Microsoft Teams, as an Adaptive Card posted to a Workflows webhook."""

from collections.abc import Sequence
from typing import Any

import httpx

from domain.alerts import firing_of
from domain.wording import cut
from infra.connection import client_options
from infra.notify.notices import MessageReceipt, Notice, link
from infra.notify.text import DIGEST_LINES, digest_of, exactly, headline_of, paragraphs_of
from infra.notify.webhooks import call
from infra.settings import Settings
from infra.settings.notifications import TeamsSettings

# A message may have about 28 kB, and JSON may take several bytes for a character.
_ROOM = 7000


class Teams:
    # Teams throttles a webhook above four requests a second.
    parallel = 1
    tells_outage_once = True

    def __init__(self, settings: Settings, teams: TeamsSettings) -> None:
        self._settings = settings
        self._url = teams.url.get_secret_value()
        self._client = httpx.AsyncClient(timeout=None, **client_options(teams))

    async def send(self, notice: Notice, earlier: Sequence[MessageReceipt]) -> MessageReceipt:
        incident, mask, review = notice.incident, self._settings.mask, notice.review
        asked = (
            [review["question"], review["action"] and exactly(review["action"])] if review else []
        )
        state = f"Alerts: {firing_of(incident['firing_count'], incident['alert_count'])}"
        paragraphs = [*filter(None, asked), *paragraphs_of(notice, mask), state]
        await self._post(
            headline_of(notice, mask), paragraphs, link(self._settings, incident["id"])
        )
        return {}

    async def send_digest(self, notices: Sequence[Notice]) -> None:
        headline, lines = digest_of(notices, self._settings.mask)
        await self._post(headline, list(lines.values())[:DIGEST_LINES], link(self._settings))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post(self, headline: str, paragraphs: list[str], url: str | None) -> None:
        body, room = [_text(cut(headline, 200), weight="Bolder", size="Medium")], _ROOM
        for paragraph in paragraphs:
            if room > 0:
                body += map(_text, cut(paragraph, min(room, 2000)).splitlines())
                room -= len(paragraph) + 100 * (1 + paragraph.count("\n"))
        actions = [{"type": "Action.OpenUrl", "title": "Open in Tocsin", "url": url}] if url else []
        card = {"type": "AdaptiveCard", "version": "1.4", "body": body, "actions": actions}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        message = {"type": "message", "attachments": [attachment]}
        await call(
            self._client, "POST", self._url, self._settings.notifications.timeout, json=message
        )


def _text(text: str, **style: str) -> dict[str, Any]:
    """A TextBlock would read it as Markdown. A TextRun does not."""
    return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}
