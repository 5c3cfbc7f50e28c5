"""Tells from a name's parts whether the value beside it is a secret."""

import re
from functools import lru_cache
from typing import Literal

# `possible` is a secret only if its value looks generated: `auth` is as often a service.
Secrecy = Literal["password", "secret", "possible"]

# One of these is in every name that has a secrecy, so text is searched for nothing else.
HINTS = "pass|pw|secret|token|cred|key|auth|cookie|sess|salt|pepper|jwt|otp|pin|cv[vc]|ssn|card"

_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_KINDS_OF_KEY = (
    "api|app|application|access|account|auth|secret|routing|private|priv|signing|sign|licen[cs]e"
    "|encryption|encrypt|decryption|enc|crypto|cipher|master|client|shared|session|hmac|aes|ssh"
    "|tls|ssl|jwt|admin|subscription|integration|consumer|deploy|unseal|webhook"
)
_PASSWORD = re.compile(
    r"[a-z]*pass(?:words?|wd|phrase|code)|(?:db|require|ssh|store|key|smtp|admin|root)?pass"
    r"|(?:db)?pwd?|cv[vc]|ssn|cardnumber"
)
_SECRET = re.compile(
    rf"[a-z]*(?:secret|token)|credentials?|creds|authorization|cookies?|(?:{_KINDS_OF_KEY})keys?"
    r"|t?otp|pin"
)
_POSSIBLE = re.compile(r"secrets|tokens|(?:master)?auth|salt|pepper|jwt|[a-z]*sess(?:ion)?(?:id)?")
_KEY_OF_DATA = re.compile(
    "primary|foreign|unique|partition|sort|shard|cache|dedup|idempotency|group|object|row|hash"
    "|range|public|pub|topology|label|message|lock|index|map|issue|project|order|s|redis|by"
)
# After the telling word, these still mean the secret itself.
_QUALIFIER = re.compile(
    r"\d+|[bv]|base|value|val|data|string|str|text|raw|plain|plaintext|hash|digest|hex|pem|json"
    r"|confirm|confirmation|old|new|current|previous|prod|production|staging|dev|test|header"
)
# And these mean something about it.
_ABOUT = re.compile(
    r"(?:name|namespace|ref|id|arn|file|path|dir|url|uri|endpoint|host|addr|address|port|type|kind"
    r"|count|total|length|len|size|limit|ttl|age|timeout|second|ms|day|duration|lifetime|time|date"
    r"|expiry|expire|expiration|at|version|status|state|error|exception|failure|reason|policy|mode"
    r"|method|provider|service|server|store|manager|issuer|audience|scope|enabled|required|bucket"
    r"|usage|prefix|field|source|user|username|owner|format|algorithm|encryption|attempt)s?"
)
_GENERATED = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{6}")
_HOST_OR_PATH = re.compile(r"[a-z0-9]++(?:[.:-][a-z0-9]++)++|(?:/|\w++://|\d{4}-\d\d-).*+")


@lru_cache(maxsize=4096)
def secrecy_of(name: str) -> Secrecy | None:
    """By its last telling part, whatever joins the parts. None for an ordinary name."""
    parts = _parts(name)
    for at in reversed(range(len(parts))):
        found = _of_part(parts[at], parts[at - 1] if at else "", name.isupper())
        after = parts[at + 1 :]
        if found == "possible" and after == ["id"] and parts[at] == "session":
            return found
        if not found:
            continue
        if any(map(_ABOUT.fullmatch, after)):
            return None
        if all(map(_QUALIFIER.fullmatch, after)):
            return found
        if found != "possible":
            return found if name.isupper() else "possible"
    return None


def describes(name: str) -> bool:
    """Whether a field inside a secret's structure only tells of it, as `secretName` does."""
    return any(map(_ABOUT.fullmatch, _parts(name)[-1:]))


def looks_generated(value: str) -> bool:
    """Letters and digits run together, and it is not the name of a pod, a host or a file."""
    return bool(_GENERATED.search(value)) and not _HOST_OR_PATH.fullmatch(value)


def _parts(name: str) -> list[str]:
    return [part.lower() for part in _PARTS.findall(name[-128:])]


def _of_part(part: str, before: str, is_variable: bool) -> Secrecy | None:
    if _PASSWORD.fullmatch(part) or (before, part) == ("card", "number"):
        return "secret" if part == "pass" and not before else "password"
    if _SECRET.fullmatch(part):
        return "secret"
    if part in ("key", "keys") and before and not _KEY_OF_DATA.fullmatch(before):
        return "secret" if is_variable or _SECRET.fullmatch(before + part) else "possible"
    return "possible" if _POSSIBLE.fullmatch(part) else None
