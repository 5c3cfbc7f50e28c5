"""PagerDuty's V3 webhooks. Three refusals in a row switch a subscription off for a day."""

from collections.abc import Iterator

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, inner, labels_of, link, moment, text, word


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    event = inner(message, "event") or message
    kind, incident = word(event.get("event_type")), inner(event, "data")
    if not (kind or incident):
        yield Unusable('there is no "event" object; only V3 webhooks are read')
    elif _is_incident(incident, kind):
        yield _draft(incident, kind, moment(event.get("occurred_at")))


def _is_incident(data: Json, kind: str) -> bool:
    if word(data.get("type")) == "incident":
        return True
    # Notes and tasks only refer to their incident.
    return "title" in data and "incident" not in data and not kind.startswith(("service", "pagey"))


def _draft(incident: Json, kind: str, occurred_at: str | None) -> AlertDraft:
    status = word(incident.get("status"))
    if status not in ("triggered", "acknowledged", "resolved"):
        status = kind.removeprefix("incident.")
    priority, service = incident.get("priority"), incident.get("service")
    reopened_at = occurred_at if kind == "incident.reopened" else incident.get("reopened_at")
    return AlertDraft(
        identity=text(incident.get("id"), incident.get("incident_key"), incident.get("number")),
        pagerduty_id=text(incident.get("id")),
        resolved=status == "resolved",
        severity=severity_of(inner(priority).get("summary"), priority, incident.get("urgency")),
        title=text(incident.get("title"), incident.get("summary")),
        description=text(incident.get("description")),
        labels=labels_of(
            {"service": service if isinstance(service, str) else inner(service).get("summary")}
        ),
        # A resolve does not say when a reopened incident began again, only when it ended.
        starts_at=None if status == "resolved" else moment(reopened_at, incident.get("created_at")),
        ends_at=occurred_at,
        url=link(incident.get("html_url")),
    )
