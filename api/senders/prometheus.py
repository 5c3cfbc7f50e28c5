"""Prometheus sending straight to Tocsin, as it would to Alertmanager."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from api.senders import alertmanager
from api.senders.drafts import AlertDraft, Unusable
from api.senders.values import Json, word
from domain.clock import stamp
from infra.settings.intake import IntakeSettings

_NO_GROUP = alertmanager.Group({})


def read(settings: IntakeSettings, message: Json) -> Iterator[AlertDraft | Unusable]:
    if "alerts" in message and "labels" not in message:
        yield from alertmanager.read(message)
        return
    now = datetime.now(UTC)
    draft = alertmanager.described(message, _NO_GROUP)
    for name in settings.replica_labels:
        draft.labels.pop(name, None)
    if draft.ends_at:
        draft.resolved = draft.ends_at <= stamp(now)
    elif word(message.get("status")) == "resolved":
        draft.resolved = True
    else:
        draft.ends_at = stamp(now + timedelta(seconds=settings.resolve_timeout))
    draft.leased = True
    yield draft
