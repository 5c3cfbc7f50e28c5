"""Grafana's legacy alerting: one alert per rule, however many series match."""

import re
from collections.abc import Iterator

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import Json, inner, items, labels_of, link, runbook_in, text, word

_STATE_PREFIX = re.compile(r"(?:\[(Alerting|OK|No Data|Paused|Pending)\] *)?(.*)", re.I | re.DOTALL)
_MOST_READINGS = 20


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    heading = _STATE_PREFIX.fullmatch(text(message.get("title")))
    assert heading is not None
    name = text(message.get("ruleName"), heading[2])
    state = word(message.get("state"), heading[1])
    if name == "Test notification" or state in ("paused", "pending"):
        return
    rule = text(message.get("ruleId"))
    labels = labels_of(message.get("tags"), {"alertname": name})
    note = text(message.get("message"))
    yield AlertDraft(
        identity=f"{text(message.get('orgId'))}/{rule}" if rule else name,
        resolved=state == "ok",
        severity=severity_of(labels.get("severity")),
        title=f"{name}: no data" if name and state in ("no_data", "no data") else name,
        description="\n".join([note, *_readings(message)]).strip(),
        labels=labels,
        runbook_url=link(labels.get("runbook_url")) or runbook_in(note),
        url=link(message.get("ruleUrl")),
    )


def _readings(message: Json) -> Iterator[str]:
    for match in map(inner, items(message.get("evalMatches"))[:_MOST_READINGS]):
        if metric := text(match.get("metric")):
            yield f"{metric} = {text(match.get('value'), 'no value')}"
