"""Senders that prove themselves without a token, while tokens are set."""

import hmac
import json
import time
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from api.senders.registry import Senders
from api.senders.signatures import Signature
from domain.errors import SourceUnavailable
from tests.api.senders.bodies import sample
from tests.api.senders.tokens import ADMIN, INTAKE, TOKENS

KEY = "example-signing-key-0001"
TOPIC = "arn:aws:sns:eu-west-1:000000000000:intake-alarms"
SNS = "https://sns.eu-west-1.amazonaws.com"
CERTIFICATE = f"{SNS}/SimpleNotificationService-1.pem"
SNS_KEY = rsa.generate_private_key(65537, 2048)


def test_signatures_match_worked_examples(monkeypatch):
    plain = "e140cc2d345c1e2bdce4aadf1c9f423f14e00416b27c1f9e0e693b113e5dcad2"
    timed = {"S": "c7ea3505eb734614d20b63bd8917b1c847d9435f8405a5a104ade3cbbc728d91"}
    timed["T"] = "1772600000"
    assert Signature(KEY, "S").objection({"S": plain}, b'{"ok":true}') is None
    assert "from this clock" in Signature(KEY, "S", "T").objection(timed, b'{"ok":true}')
    monkeypatch.setattr(time, "time", lambda: 1772600200)
    assert Signature(KEY, "S", "T").objection(timed, b'{"ok":true}') is None


@pytest.mark.parametrize("tokens", [TOKENS, []], ids=["tokens", "no tokens"])
@pytest.mark.parametrize(
    ("name", "header", "form"),
    [
        ("grafana/firing_with_values", "X-Grafana-Alerting-Signature", "{}"),
        ("pagerduty_webhook/triggered_p1", "X-PagerDuty-Signature", "v1=0ld,v1={}"),
        ("sentry/issue_alert", "Sentry-Hook-Signature", "{}"),
    ],
)
def test_a_signature_is_enough_and_is_required(app_with, tokens, name, header, form):
    api = app_with(tokens=tokens, senders={"own": {"format": name.split("/")[0], "secret": KEY}})
    body = json.dumps(sample(name)).encode()
    signed = {header: form.format(hmac.digest(KEY.encode(), body, "sha256").hex())}

    def post(content, headers):
        return api.post("/v1/webhooks/own", content=content, headers=headers)

    assert post(body, signed).json()["alerts"][0]["incident_id"]
    assert post(body + b" ", signed).status_code == 401
    assert post(body, {header.encode(): b"\xe9"}).status_code == 401
    assert post(body, ADMIN).status_code == 401
    assert api.get("/v1/rejects", headers=ADMIN).json()["items"] == []


def certificate():
    name, now = x509.Name.from_rfc4514_string("CN=sns.amazonaws.com"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, SNS_KEY.public_key(), 1, now, now)
    return builder.sign(SNS_KEY, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def sns_signed(name, version="1", **fields):
    envelope = {**sample(f"cloudwatch/{name}"), "SigningCertURL": CERTIFICATE, **fields}
    names = ("Message", "MessageId", "Subject", "SubscribeURL", "Timestamp", "Token", "TopicArn")
    text = "".join(f"{key}\n{envelope[key]}\n" for key in (*names, "Type") if key in envelope)
    digest = hashes.SHA1() if version == "1" else hashes.SHA256()
    signature = b64encode(SNS_KEY.sign(text.encode(), padding.PKCS1v15(), digest)).decode()
    return {**envelope, "SignatureVersion": version, "Signature": signature}


class Sns:
    """The app with a stand-in for the fetcher, so that nothing is really fetched."""

    def __init__(self, app_with, topics=(TOPIC,)):
        self.fetched, self.down = [], False
        self.api = app_with(tokens=TOKENS, senders={"cloudwatch": {"topics": topics}})
        state = self.api.app.state
        state.senders = Senders(state.stores.settings, self._fetch)

    async def _fetch(self, url):
        if self.down:
            raise SourceUnavailable("cannot reach SNS")
        self.fetched.append(url)
        return certificate()

    def post(self, message, **params):
        return self.api.post("/v1/webhooks/cloudwatch", content=json.dumps(message), params=params)


def test_sns_signatures_of_both_versions_are_checked_with_one_fetch(app_with):
    sns = Sns(app_with)
    for version in "12":
        assert sns.post(sns_signed("alarm_json_in_string", version)).json()["alerts"]
    assert sns.post({**sns_signed("ok"), "Message": '{"AlarmName": "forged"}'}).status_code == 401
    assert sns.post({**sns_signed("ok"), "Signature": "é"}).status_code == 401
    assert sns.fetched == [CERTIFICATE]


def test_unsigned_fields_beside_a_signed_message_are_not_read(app_with):
    envelope = {**sns_signed("ok"), "AlarmName": "forged", "NewStateValue": "ALARM"}
    (alert,) = Sns(app_with).post(envelope).json()["alerts"]
    assert (alert["title"], alert["status"]) == ("catalog-db-cpu", "resolved")


def test_a_subscription_to_a_listed_topic_is_confirmed(app_with):
    sns = Sns(app_with)
    answer = sns.post(sns_signed("subscription_confirmation", SubscribeURL=f"{SNS}/?Token=1"))
    assert answer.json() == {"alerts": []}
    assert sns.fetched == [CERTIFICATE, f"{SNS}/?Token=1"]


@pytest.mark.parametrize(
    "fields",
    [
        {"TopicArn": "arn:aws:sns:eu-west-1:111111111111:theirs"},
        {"SigningCertURL": "https://sns.example.com/SimpleNotificationService-1.pem"},
        {"SigningCertURL": f"{SNS}/?Action=Unsubscribe&a=.pem"},
        {"SubscribeURL": "https://sns.example.com/"},
    ],
)
def test_nothing_is_fetched_for_another_topic_or_host(app_with, fields):
    sns = Sns(app_with)
    request = sns_signed("subscription_confirmation", **{"SubscribeURL": f"{SNS}/?a", **fields})
    assert sns.post(request).status_code == 401
    assert sns.fetched == []


def test_without_topics_nothing_is_fetched_and_the_log_says_what_to_do(app_with, caplog):
    sns = Sns(app_with, topics=())
    request = sns_signed("subscription_confirmation", SubscribeURL=f"{SNS}/?a")
    assert sns.post(request).status_code == 401
    assert sns.post(request, token=INTAKE).status_code == 202
    assert sns.fetched == []
    assert "senders.cloudwatch.topics" in caplog.text


def test_raw_delivery_is_unsigned_and_needs_a_token(app_with):
    sns, alarm = Sns(app_with), sample("cloudwatch/raw_delivery_no_envelope")
    assert sns.post(alarm).status_code == 401
    assert sns.post([sns_signed("ok"), alarm]).status_code == 401
    assert sns.post(alarm, token=INTAKE).json()["alerts"]


def test_sns_is_asked_to_come_back_when_its_certificate_cannot_be_had(app_with):
    sns = Sns(app_with)
    sns.down = True
    response = sns.post(sns_signed("ok"))
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
