"""Keeps other sites' pages from using a browser's access to Tocsin."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from api.problems import problem_response
from infra.settings import Settings

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


class OriginGuard:
    """Refuses requests that a foreign page may have made.

    Without tokens, reaching the port is the only credential, so a name rebound to 127.0.0.1 is
    refused too. With tokens, the risk is the cookie or Basic login that a browser adds unasked.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._open = not settings.has_logins
        self._public = _site(settings.public_url) if settings.public_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (reason := self._objection(scope)):
            await problem_response(403, reason)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _objection(self, scope: Scope) -> str | None:
        safe = scope["method"] in _SAFE_METHODS
        if safe and not self._open:
            return None
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"localhost").decode("latin-1")
        if self._open and not self._is_own_host(host):
            return (
                f"without tokens Tocsin answers only as localhost, not as {host[:100]}; "
                "add [[tokens]] to the settings"
            )
        origin, relation = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        # The browser's own word holds even behind a proxy that rewrites Host.
        if relation == b"same-origin":
            return None
        if origin is None:
            foreign = not safe and relation not in (None, b"none")
        else:
            foreign = not self._is_own_origin(origin.decode("latin-1"), host)
        # No browser adds a bearer token unasked.
        if foreign and (self._open or headers.get(b"authorization", b"")[:7].lower() != b"bearer "):
            return (
                "requests from another site's page are refused; if it is Tocsin's, set public_url"
            )
        return None

    def _is_own_host(self, host: str) -> bool:
        site = _site(f"http://{host}")
        if site is None:
            return False
        return is_loopback(site[0]) or (self._public is not None and site[0] == self._public[0])

    def _is_own_origin(self, origin: str, host: str) -> bool:
        site = _site(origin)
        scheme = origin.partition(":")[0]
        return site is not None and site in (self._public, _site(f"{scheme}://{host}"))


def _site(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.username is not None:
            return None
        return parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None
