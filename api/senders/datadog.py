"""Datadog's webhook, with the default template or with more of its variables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, labels_of, link, moment, runbook_in, text, word

_BRACKET = re.compile(r"\[((?:[^\[\]{]|\{[^}]*\})*)\] *")
_STATE = re.compile(
    r"(?:Re-)?(Triggered|Warn(?:ing)?|No data|Recovered|Renotify)(?: on (.*))?", re.IGNORECASE
)
_MONITOR_LINK = re.compile(r"\[Monitor Status\]\(([^)\s]+)\)")
# What a variable with no value turns into: the word null, or its own name.
_UNSET = re.compile(r"null|\$[A-Z_]+")


@dataclass
class _Heading:
    """A title such as `[P2] [Triggered on {host:a}] Load is high`, taken apart."""

    name: str = ""
    state: str = ""
    scope: str = ""
    priority: str = ""
    is_test: bool = False


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    given = {
        name.lower(): value
        for name, value in message.items()
        if not (isinstance(value, str) and _UNSET.fullmatch(value))
    }
    heading = _heading(text(given.get("title"), given.get("event_title"), given.get("alert_title")))
    if heading.is_test:
        return
    state = word(given.get("alert_transition"), heading.state)
    resolved = state == "recovered"
    scope = labels_of(text(given.get("alert_scope"), heading.scope).strip("*"))
    monitor = text(given.get("alert_id"), heading.name)
    body = text(given.get("body"), given.get("event_msg"), given.get("text"), given.get("message"))
    at = moment(given.get("date"), given.get("last_updated"))
    yield AlertDraft(
        identity=monitor and f"{monitor} {sorted(scope.items())}",
        resolved=resolved,
        severity=severity_of(
            given.get("alert_priority"),
            given.get("priority") if re.fullmatch(r"p\d", word(given.get("priority"))) else None,
            heading.priority,
            given.get("alert_type"),
        ),
        title=f"{heading.name}: no data" if heading.name and "no data" in state else heading.name,
        description=body.removeprefix("%%%").removesuffix("%%%").strip(),
        labels=labels_of(
            {"host": given.get("hostname")}, given.get("tags"), scope, {"alertname": heading.name}
        ),
        starts_at=None if resolved else at,
        ends_at=at,
        runbook_url=runbook_in(body),
        url=link(given.get("link"), given.get("url"), *_MONITOR_LINK.findall(body[-8192:])),
    )


def _heading(title: str) -> _Heading:
    heading, kept, at = _Heading(), "", 0
    while at < 4096 and (bracket := _BRACKET.match(title, at)):
        at = bracket.end()
        if not heading.state and (state := _STATE.fullmatch(bracket[1])):
            heading.state, heading.scope = state[1], state[2] or ""
        elif re.fullmatch(r"P[1-5]", bracket[1]):
            heading.priority = bracket[1]
        elif bracket[1] == "TEST":
            heading.is_test = True
        else:
            kept += bracket[0]
    heading.name = (kept + title[at:]).strip()
    return heading
