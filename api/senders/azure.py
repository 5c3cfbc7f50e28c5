"""Azure Monitor: the common alert schema, and the bodies that alerts have without it."""

from collections.abc import Iterator

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, inner, items, labels_of, link, moment, runbook_in, text, word
from domain.alerts import Severity

# Azure's own scale: elsewhere, sev1 is critical.
_SEVERITIES: dict[str, Severity] = {
    "0": "critical",
    "1": "high",
    "2": "medium",
    "3": "low",
    "4": "info",
}
_MOST_CONDITIONS = 10


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    data = inner(message, "data") or message
    essentials = inner(data, "essentials") or _essentials_of_older(data)
    context = inner(data, "alertContext") or inner(data, "context")
    if not any(essentials.values()):
        yield Unusable('there is no "data.essentials"; turn on the common alert schema')
        return
    # Managed Prometheus passes on the rule's labels and annotations.
    notes = inner(context, "annotations")
    rule = text(essentials.get("alertRule"))
    note = text(essentials.get("description"), notes.get("description"), notes.get("summary"))
    resolved = word(essentials.get("monitorCondition")) in ("resolved", "deactivated")
    identity, level = text(essentials.get("alertId")), word(essentials.get("severity"))
    fired, ended = essentials.get("firedDateTime"), essentials.get("resolvedDateTime")
    event = inner(context, "activityLog") or context
    news = inner(event, "properties") if _is_of_health(essentials, event) else None
    if news is not None:
        # Each update is an alert of its own, always "Fired". The event says what it is about.
        about = text(news.get("trackingId"), *items(essentials.get("alertTargetIDs")))
        identity = f"{rule} {about or text(event.get('resourceId'), identity)}".lower()
        note = note or "\n".join(text(news.get(part)) for part in ("title", "details")).strip()
        if word(event.get("status")) == "resolved":
            resolved, fired, ended = True, None, ended or fired
    conditions = [inner(entry) for entry in items(inner(context, "condition").get("allOf"))]
    labels = labels_of(
        *(condition.get("dimensions") for condition in conditions),
        {"resource": _resource(essentials), "signal": essentials.get("signalType")},
        inner(context, "labels"),
        inner(data, "customProperties"),
        {"alertname": rule},
    )
    yield AlertDraft(
        identity=identity,
        resolved=resolved,
        severity=_SEVERITIES.get(level.removeprefix("sev").strip()) or severity_of(level),
        title=text(rule, note, context.get("operationName"), essentials.get("monitoringService")),
        description="\n".join([note, *map(_reading, conditions[:_MOST_CONDITIONS])]).strip(),
        labels=labels,
        starts_at=moment(fired),
        ends_at=moment(ended),
        runbook_url=link(labels.get("runbook_url"), notes.get("runbook_url")) or runbook_in(note),
        url=link(
            essentials.get("investigationLink"),
            *(condition.get("linkToSearchResultsUI") for condition in conditions),
            context.get("LinkToSearchResults"),
        ),
    )


def _is_of_health(essentials: Json, event: Json) -> bool:
    named = (essentials.get("monitoringService"), event.get("eventSource"))
    return any(word(name).replace(" ", "") in ("servicehealth", "resourcehealth") for name in named)


def _essentials_of_older(data: Json) -> Json:
    context = inner(data, "context")
    activity = inner(context, "activityLog")
    status = word(data.get("status"))
    at = text(context.get("timestamp"), activity.get("eventTimestamp"))
    resource = text(context.get("resourceId"), activity.get("resourceId"))
    rule = text(context.get("id"))
    return {
        "alertId": f"{rule} {resource}" if rule else activity.get("eventDataId"),
        "alertRule": text(
            context.get("name"),
            data.get("AlertRuleName"),
            inner(activity, "properties").get("title"),
            activity.get("operationName"),
            data.get("BudgetName"),
        ),
        "description": text(
            context.get("description"), data.get("Description"), activity.get("description")
        ),
        "severity": text(context.get("severity"), data.get("Severity"), activity.get("level")),
        "monitorCondition": status if context else None,
        "resolvedDateTime" if status in ("resolved", "deactivated") else "firedDateTime": at,
        "alertTargetIDs": resource,
        "investigationLink": text(context.get("portalLink"), data.get("LinkToSearchResults")),
    }


def _resource(essentials: Json) -> str:
    target = text(*items(essentials.get("alertTargetIDs"))).rpartition("/")[2]
    return text(*items(essentials.get("configurationItems")), target)


def _reading(condition: Json) -> str:
    measure = text(condition.get("metricName"), condition.get("searchQuery"))
    test = f"{text(condition.get('operator'))} {text(condition.get('threshold'))}".strip()
    value = text(condition.get("metricValue"))
    return f"{measure} = {value} ({test})" if measure and value else measure
