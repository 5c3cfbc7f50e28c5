"""Opens incidents for alerts, and joins alerts to the open ones."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind
from ulid import ULID

from domain.alerts import Alert, Severity, digest_of, identity_of
from domain.labels import thing_of
from graphs.risk import assess_risk
from incidents.admitting import admitted, limit_field
from incidents.grouping import groups_of
from incidents.stores import IncidentStores
from infra.settings import Settings
from infra.settings.section import LabelMatch, matches
from infra.store.arrivals import Arrival, Opening
from infra.store.terms import LISTED, incident_terms
from observability.tracing import traceparent_of, tracer

log = logging.getLogger(__name__)

# After this many, other requests get a turn on the event loop.
_ALERTS_A_TURN = 50


@dataclass(frozen=True)
class Receipt:
    # None for an ignored alert, and for a resolve that no incident was waiting for.
    incident_id: str | None
    opened: bool


async def take_alerts(
    stores: IncidentStores, alerts: Sequence[Alert], origin: str
) -> list[str | None]:
    """Store the alerts, and return the incident of each. `origin` names a new trace's root."""
    return [
        receipt.incident_id for receipt in await _take(stores, alerts, origin, {}, grouped=True)
    ]


async def open_incident(
    stores: IncidentStores,
    *,
    title: str,
    description: str = "",
    severity: Severity = "medium",
    labels: Mapping[str, str] | None = None,
    dedup_key: str | None = None,
    fingerprint: str | None = None,
    asked: bool = False,
    fields: Mapping[str, str] | None = None,
    origin: str,
) -> Receipt:
    """Only an earlier incident with the same `dedup_key` is joined; labels group nothing here.

    A `fingerprint` joins in the same way, but names no page in PagerDuty.
    """
    alert = Alert(
        source="api",
        fingerprint=dedup_key or fingerprint or str(ULID()),
        status="firing",
        severity=severity,
        title=title,
        description=description,
        labels=dict(labels or {}),
    )
    if dedup_key:
        alert["dedup_key"] = dedup_key
    if runbook_url := alert["labels"].get("runbook_url"):
        alert["runbook_url"] = runbook_url
    [receipt] = await _take(
        stores,
        [alert],
        origin,
        {**(fields or {}), **({"asked": "1"} if asked else {})},
        grouped=False,
    )
    return receipt


def plan_opening(
    settings: Settings, alert: Alert, origin: str, fields: dict[str, str], *, listed: bool = True
) -> tuple[Opening, Span]:
    """A new incident, and the root of its trace, which is exported only if someone ends it.

    An unlisted one is a replay's trial, and must not stand before a real incident in the queue.
    """
    risk = assess_risk(settings.rules, alert["severity"], alert["labels"])
    incident_id = str(ULID())
    attributes = {"tocsin.incident.id": incident_id, "tocsin.source": alert["source"]}
    root = tracer.start_span(origin, Context(), SpanKind.SERVER, attributes)
    opening = Opening(
        id=incident_id,
        severity=alert["severity"],
        lane=risk["level"] if listed else "low",
        traceparent=traceparent_of(root),
        terms=[LISTED, *incident_terms(alert["title"], alert["labels"])] if listed else [],
        fields=fields,
    )
    return opening, root


async def _take(
    stores: IncidentStores,
    alerts: Sequence[Alert],
    origin: str,
    fields: dict[str, str],
    *,
    grouped: bool,
) -> list[Receipt]:
    settings, fields = stores.settings, {**fields, **limit_field(stores.limit)}
    alerts = [admitted(settings, stores.limit, one, asked="asked" in fields) for one in alerts]
    arrivals: dict[int, Arrival] = {}
    roots: dict[str, Span] = {}
    ruled = {at: alert for at, given in enumerate(alerts) if (alert := _ruled(settings, given))}
    groups = groups_of(settings, [*ruled.values()]) if grouped else [None] * len(ruled)
    for (position, alert), group in zip(ruled.items(), groups, strict=True):
        opening = None
        if alert["status"] == "firing":
            opening, root = plan_opening(settings, alert, origin, fields)
            roots[opening.id] = root
        thing = thing_of(alert["labels"], settings.services.labels)
        arrivals[position] = Arrival(
            alert, identity_of(alert), group, opening, *_profile(settings, alert), thing
        )
        if position % _ALERTS_A_TURN == _ALERTS_A_TURN - 1:
            await asyncio.sleep(0)

    ids = await stores.arrivals.store([*arrivals.values()])
    stores.wakeups.soon()
    receipts = [Receipt(None, opened=False)] * len(alerts)
    for (position, arrival), incident_id in zip(arrivals.items(), ids, strict=True):
        opening = arrival.opening
        receipts[position] = Receipt(incident_id, opening is not None and opening.id == incident_id)
        if opening and opening.id == incident_id:
            roots[opening.id].end()
            trace_id = opening.traceparent.split("-")[1]
            log.info("incident opened", extra={"incident_id": incident_id, "trace_id": trace_id})
    return receipts


def _ruled(settings: Settings, alert: Alert) -> Alert | None:
    """The alert after the rules, masked. No resolve is ignored: its firing may have got in."""
    for rule in settings.rules:
        if matches(rule.match, alert["labels"], alert["severity"]):
            if rule.ignore and alert["status"] == "firing":
                return None
            alert = alert.copy()
            alert["labels"] = alert["labels"] | rule.labels
            alert["severity"] = rule.severity or alert["severity"]
    return settings.alert_mask(alert)


def _profile(settings: Settings, alert: Alert) -> tuple[str, bool]:
    """A digest of all that the settings make of the alert, and whether it has an action."""

    def applies(match: LabelMatch | None) -> bool:
        return match is not None and matches(match, alert["labels"], alert["severity"])

    actions = [applies(action.match) for action in settings.actions.values()]
    others = [applies(rule.match) for rule in settings.rules]
    others += [applies(rule.match) for rule in settings.router.rules]
    others += [applies(to.match) for to in settings.notifications.destinations.values()]
    return digest_of([alert["severity"], actions, others])[:8], any(actions)
