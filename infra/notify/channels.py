"""The channel for each section of [notifications]."""

from pkgutil import resolve_name

from infra.notify.notices import Channel
from infra.settings import Settings

# Imported only when configured, since an unused client costs start-up time and memory.
_CHANNELS = {
    "webhooks": "infra.notify.webhooks:Webhook",
    "slack": "infra.notify.slack:Slack",
    "teams": "infra.notify.teams:Teams",
    "pagerduty": "infra.notify.pagerduty:PagerDuty",
}


def open_channel(settings: Settings, destination: str) -> Channel:
    kind = resolve_name(_CHANNELS[destination.partition(".")[0]])
    channel: Channel = kind(settings, settings.notifications.destinations[destination])
    return channel
