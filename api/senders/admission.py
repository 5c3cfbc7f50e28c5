"""Lets a sender in by its own proof, where the settings ask for one, or else by a token."""

import hmac
import logging
from typing import Any

from fastapi import Request

from api.access import LOCAL, Guard, identify, intake_owner, unauthorized
from api.senders import cloudwatch, pagerduty_events
from api.senders.registry import Sender
from api.senders.sns import asks_to_subscribe
from api.senders.values import text

log = logging.getLogger(__name__)

INTAKE = Guard("intake")


class Admission:
    """One request's way in. Each proof is checked at the first stage that has what it needs."""

    def __init__(self, request: Request, sender: Sender) -> None:
        self._request = request
        self._sender = sender
        self.granted = False

    async def check_headers(self) -> None:
        sender = self._sender
        if sender.signature:
            return
        caller = await identify(self._request)
        # Where the settings ask for proof, reaching a port without tokens is not enough.
        if caller is LOCAL and (sender.topics or sender.routing_key):
            return
        if caller is None and (sender.topics or sender.format == "pagerduty_events"):
            return
        INTAKE.admit(self._request, caller)
        self.granted = True

    def check_body(self, body: bytes) -> None:
        if signature := self._sender.signature:
            self._grant_unless(signature.objection(self._request.headers, body))

    async def check_document(self, document: Any) -> None:
        message = document if isinstance(document, dict) else {}
        topics = self._sender.topics
        if topics and (cloudwatch.is_envelope(message) or not self.granted):
            objection = await topics.objection(message)
            self._grant_unless(objection and f"the SNS message is refused: {objection}")
            if asks_to_subscribe(message):
                await topics.confirm(message)
        elif not self.granted:
            known = self._is_routing_key(pagerduty_events.routing_key(message))
            self._grant_unless(
                None if known else "routing_key is not the secret of an intake token"
            )
        elif self._sender.format == "cloudwatch" and asks_to_subscribe(message):
            log.warning(
                "the subscription to %s was not confirmed: add it to senders.%s.topics, "
                "then request the confirmation again",
                text(message.get("TopicArn"))[:300],
                self._sender.name,
            )

    def _is_routing_key(self, key: str) -> bool:
        own = self._sender.routing_key
        if own and hmac.compare_digest(own.encode(), key.encode()):
            return True
        if caller := intake_owner(self._request, key):
            INTAKE.admit(self._request, caller)
        return caller is not None

    def _grant_unless(self, objection: str | None) -> None:
        if objection:
            # Several senders show nobody the answer that they got.
            log.warning("refused a request to the sender %s: %s", self._sender.name, objection)
            raise unauthorized(self._request, objection)
        self.granted = True
