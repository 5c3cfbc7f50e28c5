"""Who is told about incidents."""

import re
from base64 import b64decode
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    SecretStr,
    model_validator,
)

from domain.alerts import SEVERITIES, Severity
from domain.incidents import NOTICE_KINDS, Incident, NoticeKind
from infra.settings.connection import ConnectionSettings
from infra.settings.section import (
    Headers,
    HeaderSecret,
    LabelMatch,
    Name,
    OneOrMany,
    Period,
    Seconds,
    SecretUrl,
    Section,
    WebUrl,
    matches,
)


def signing_key(secret: SecretStr) -> bytes:
    text = secret.get_secret_value().removeprefix("whsec_")
    return b64decode(text + "=" * (-len(text) % 4), validate=True)


def _signing_secret(secret: SecretStr) -> SecretStr:
    try:
        usable = len(signing_key(secret)) >= 24
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(
            "give whsec_ and the base64 of 24 or more random bytes, "
            'such as `echo "whsec_$(openssl rand -base64 32)"` prints'
        )
    return secret


def _member_id(text: str) -> str:
    # People can change their names, so only an id says who clicked.
    if not re.fullmatch(r"[UW][A-Z0-9_]+", text):
        raise ValueError("give a member id, such as U024BE7LH, from the person's Slack profile")
    return text


_SigningSecret = Annotated[HeaderSecret, AfterValidator(_signing_secret)]
_MemberId = Annotated[str, AfterValidator(_member_id)]


class Destination(ConnectionSettings):
    events: frozenset[NoticeKind] = frozenset(NOTICE_KINDS)
    match: LabelMatch = Field(default_factory=dict)
    min_severity: Severity = "info"
    # Messages in one window, after which the rest wait for a digest. 0: never.
    digest_after: NonNegativeInt = 0
    digest_window: Period = 60

    def covers(self, incident: Incident) -> bool:
        least = SEVERITIES.index(self.min_severity)
        return any(
            SEVERITIES.index(alert["severity"]) >= least
            and matches(self.match, alert["labels"], alert["severity"])
            for alert in incident["alerts"]
        )


class WebhookSettings(Destination):
    url: SecretUrl
    # Several while one replaces another.
    secret: Annotated[tuple[_SigningSecret, ...], OneOrMany] = ()
    headers: Headers = Field(default_factory=dict)


class SlackSettings(Destination):
    webhook_url: SecretUrl | None = None
    bot_token: HeaderSecret | None = None
    channel: str | None = None
    signing_secret: HeaderSecret | None = None
    # For Socket Mode, in place of the signing secret.
    app_token: HeaderSecret | None = None
    approvers: frozenset[_MemberId] = frozenset()
    # Who may ask questions, which may cost money, besides the approvers.
    askers: frozenset[_MemberId] = frozenset()
    api_url: WebUrl = "https://slack.com/api/"
    digest_after: NonNegativeInt = 10

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        is_bot = bool(self.bot_token or self.token_file)
        if bool(self.webhook_url) == is_bot:
            raise ValueError("give either webhook_url, or bot_token and channel")
        if is_bot != bool(self.channel):
            raise ValueError("bot_token and channel go together; a webhook has its own channel")
        if bool(self.signing_secret or self.app_token) != bool(self.approvers or self.askers):
            raise ValueError(
                "buttons need both signing_secret and approvers (Slack member ids); "
                "app_token may stand for the first, and questions need only askers"
            )
        if self.askers and not is_bot:
            raise ValueError("questions are answered in threads, which need bot_token")
        return self


class TeamsSettings(Destination):
    # Of a Workflows flow that posts a card when a webhook request is received.
    url: SecretUrl
    digest_after: NonNegativeInt = 10


class PagerDutySettings(Destination):
    api_key: HeaderSecret
    # The e-mail address of the PagerDuty user in whose name notes are added.
    user: Annotated[str, Field(pattern=r"^[!-~]+@[!-~]+$")]
    api_url: WebUrl = "https://api.pagerduty.com"
    events: frozenset[NoticeKind] = frozenset({"review", "report", "failed"})
    # A note belongs to one page, so there is no digest.
    digest_after: Literal[0] = 0


class NotificationSettings(Section):
    webhooks: dict[Name, WebhookSettings] = Field(default_factory=dict)
    slack: dict[Name, SlackSettings] = Field(default_factory=dict)
    teams: dict[Name, TeamsSettings] = Field(default_factory=dict)
    pagerduty: dict[Name, PagerDutySettings] = Field(default_factory=dict)
    timeout: Period = 15
    # The pause before each further attempt. After the last, the delivery has failed.
    retry_after: tuple[Seconds, ...] = (1, 5, 30, 120, 600, 1800, 3600, 7200, 14400)
    heartbeat_url: SecretUrl | None = None
    heartbeat_every: Annotated[Seconds, Field(ge=0.1)] = 60

    @cached_property
    def destinations(self) -> dict[str, Destination]:
        """By the names under which deliveries are stored and shown."""
        sections = {kind: own for kind, own in self if isinstance(own, dict)}
        return {
            f"{kind}.{name}": one for kind, own in sections.items() for name, one in own.items()
        }
