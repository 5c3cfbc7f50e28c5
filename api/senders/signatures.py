"""The HMAC-SHA256 signatures of Grafana, PagerDuty, Sentry and senders like them."""

import hmac
import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass

USUAL_HEADERS = {
    "grafana": "X-Grafana-Alerting-Signature",
    "pagerduty_webhook": "X-PagerDuty-Signature",
    "sentry": "Sentry-Hook-Signature",
}
_MOST_SKEW = 300


@dataclass(frozen=True, repr=False)
class Signature:
    secret: str
    header: str
    timestamp_header: str | None = None

    def objection(self, headers: Mapping[str, str], body: bytes) -> str | None:
        """Why the request is not properly signed, or None if it is."""
        if not (given := headers.get(self.header)):
            return f"the {self.header} header is missing"
        if self.timestamp_header:
            at = headers.get(self.timestamp_header, "")
            if not at.isdecimal() or abs(float(at) - time.time()) > _MOST_SKEW:
                return f"{self.timestamp_header} is missing, or over {_MOST_SKEW} s from this clock"
            body = f"{at}:".encode() + body
        digest = hmac.digest(self.secret.encode(), body, "sha256")
        # PagerDuty sends several while its secret is being rotated.
        for entry in given.split(","):
            value = entry.strip().removeprefix("v1=").removeprefix("sha256=").encode()
            as_hex = hmac.compare_digest(value.lower(), digest.hex().encode())
            if as_hex or hmac.compare_digest(value, b64encode(digest)):
                return None
        return f"{self.header} does not match the body; compare the secret at both ends"
