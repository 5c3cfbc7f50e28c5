"""One stack for most tests. An incident's label `to` chooses its destination."""

from base64 import b64encode

import pytest

from tests.infra.notify.destinations import BOT_TOKEN, Destinations
from testsupport.stack import Stack
from testsupport.waiting import free_port

SECRETS = [f"whsec_{b64encode(letter * 32).decode()}" for letter in (b"a", b"b")]
SIGNING_SECRET = "example-signing-key-0001"
DANA, ELI = "U0DANA", "U0ELI"


def _settings(url):
    webhooks = {
        "signed": {"secret": SECRETS, "headers": {"X-Team": "payments"}},
        "picky": {"events": ["review"], "min_severity": "high"},
        "closed": {"url": f"http://127.0.0.1:{free_port()}/s3cret"},
        "storm": {"digest_after": 2, "digest_window": 2},
        **{name: {} for name in ("flaky", "broken", "busy")},
    }
    bot = {"bot_token": BOT_TOKEN, "channel": "#alerts", "api_url": f"{url}/slack/api"}
    slack = {
        "bot": {**bot, "signing_secret": SIGNING_SECRET, "approvers": [DANA], "digest_after": 0},
        "other": {**bot, "signing_secret": SIGNING_SECRET, "approvers": [ELI]},
        "revoked": {**bot, "bot_token": "xoxb-revoked"},
        "hook": {"webhook_url": f"{url}/slack/hook", "digest_after": 0},
        "storm": {"webhook_url": f"{url}/slack/storm", "digest_after": 3, "digest_window": 2},
    }
    webhooks = {name: {"url": f"{url}/{name}", **own} for name, own in webhooks.items()}
    pagerduty = {"api_url": f"{url}/pagerduty", "api_key": "pd-key", "user": "bot@example.com"}
    return {
        "public_url": "https://tocsin.example.com",
        "incidents": {"second_look_after": 0.1},
        "actions": {"restart": {"url": f"{url}/restart", "match": {"fix": "restart"}}},
        "notifications": {
            "retry_after": [0.1, 0.1],
            "heartbeat_url": f"{url}/heartbeat",
            "heartbeat_every": 0.5,
            "teams": {"ops": {"url": f"{url}/teams", "match": {"to": "teams"}}},
            "pagerduty": {"ops": {**pagerduty, "match": {"to": "pagerduty"}}},
            **{
                kind: {name: {"match": {"to": name}, **own} for name, own in destinations.items()}
                for kind, destinations in (("webhooks", webhooks), ("slack", slack))
            },
        },
    }


@pytest.fixture(scope="package")
def receiver():
    with Destinations() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def tocsin(tmp_path_factory, receiver):
    with Stack(tmp_path_factory.mktemp("notifications")) as stack:
        yield stack.start(_settings(receiver.url), workers=2)


def told(stack, incident_id, count=1):
    """The incident's deliveries, once there are so many and none is pending."""

    def done(incident):
        statuses = [delivery["status"] for delivery in incident["deliveries"]]
        return len(statuses) >= count and "pending" not in statuses

    return stack.until(incident_id, done, "its deliveries")["deliveries"]
