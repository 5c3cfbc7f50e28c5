"""The configured tokens, and the console sessions that stand for them."""

import hmac
import time
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from infra.settings.intake import Role, TokenSettings


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    role: Role


class Keyring:
    def __init__(self, tokens: Sequence[TokenSettings]) -> None:
        self._entries = [
            (_digest(token.secret.get_secret_value()), Caller(token.name, token.role))
            for token in tokens
        ]

    def __bool__(self) -> bool:
        return bool(self._entries)

    def owner(self, secret: str) -> Caller | None:
        # Digests are of one length, and every entry is tried, so the time taken says nothing.
        given = _digest(secret)
        found = [caller for digest, caller in self._entries if hmac.compare_digest(digest, given)]
        return found[0] if found else None

    def open_session(self, secret: str, lifetime: float) -> str:
        """A pass that any API process can check, for as long as the token is unchanged."""
        expiry = str(int(time.time() + lifetime))
        return f"{expiry}.{_seal(_digest(secret), expiry)}"

    def session_owner(self, session: str) -> Caller | None:
        expiry, _, seal = session.partition(".")
        if not session.isascii() or not expiry.isdigit() or float(expiry) <= time.time():
            return None
        for digest, caller in self._entries:
            if hmac.compare_digest(_seal(digest, expiry), seal):
                return caller
        return None


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="surrogatepass")).digest()


def _seal(key: bytes, expiry: str) -> str:
    return hmac.new(key, f"tocsin session until {expiry}".encode(), sha256).hexdigest()
