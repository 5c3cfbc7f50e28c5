"""Google Cloud Monitoring, and Error Reporting, which uses the same channels."""

import re
from collections.abc import Iterator

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, inner, items, labels_of, link, moment, runbook_in, text, word

_USUAL_NAMES = {"service_name": "service", "cluster_name": "cluster", "namespace_name": "namespace"}
# A location is a region, one of its zones, or `global`.
_REGION = re.compile(r"[a-z]+-[a-z]+\d+")


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    if word(message.get("version")) == "test":
        return
    if incident := inner(message, "incident"):
        yield _incident(incident)
    elif "incident_id" in message:
        yield _incident(message)
    elif "group_info" in message or "exception_info" in message:
        yield _error_group(message)
    else:
        yield Unusable('there is no "incident" object')


def _incident(incident: Json) -> AlertDraft:
    name = text(incident.get("policy_name"), incident.get("condition_name"))
    resource = labels_of(inner(incident, "resource").get("labels"))
    region = _REGION.match(resource.get("location") or resource.get("zone", ""))
    labels = labels_of(
        {"region": region and region[0]},
        resource,
        {usual: resource.get(theirs) for theirs, usual in _USUAL_NAMES.items()},
        inner(incident, "metric").get("labels"),
        inner(incident, "metadata").get("user_labels"),
        incident.get("policy_user_labels"),
        {"alertname": name},
    )
    documentation = inner(incident, "documentation") or {"content": incident.get("documentation")}
    advice = text(documentation.get("content"))
    links = [" ".join(labels_of(entry).values()) for entry in items(documentation.get("links"))]
    state, ends_at = word(incident.get("state")), moment(incident.get("ended_at"))
    return AlertDraft(
        identity=text(incident.get("incident_id")),
        resolved=state == "closed" or (state != "open" and ends_at is not None),
        severity=severity_of(incident.get("severity")),
        title=name,
        description=f"{text(incident.get('summary'))}\n{advice}".strip(),
        labels=labels,
        starts_at=moment(incident.get("started_at")),
        ends_at=ends_at,
        runbook_url=runbook_in("\n".join([*links, advice])),
        url=link(incident.get("url")),
    )


def _error_group(message: Json) -> AlertDraft:
    group, error = inner(message, "group_info"), inner(message, "exception_info")
    event = inner(message, "event_info")
    summary = ": ".join(filter(None, [text(error.get("type")), text(error.get("message"))]))
    return AlertDraft(
        identity=text(group.get("detail_link")).partition("?")[0],
        title=text(summary, message.get("subject")),
        description=text(event.get("log_message")),
        labels=labels_of({"service": event.get("service"), "project_id": group.get("project_id")}),
        url=link(group.get("detail_link")),
    )
