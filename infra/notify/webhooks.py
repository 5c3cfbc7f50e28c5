"""Posts JSON, signed to the Standard Webhooks specification."""

import asyncio
import hmac
import time
from base64 import b64encode
from collections.abc import Sequence
from hashlib import blake2s
from typing import Any

import httpx
import orjson

from domain.clock import stamp
from domain.wording import cut
from infra.connection import client_options
from infra.notify.notices import MessageReceipt, Notice, Undelivered, link, pause_asked
from infra.settings import Settings
from infra.settings.notifications import WebhookSettings, signing_key

_FIELDS = (
    *("id", "title", "severity", "status", "alert_status", "alert_count", "labels", "created_at"),
    *("firing_count", "part_of"),
    *("trace_id", "route", "final_route", "report", "actions", "usage", "error"),
)
_MOST_FINDINGS = 10


class Webhook:
    parallel = 16
    tells_outage_once = False

    def __init__(self, settings: Settings, webhook: WebhookSettings) -> None:
        self._settings = settings
        self._webhook = webhook
        self._client = httpx.AsyncClient(
            timeout=None, headers={"User-Agent": "Tocsin"}, **client_options(webhook)
        )

    async def send(self, notice: Notice, earlier: Sequence[MessageReceipt]) -> MessageReceipt:
        incident, delivery = notice.incident, notice.delivery
        data: dict[str, Any] = {name: value for name, value in incident.items() if name in _FIELDS}
        data["url"] = link(self._settings, incident["id"])
        data["findings"] = [
            {key: value for key, value in finding.items() if key not in ("data", "exhibits")}
            for finding in notice.findings(_MOST_FINDINGS)
        ]
        data["review"] = notice.review
        data["question"], data["answer"] = self._settings.mask.within(notice.exchange or [None] * 2)
        data["alerts"] = [
            {key: alert[key] for key in ("status", "severity", "labels")}
            for alert in incident["alerts"]
        ]
        await self._post(delivery["id"], delivery["kind"], delivery["created_at"], data)
        return {}

    async def send_digest(self, notices: Sequence[Notice]) -> None:
        items = [
            {
                "webhook_id": notice.delivery["id"],
                "type": f"incident.{notice.delivery['kind']}",
                "id": notice.incident["id"],
                "title": cut(notice.incident["title"], 200),
                "severity": notice.incident["severity"],
                "status": notice.incident["status"],
                "url": link(self._settings, notice.incident["id"]),
                "diagnosis": (report := notice.incident["report"]) and report.get("diagnosis"),
            }
            for notice in notices
        ]
        members = "".join(sorted(notice.delivery["id"] for notice in notices)).encode()
        digest_id = f"msg_{blake2s(members, digest_size=12).hexdigest()}"
        await self._post(digest_id, "digest", stamp(), {"items": items})

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _post(self, message_id: str, kind: str, at: str, data: dict[str, Any]) -> None:
        body = orjson.dumps({"type": f"incident.{kind}", "timestamp": at, "data": data})
        timestamp = str(int(time.time()))
        headers = httpx.Headers({n: v.get_secret_value() for n, v in self._webhook.headers.items()})
        headers["content-type"] = "application/json"
        headers.update({"webhook-id": message_id, "webhook-timestamp": timestamp})
        if self._webhook.secret:
            signed = f"{message_id}.{timestamp}.".encode() + body
            digests = (hmac.digest(signing_key(s), signed, "sha256") for s in self._webhook.secret)
            headers["webhook-signature"] = " ".join(f"v1,{b64encode(d).decode()}" for d in digests)
        url, timeout = self._webhook.url.get_secret_value(), self._settings.notifications.timeout
        await call(self._client, "POST", url, timeout, content=body, headers=headers)


async def call(
    client: httpx.AsyncClient, method: str, url: str, timeout: float, **request: Any
) -> None:
    """Raises `Undelivered` unless the answer is 2xx. Its body, of any size, is not read."""
    try:
        async with asyncio.timeout(timeout), client.stream(method, url, **request) as response:
            status, retry_after = response.status_code, response.headers.get("retry-after")
    except TimeoutError:
        raise Undelivered(f"no answer within {timeout:g} s (notifications.timeout)") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        reason = str(error).replace(url, "the URL") or type(error).__name__
        raise Undelivered(f"cannot be reached: {reason}") from None
    if not 200 <= status < 300:
        advice = "; redirects are not followed" if 300 <= status < 400 else ""
        raise Undelivered(
            f"answered {status} {httpx.codes.get_reason_phrase(status)}{advice}",
            final=status == 410,
            pause=pause_asked(retry_after),
        )
