"""Sentry's integration platform, and its older WebHooks plugin."""

import re
from collections.abc import Iterator

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, inner, items, labels_of, link, moment, text, word

_PROJECT_IN_URL = re.compile(r"/api/0/projects/[^/]+/([^/]+)/")
_PERSONAL_TAGS = ("user", "sentry:user", "url")


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    action, data = word(message.get("action")), inner(message, "data")
    if "metric_alert" in data or "description_title" in data:
        yield _metric_alert(data, action)
    elif event := inner(data, "event") or inner(data, "error"):
        yield _event(event, data.get("triggered_rule"))
    elif issue := inner(data, "issue"):
        if action not in ("assigned", "archived", "ignored"):
            yield _issue(issue, action)
    elif "event" in data or "issue" in data:
        yield Unusable('"data" holds no readable event or issue')
    elif not data and message.keys() & {"culprit", "project", "event"}:
        yield _plugin_event(message)
    elif not data:
        yield Unusable('there is no "data" object')


def _event(event: Json, rule: object) -> AlertDraft:
    tags = labels_of(event.get("tags"))
    project = _PROJECT_IN_URL.search(text(event.get("url")))
    return AlertDraft(
        identity=text(event.get("issue_id"), event.get("issue_url")),
        severity=severity_of(event.get("level"), tags.get("level")),
        title=text(event.get("title"), event.get("message")),
        description=f"{text(event.get('message'))}\n{text(event.get('culprit'))}".strip(),
        # A rule such as "any new error" says nothing of what broke, so it is not the alertname:
        # unrelated errors would share one incident.
        labels=labels_of(
            {"service": text(event.get("project_slug"), project and project[1]), "rule": rule},
            {"environment": event.get("environment")},
            {
                name: value
                for name, value in tags.items()
                if name.split(".")[0] not in _PERSONAL_TAGS
            },
        ),
        starts_at=moment(event.get("datetime"), event.get("timestamp")),
        url=link(event.get("web_url")),
    )


def _plugin_event(message: Json) -> AlertDraft:
    event = inner(message, "event")
    facts = {
        "issue_id": message.get("id"),
        "title": text(event.get("title"), message.get("message")),
        "level": text(message.get("level"), event.get("level")),
        "culprit": message.get("culprit"),
        "project_slug": text(message.get("project_slug"), message.get("project")),
        "web_url": message.get("url"),
    }
    return _event(event | facts, text(*items(message.get("triggering_rules"))))


def _issue(issue: Json, action: str) -> AlertDraft:
    # Reopening by hand leaves both times as they were, and would look like a late copy.
    by_hand = action == "unresolved" and word(issue.get("substatus")) != "regressed"
    resolved = word(action, issue.get("status")) == "resolved"
    return AlertDraft(
        identity=text(issue.get("id")),
        resolved=resolved,
        severity=severity_of(issue.get("level")),
        title=text(issue.get("title")),
        description=text(issue.get("culprit")),
        labels=labels_of({"service": inner(issue, "project").get("slug")}),
        starts_at=None
        if by_hand or resolved
        else moment(issue.get("lastSeen"), issue.get("firstSeen")),
        url=link(issue.get("web_url"), issue.get("permalink")),
    )


def _metric_alert(data: Json, action: str) -> AlertDraft:
    alert, rule = inner(data, "metric_alert"), inner(data, "metric_alert", "alert_rule")
    prefix, _, rest = text(data.get("description_title")).partition(": ")
    state = action if action in ("critical", "warning", "resolved") else prefix.lower()
    name = text(rule.get("name"), alert.get("title"), rest, prefix)
    project = text(*items(alert.get("projects")))
    return AlertDraft(
        identity=text(alert.get("id"), name) and f"metric/{text(alert.get('id'), name)}",
        resolved=state == "resolved",
        severity=severity_of(state),
        title=name,
        description=text(data.get("description_text")),
        labels=labels_of(
            {"alertname": name, "service": project, "environment": rule.get("environment")}
        ),
        starts_at=moment(alert.get("date_started")),
        ends_at=moment(alert.get("date_closed")),
        url=link(data.get("web_url")),
    )
