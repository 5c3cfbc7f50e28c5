"""Proves that an envelope came from SNS, for one of our topics, and answers its handshake."""

import logging
import re
from base64 import b64decode
from collections.abc import Awaitable, Callable, Collection

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from api.senders.values import Json, text
from domain.errors import SourceUnavailable
from infra.sns import is_sns_url

log = logging.getLogger(__name__)

Fetch = Callable[[str], Awaitable[bytes]]

_NOTIFICATION_FIELDS = ("Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type")
_CONFIRMATION_FIELDS = (
    "Message",
    "MessageId",
    "SubscribeURL",
    "Timestamp",
    "Token",
    "TopicArn",
    "Type",
)
_DIGESTS = {"1": hashes.SHA1(), "2": hashes.SHA256()}
_CERTIFICATE = re.compile(r"https://[^/]+/SimpleNotificationService-[\w-]+\.pem", re.ASCII)
_MOST_KEYS = 64


class Topics:
    """A good signature proves only that SNS sent a message; anyone can own a topic there."""

    def __init__(self, allowed: Collection[str], fetch: Fetch) -> None:
        self._allowed = allowed
        self._fetch = fetch
        self._keys: dict[str, rsa.RSAPublicKey] = {}

    async def objection(self, envelope: Json) -> str | None:
        """Why the envelope cannot be trusted, or None if it can."""
        if text(envelope.get("TopicArn")) not in self._allowed:
            return "its TopicArn is not among this sender's topics in the settings"
        url = text(envelope.get("SigningCertURL"))
        if not (is_sns_url(url) and _CERTIFICATE.fullmatch(url)):
            return "its SigningCertURL is not a certificate on an SNS host"
        if asks_to_subscribe(envelope) and not is_sns_url(text(envelope.get("SubscribeURL"))):
            return "its SubscribeURL is not on an SNS host"
        if not (digest := _DIGESTS.get(text(envelope.get("SignatureVersion")))):
            return "its SignatureVersion is neither 1 nor 2"
        key = await self._key(url)
        try:
            signature = b64decode(text(envelope.get("Signature")))
            key.verify(signature, _signed_text(envelope), padding.PKCS1v15(), digest)
        except (InvalidSignature, ValueError):
            return "its Signature does not match"
        return None

    async def confirm(self, envelope: Json) -> None:
        """Start deliveries, for a request that has passed `objection`."""
        await self._fetch(text(envelope.get("SubscribeURL")))
        log.info("confirmed the subscription to %s", envelope["TopicArn"])

    async def _key(self, url: str) -> rsa.RSAPublicKey:
        if known := self._keys.get(url):
            return known
        try:
            key = x509.load_pem_x509_certificate(await self._fetch(url)).public_key()
        except ValueError:
            key = None
        if not isinstance(key, rsa.RSAPublicKey):
            raise SourceUnavailable("SNS did not answer with an RSA certificate")
        if len(self._keys) >= _MOST_KEYS:
            self._keys.clear()
        self._keys[url] = key
        return key


def asks_to_subscribe(envelope: Json) -> bool:
    return envelope.get("Type") == "SubscriptionConfirmation"


def _signed_text(envelope: Json) -> bytes:
    names = _NOTIFICATION_FIELDS if envelope.get("Type") == "Notification" else _CONFIRMATION_FIELDS
    signed = {name: envelope[name] for name in names if envelope.get(name) is not None}
    return "".join(f"{name}\n{value}\n" for name, value in signed.items()).encode()
