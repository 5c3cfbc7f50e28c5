"""Adds the diagnosis as a note to the PagerDuty incident that paged someone."""

import asyncio
from collections.abc import Sequence
from urllib.parse import quote

import httpx

from domain.incidents import Incident
from domain.wording import cut
from infra.connection import client_options
from infra.notify.notices import MessageReceipt, Notice, Undelivered, link, pause_asked
from infra.notify.text import paragraphs_of
from infra.notify.webhooks import call
from infra.settings import Settings
from infra.settings.notifications import PagerDutySettings

_LONGEST_NOTE = 2000
_MOST_PAGES = 5


class PagerDuty:
    parallel = 2
    tells_outage_once = False

    def __init__(self, settings: Settings, pagerduty: PagerDutySettings) -> None:
        self._settings, self._timeout = settings, settings.notifications.timeout
        self._api = pagerduty.api_url.rstrip("/")
        headers = {
            "Authorization": f"Token token={pagerduty.api_key.get_secret_value()}",
            "Accept": "application/vnd.pagerduty+json;version=2",
            "From": pagerduty.user,
        }
        self._client = httpx.AsyncClient(timeout=None, headers=headers, **client_options(pagerduty))

    async def send(self, notice: Notice, earlier: Sequence[MessageReceipt]) -> MessageReceipt:
        note = {"note": {"content": self._note(notice)}}
        for page in await self._pages(notice.incident):
            url = f"{self._api}/incidents/{quote(page, safe='')}/notes"
            await call(self._client, "POST", url, self._timeout, json=note)
        return {}

    async def send_digest(self, notices: Sequence[Notice]) -> None:
        for notice in notices:
            await self.send(notice, [])

    async def aclose(self) -> None:
        await self._client.aclose()

    def _note(self, notice: Notice) -> str:
        asked = [f"Needs a decision: {notice.review['question']}"] if notice.review else []
        text = "\n\n".join([*paragraphs_of(notice, self._settings.mask)[:4], *asked])
        place = link(self._settings, notice.incident["id"]) or notice.incident["id"]
        return f"Tocsin: {cut(text, _LONGEST_NOTE - len(place) - 10)}\n\n{place}"

    async def _pages(self, incident: Incident) -> list[str]:
        alerts = incident["alerts"]
        pages = [alert["pagerduty_id"] for alert in alerts if "pagerduty_id" in alert]
        keys = dict.fromkeys(alert["dedup_key"] for alert in alerts if "dedup_key" in alert)
        if not (pages or keys):
            raise Undelivered("its sender gave no PagerDuty id and no dedup key", final=True)
        for key in list(keys)[:_MOST_PAGES]:
            pages += await self._find(key, is_firing=incident["alert_status"] == "firing")
        if not pages:
            raise Undelivered("PagerDuty has no incident with its dedup key yet")
        return list(dict.fromkeys(pages))[:_MOST_PAGES]

    async def _find(self, key: str, *, is_firing: bool) -> list[str]:
        """Keys are used again, so while the alert fires a resolved page is an earlier one."""
        statuses = ["triggered", "acknowledged", *([] if is_firing else ["resolved"])]
        query = {"incident_key": key, "statuses[]": statuses, "sort_by": "created_at:desc"}
        try:
            async with asyncio.timeout(self._timeout):
                response = await self._client.get(f"{self._api}/incidents", params=query)
            if response.is_success:
                return [str(page["id"]) for page in response.json()["incidents"][:1]]
        except (TimeoutError, httpx.HTTPError) as error:
            raise Undelivered(f"cannot be reached: {str(error) or type(error).__name__}") from None
        except (ValueError, LookupError, TypeError):
            raise Undelivered("the answer is not PagerDuty's") from None
        wait = response.headers.get("ratelimit-reset") if response.status_code == 429 else None
        raise Undelivered(
            f"answered {response.status_code} {response.reason_phrase}", pause=pause_asked(wait)
        )
