"""Grafana's unified alerting: Alertmanager's shape, with readings and more links."""

from collections.abc import Iterator

from api.senders import alertmanager, grafana_legacy
from api.senders.drafts import AlertDraft, Unusable
from api.senders.values import Json, link, text


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    if "ruleName" in message and "alerts" not in message:
        yield from grafana_legacy.read(message)
        return
    group = alertmanager.Group(message)
    for entry in alertmanager.entries(message):
        if isinstance(entry, Unusable):
            yield entry
        elif not _is_test(draft := alertmanager.member(entry, group)):
            yield _enriched(draft, entry)


def read_legacy(message: Json) -> Iterator[AlertDraft | Unusable]:
    """An upgrade turns a legacy channel into a contact point, and keeps its URL."""
    return read(message) if "alerts" in message else grafana_legacy.read(message)


def _is_test(draft: AlertDraft) -> bool:
    return (draft.labels.get("alertname"), draft.labels.get("instance")) == ("TestAlert", "Grafana")


def _enriched(draft: AlertDraft, entry: Json) -> AlertDraft:
    name, rule = draft.labels.get("alertname"), draft.labels.get("rulename")
    # These inherit the rule's summary, which then describes a reading that was never made.
    if rule and name in ("DatasourceNoData", "DatasourceError"):
        draft.title = f"{name}: {draft.title or rule}"
    readings = text(entry.get("valueString"), entry.get("values"))
    draft.description = "\n".join(filter(None, [draft.description, readings]))
    draft.url = draft.url or link(entry.get("panelURL"), entry.get("dashboardURL"))
    return draft
