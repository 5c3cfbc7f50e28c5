"""The configured tokens, and the console sessions that stand for them."""

import hmac
import time
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from secrets import token_hex

from domain.limits import Limit, Match
from infra.settings.intake import Role, TokenSettings


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    # The highest of its roles.
    role: Role
    # Each role that it has, with the labels within which it has it. An empty match is no limit.
    grants: tuple[tuple[Role, Match], ...] = ()

    def limit_as(self, roles: Sequence[Role]) -> Limit | None:
        """Within which it has one of these roles. None if it is not limited."""
        limit = [match for role, match in self.grants if role in roles]
        return limit if self.grants and all(limit) else None


class Keyring:
    def __init__(self, tokens: Sequence[TokenSettings]) -> None:
        self._entries = [
            (
                _digest(token.secret.get_secret_value()),
                Caller(token.name, token.role, ((token.role, token.match),) if token.match else ()),
            )
            for token in tokens
        ]

    def owner(self, secret: str) -> Caller | None:
        # Digests are of one length, and every entry is tried, so the time taken says nothing.
        given = _digest(secret)
        found = [caller for digest, caller in self._entries if hmac.compare_digest(digest, given)]
        return found[0] if found else None

    def open_session(self, secret: str, lifetime: float) -> str:
        """A pass that any API process can check, for as long as the token is unchanged."""
        # The nonce keeps one person's sign-out from ending another's session.
        terms = f"{int(time.time() + lifetime)}.{token_hex(8)}"
        return f"{terms}.{_seal(_digest(secret), terms)}"

    def session_owner(self, session: str) -> Caller | None:
        terms, _, seal = session.rpartition(".")
        expiry = terms.partition(".")[0]
        if not session.isascii() or not expiry.isdigit() or float(expiry) <= time.time():
            return None
        for digest, caller in self._entries:
            if hmac.compare_digest(_seal(digest, terms), seal):
                return caller
        return None


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="surrogatepass")).digest()


def _seal(key: bytes, terms: str) -> str:
    return hmac.new(key, f"tocsin session until {terms}".encode(), sha256).hexdigest()
