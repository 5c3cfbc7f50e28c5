"""What the API takes in, and from whom."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, SecretStr, model_validator

from domain.alerts import Severity
from domain.errors import BadSettings
from infra.settings.section import (
    AccessMatch,
    HeaderSecret,
    Name,
    OneOrMany,
    Period,
    Seconds,
    Section,
)

Role = Literal["intake", "viewer", "approver", "admin"]
Format = Literal[
    "alertmanager",
    "azure",
    "cloudwatch",
    "datadog",
    "dbt",
    "gcp",
    "grafana",
    "grafana_legacy",
    "pagerduty_events",
    "pagerduty_webhook",
    "prometheus",
    "sentry",
]

ROLES: tuple[Role, ...] = get_args(Role)
FORMATS: tuple[Format, ...] = get_args(Format)

_SIGNING_FORMATS = ("grafana", "pagerduty_events", "pagerduty_webhook", "sentry")
_MIB = 1024 * 1024


def _topic(arn: str) -> str:
    parts = arn.split(":")
    if len(parts) != 6 or parts[0] != "arn" or parts[2] != "sns" or not all(parts):
        raise ValueError("give a topic's ARN, such as arn:aws:sns:eu-west-1:123456789012:alarms")
    return arn


_Strings = Annotated[tuple[str, ...], OneOrMany]


class IntakeSettings(Section):
    # Each holds for a body as sent and once decompressed: the first for senders' bodies, the
    # second for the JSON of every other route.
    max_body_bytes: PositiveInt = 16 * _MIB
    max_request_bytes: PositiveInt = _MIB
    # For a request to arrive whole.
    read_timeout: Period = 20
    max_nesting: Annotated[int, Field(ge=8, le=200)] = 64
    max_alerts: PositiveInt = 10_000
    max_labels: PositiveInt = 256
    keep_rejects: NonNegativeInt = 100
    # The lease of a Prometheus alert that comes without `endsAt`.
    resolve_timeout: Annotated[Period, Field(le=365 * 86400)] = 300
    # Labels that only tell the halves of a Prometheus pair apart.
    replica_labels: frozenset[str] = frozenset({"prometheus_replica", "__replica__"})
    session_lifetime: Annotated[Seconds, Field(ge=1)] = 12 * 3600


class FieldMapping(Section):
    """Where another sender's JSON keeps each fact, as dotted paths. The first one present wins."""

    title: Annotated[_Strings, Field(min_length=1)]
    # The list of alerts. Without it, the body is one alert or a list of them.
    alerts: str | None = None
    # Here every path counts: together they identify the alert.
    fingerprint: _Strings = ()
    description: _Strings = ()
    status: _Strings = ()
    severity: _Strings = ()
    starts_at: _Strings = ()
    ends_at: _Strings = ()
    url: _Strings = ()
    runbook_url: _Strings = ()
    labels: dict[str, _Strings] = Field(default_factory=dict)
    # Objects, or lists of tags, whose every entry becomes a label.
    labels_from: _Strings = ()
    resolved_when: _Strings = ("resolved", "ok", "closed", "recovered", "up")
    ignored_when: _Strings = ()
    severities: dict[str, Severity] = Field(default_factory=dict)


class SenderSettings(Section):
    """A built-in sender by its own name, another of the same `format`, or a `mapping`."""

    format: Format | None = None
    mapping: FieldMapping | None = None
    secret: HeaderSecret | None = None
    signature_header: Name | None = None
    timestamp_header: Name | None = None
    topics: tuple[Annotated[str, AfterValidator(_topic)], ...] = ()
    # Added to each alert that lacks them.
    labels: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.format and self.mapping:
            raise ValueError("give format or mapping, not both")
        if (self.signature_header or self.timestamp_header) and not self.secret:
            raise ValueError("a signature cannot be checked without secret")
        return self

    def format_for(self, name: str) -> str | None:
        """The built-in format that this sender speaks, or None if it is mapped."""
        return None if self.mapping else self.format or name


class TokenSettings(Section):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    secret: HeaderSecret
    role: Role
    match: AccessMatch = Field(default_factory=dict)


def check_senders(senders: Mapping[str, SenderSettings]) -> None:
    """What a section cannot check alone, since it does not know its own name."""
    for name, sender in senders.items():
        kind = sender.format_for(name)
        if kind and kind not in FORMATS:
            nearest = get_close_matches(kind, FORMATS, n=1)
            hint = f"did you mean {nearest[0]}? Otherwise " if nearest else ""
            raise BadSettings(f"senders.{name} is not built in: {hint}give it a format or mapping")
        if sender.topics and kind != "cloudwatch":
            raise BadSettings(f"senders.{name}.topics applies only to the cloudwatch format")
        if sender.secret and not sender.signature_header and kind not in _SIGNING_FORMATS:
            raise BadSettings(
                f"senders.{name}.secret: this sender signs nothing by itself. Give it an intake "
                "token under [[tokens]], or name the header of its HMAC in signature_header"
            )


def check_tokens(tokens: Sequence[TokenSettings]) -> None:
    owners: dict[SecretStr, TokenSettings] = {}
    for token in tokens:
        if (first := owners.setdefault(token.secret, token)) is not token:
            raise BadSettings(f"the tokens {first.name} and {token.name} have the same secret")
