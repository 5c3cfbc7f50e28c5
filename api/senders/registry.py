"""The senders that this Tocsin knows: the built-in ones, and those named in its settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import partial
from typing import Any

from api.problems import Problem
from api.senders import (
    alertmanager,
    azure,
    cloudwatch,
    datadog,
    dbt,
    gcp,
    grafana,
    mapped,
    pagerduty_events,
    pagerduty_webhook,
    prometheus,
    sentry,
)
from api.senders.drafts import AlertDraft, Reader, Unusable, finish
from api.senders.signatures import USUAL_HEADERS, Signature
from api.senders.sns import Fetch, Topics
from api.senders.values import inner
from domain.alerts import Alert
from domain.clock import stamp
from domain.errors import NotFound
from infra.settings import Settings
from infra.settings.intake import IntakeSettings, SenderSettings
from infra.sns import fetch_from_sns

# Every later firing would look like a late copy of an episode dated further ahead than this.
_MOST_CLOCK_ERROR = timedelta(days=1)


@dataclass
class Batch:
    """One body, read."""

    alerts: list[Alert] = field(default_factory=list)
    # By position in the body.
    refused: dict[int, Unusable] = field(default_factory=dict)


class Sender:
    def __init__(
        self, name: str, own: SenderSettings, limits: IntakeSettings, fetch: Fetch
    ) -> None:
        self.name = name
        self.limits = limits
        self.format = kind = own.format_for(name) or "mapped"
        self._labels = own.labels
        self._reader = partial(mapped.read, own.mapping) if own.mapping else _readers(limits)[kind]
        secret = own.secret.get_secret_value() if own.secret else None
        header = own.signature_header or USUAL_HEADERS.get(kind)
        self.signature = (
            Signature(secret, header, own.timestamp_header) if secret and header else None
        )
        self.routing_key = None if header else secret
        self.topics = Topics(own.topics, fetch) if own.topics else None

    def read(self, document: Any) -> Batch:
        batch = Batch()
        horizon = stamp(datetime.now(UTC) + _MOST_CLOCK_ERROR)
        for position, draft in enumerate(self._drafts(document)):
            if position == self.limits.max_alerts:
                raise self._too_many()
            alert = self._finished(draft, horizon) if isinstance(draft, AlertDraft) else draft
            if isinstance(alert, Unusable):
                batch.refused[position] = alert
            else:
                batch.alerts.append(alert)
        return batch

    def _drafts(self, document: Any) -> Iterator[AlertDraft | Unusable]:
        messages = document if isinstance(document, list) else [document]
        # `read` counts too, but only after the work of reading that many.
        for listed in (messages, inner(document).get("alerts")):
            if isinstance(listed, list) and len(listed) > self.limits.max_alerts:
                raise self._too_many()
        for message in map(inner, messages):
            if message:
                yield from self._reader(message)
            else:
                yield Unusable("it is empty, or not a JSON object")

    def _finished(self, draft: AlertDraft, horizon: str) -> Alert | Unusable:
        if len(draft.labels) > (most := self.limits.max_labels):
            reason = f"it has {len(draft.labels):,} labels, and intake.max_labels is {most:,}"
            return Unusable(reason, over_limit=True)
        if draft.starts_at and draft.starts_at > horizon:
            draft.starts_at = None
        if draft.resolved and draft.ends_at and draft.ends_at > horizon:
            draft.ends_at = None
        return finish(draft, self.name, self._labels)

    def _too_many(self) -> Problem:
        return Problem(
            413,
            f"the body has over {self.limits.max_alerts:,} alerts; "
            "send them in smaller batches, or raise intake.max_alerts",
        )


class Senders:
    def __init__(self, settings: Settings, fetch: Fetch = fetch_from_sns) -> None:
        built_in = dict.fromkeys(_readers(settings.intake), SenderSettings())
        self._senders = {
            name: Sender(name, own, settings.intake, fetch)
            for name, own in (built_in | settings.senders).items()
        }

    def get(self, name: str) -> Sender | None:
        return self._senders.get(name)

    def unknown(self, name: str) -> NotFound:
        nearest = get_close_matches(name[:100], self._senders, n=1)
        hint = f"did you mean {nearest[0]}? " if nearest else ""
        known = ", ".join(sorted(self._senders))
        return NotFound(f"there is no sender {name[:100]}: {hint}the senders are {known}")


def _readers(settings: IntakeSettings) -> dict[str, Reader]:
    return {
        "alertmanager": alertmanager.read,
        "azure": azure.read,
        "cloudwatch": cloudwatch.read,
        "datadog": datadog.read,
        "dbt": dbt.read,
        "gcp": gcp.read,
        "grafana": grafana.read,
        "grafana_legacy": grafana.read_legacy,
        "pagerduty_events": pagerduty_events.read,
        "pagerduty_webhook": pagerduty_webhook.read,
        "prometheus": partial(prometheus.read, settings),
        "sentry": sentry.read,
    }
