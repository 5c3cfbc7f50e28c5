"""One request from a sender, from its first header to its alerts being stored."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from fastapi import Request

from api.dependencies import stores_of
from api.problems import Problem
from api.senders.admission import Admission
from api.senders.drafts import Unusable
from api.senders.parsing import parse
from api.senders.registry import Batch, Sender
from api.senders.values import text
from domain.clock import stamp
from domain.errors import Forbidden, StoreUnavailable
from domain.masking import MASK, Masker
from domain.text import decoded
from incidents.admitting import admitted
from incidents.intake import take_alerts
from incidents.stores import IncidentStores
from infra.settings import Settings
from infra.store.rejects import Reject, keep_reject

log = logging.getLogger(__name__)

# Reading a larger body would hold up every other request.
_READ_IN_THREAD_ABOVE = 128 * 1024
_KEPT_CHARACTERS = 16 * 1024
_REASONS_TOLD = 5
# PagerDuty's older names for a routing key.
_OLDER_KEYS = Masker([r"""(?:service|integration)_key\W{1,6}(?P<secret>[\w-]+)"""])


@dataclass
class ReceivedBody:
    document: Any
    batch: Batch
    incident_ids: list[str | None]


async def receive(request: Request, sender: Sender, origin: str) -> ReceivedBody:
    stores = stores_of(request)
    admission = Admission(request, sender)
    await admission.check_headers()
    body = b""
    try:
        body = await request.body()
        admission.check_body(body)
        large = len(body) > _READ_IN_THREAD_ABOVE
        depth = sender.limits.max_nesting
        document = await asyncio.to_thread(parse, body, depth) if large else parse(body, depth)
        await admission.check_document(document)
        batch = await asyncio.to_thread(sender.read, document) if large else sender.read(document)
        if _refuse_outside_limit(batch, stores) and not batch.alerts:
            raise Problem(403, reasons(batch))
        if batch.refused and not batch.alerts:
            over_limit = any(refusal.over_limit for refusal in batch.refused.values())
            detail = f"the body holds no usable {sender.name} alert: {reasons(batch)}"
            raise Problem(413 if over_limit else 400, detail)
    except Problem as problem:
        # A stranger must not be able to push an operator's evidence out of the list.
        if admission.granted and problem.status_code != 401:
            await _keep(request, sender, problem.detail, body)
        raise
    incident_ids = await take_alerts(stores, batch.alerts, origin) if batch.alerts else []
    if batch.refused:
        await _keep(request, sender, f"{reasons(batch)}; the other alerts were taken", body)
    return ReceivedBody(document, batch, incident_ids)


def _refuse_outside_limit(batch: Batch, stores: IncidentStores) -> bool:
    """Whether there was any such alert. The others are still taken."""
    if stores.limit is None:
        return False
    alerts, batch.alerts = batch.alerts, []
    positions = [at for at in range(len(alerts) + len(batch.refused)) if at not in batch.refused]
    for position, alert in zip(positions, alerts, strict=True):
        try:
            admitted(stores.settings, stores.limit, alert)
            batch.alerts.append(alert)
        except Forbidden as error:
            batch.refused[position] = Unusable(str(error))
    return len(batch.alerts) < len(alerts)


def reasons(batch: Batch) -> str:
    refused = list(batch.refused.items())
    if len(refused) == 1 and not batch.alerts:
        return refused[0][1].reason
    told = [f"alert {at}: {refusal.reason}" for at, refusal in refused[:_REASONS_TOLD]]
    more = len(refused) - len(told)
    return "; ".join([*told, f"and {more:,} more"] if more else told)


async def _keep(request: Request, sender: Sender, reason: str, body: bytes) -> None:
    stores: IncidentStores = request.app.state.stores
    settings = stores.settings
    log.warning("could not read all of a body for the sender %s: %s", sender.name, reason)
    if not settings.intake.keep_rejects:
        return
    # Masked before it is cut, or the cut could leave the first half of a secret.
    start = _masked(decoded(body[: 5 * _KEPT_CHARACTERS])[: _KEPT_CHARACTERS + 2048], settings)
    reject: Reject = {
        "at": stamp(),
        "source": sender.name,
        "reason": _masked(reason, settings),
        "content_type": _masked(request.headers.get("content-type", ""), settings)[:200],
        "user_agent": _masked(request.headers.get("user-agent", ""), settings)[:200],
        "body": start[:_KEPT_CHARACTERS],
        "body_bytes": len(body),
    }
    try:
        await keep_reject(stores.database, reject, settings.intake.keep_rejects)
    except StoreUnavailable as error:
        log.warning("could not keep that body: %s", error)


def _masked(content: str, settings: Settings) -> str:
    secrets = [token.secret for token in settings.tokens]
    secrets += [sender.secret for sender in settings.senders.values() if sender.secret]
    for secret in secrets:
        content = content.replace(secret.get_secret_value(), MASK)
    return settings.mask(_OLDER_KEYS(text(content)))
