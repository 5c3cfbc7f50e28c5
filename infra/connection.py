"""Gives an HTTP client a private authority, a client certificate and a token file."""

import ssl
from base64 import b64encode
from pathlib import Path
from typing import Any

import httpx

from infra.settings.connection import ConnectionSettings


class UnusableFile(httpx.ConnectError):
    """To its callers it is one more reason why a request was not sent."""


class Credentials:
    """The files of a `ConnectionSettings`. They are read on use, and again once replaced."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings
        self._loaded: dict[str, list[int]] = {}
        # None leaves the client its own default.
        self.context: ssl.SSLContext | None = None
        if settings.ca_file:
            self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        elif settings.cert_file:
            self.context = httpx.create_ssl_context()

    def refresh(self) -> str | None:
        """Call before each request. Returns the token, and raises UnusableFile."""
        own, name = self._settings, ""
        try:
            name = "ca_file"
            if self.context and own.ca_file and (new := self._replaced(name, own.ca_file)):
                self.context.load_verify_locations(own.ca_file)
                self._loaded[name] = new
            name = "cert_file or key_file"
            pair = own.cert_file, own.key_file
            if self.context and own.cert_file and (new := self._replaced(name, *pair)):
                # Without a password, OpenSSL would ask for one on the terminal.
                self.context.load_cert_chain(own.cert_file, own.key_file, password="")
                self._loaded[name] = new
            name = "token_file"
            return _token(own.token_file) if own.token_file else None
        except (OSError, ValueError) as error:
            raise UnusableFile(f"its {name} cannot be used: {error}") from None

    def _replaced(self, name: str, *files: Path | None) -> list[int] | None:
        times = [file.stat().st_mtime_ns for file in files if file]
        return None if times == self._loaded.get(name) else times


def client_options(settings: ConnectionSettings) -> dict[str, Any]:
    """Keyword arguments for a client of httpx or httpx2."""
    credentials = Credentials(settings)

    def authorize(request: httpx.Request) -> httpx.Request:
        url = request.url
        if token := credentials.refresh():
            request.headers["Authorization"] = f"Bearer {token}"
        elif url.userinfo:  # A client that is given `auth` ignores the URL's own.
            login = b64encode(f"{url.username}:{url.password}".encode()).decode()
            request.headers["Authorization"] = f"Basic {login}"
        return request

    if credentials.context:
        return {"auth": authorize, "verify": credentials.context}
    return {"auth": authorize} if settings.token_file else {}


def _token(file: Path) -> str:
    token = file.read_text("utf-8-sig", errors="replace").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError(f"{file} must hold one line of ASCII text")
    return token
