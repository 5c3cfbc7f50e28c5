"""Calls a running Tocsin's HTTP API."""

import json
import shlex
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Self, cast
from urllib.parse import quote

import click
import httpx

from domain.errors import BadInput, Conflict, NotFound, TocsinError
from domain.incidents import ENDED, Incident

Event = dict[str, Any]

_TIMEOUT = 30
# How long a stream that has been open is tried again: enough for a deploy.
_OUTAGE_PATIENCE = 120
_RECONNECT_SECONDS = 0.5


class Unreachable(TocsinError):
    """Tocsin gave no answer, or said that it cannot serve just now."""


class Client:
    """Every refusal is raised as a `TocsinError` that holds the server's explanation."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        address = _checked(url or _configured_url())
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._naming = ("--url", self.url) if url else ()
        token = (token or "").strip()
        if not token.isprintable():
            raise BadInput("the token has a line break or a control character in it")
        self._http = httpx.Client(
            base_url=address,
            headers={b"Authorization": f"Bearer {token}".encode()} if token else {},
            timeout=httpx.Timeout(_TIMEOUT, connect=5),
            # A proxy that the environment names cannot reach this machine's loopback.
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def hint(self, *words: str) -> str:
        """The `tocsin incidents` command that does this at the same Tocsin, to be pasted."""
        return shlex.join(["tocsin", "incidents", *words, *self._naming])

    def get(self, path: str, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return self._request("GET", path, params=given)

    def text(self, path: str) -> str:
        return self._send("GET", path).text

    def post(self, path: str, body: Any = None) -> Any:
        try:
            content = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise BadInput("the text is not valid UTF-8") from None
        headers = {"Content-Type": "application/json"}
        return self._request("POST", path, content=content, headers=headers)

    def delete(self, path: str) -> None:
        self._request("DELETE", path)

    def incident(self, incident_id: str) -> Incident:
        return cast(Incident, self.get(incident_path(incident_id)))

    def items(self, path: str, most: int, **query: Any) -> list[Any]:
        """Up to so many items of a list, over as many pages as it takes."""
        found: list[Any] = []
        while len(found) < most:
            page = self.get(path, limit=min(most - len(found), 100), **query)
            found += page["items"]
            if not page["next_cursor"]:
                break
            query["cursor"] = page["next_cursor"]
        return found[:most]

    def events(self, incident_id: str, after: int = 0) -> Iterator[Event]:
        """The timeline, each event once, until the incident ends. Outlasts a restart of the API."""
        self.incident(incident_id)  # what is wrong from the start is not waited out
        down_since = None
        while True:
            try:
                for event in self._stream(incident_id, after):
                    down_since, after = None, event["id"]
                    yield event
                if self.incident(incident_id)["status"] in ENDED:
                    # A server that stopped mid-timeline also ends its streams cleanly.
                    yield from self._stream(incident_id, after)
                    return
                down_since = None
            except Unreachable:
                down_since = down_since or time.monotonic()
                if time.monotonic() - down_since > _OUTAGE_PATIENCE:
                    raise
            time.sleep(_RECONNECT_SECONDS)

    def _stream(self, incident_id: str, after: int) -> Iterator[Event]:
        path = incident_path(incident_id, "events")
        headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": str(after)} if after else {})
        with self._translating(), self._http.stream("GET", path, headers=headers) as response:
            if not response.is_success:
                response.read()
                raise self._refusal(response)
            try:
                yield from _events_in(response.iter_bytes())
            except httpx.ReadTimeout:
                return  # quiet for long, or cut off unseen: asking again tells which

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        with self._translating():
            response = self._http.request(method, path, **request)
        if not response.is_success:
            raise self._refusal(response)
        return response

    def _request(self, method: str, path: str, **request: Any) -> Any:
        response = self._send(method, path, **request)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise TocsinError(f"what answers at {self.url} is not Tocsin: check --url") from None

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise Unreachable(
                f"no answer from Tocsin at {self.url} ({str(error) or type(error).__name__}). "
                "Start it with `tocsin up`, or name it with --url or TOCSIN_URL"
            ) from None

    def _refusal(self, response: httpx.Response) -> TocsinError:
        status = response.status_code
        try:
            detail = str(response.json()["detail"])
        except (ValueError, LookupError, TypeError):
            moved = f", pointing to {to}" if (to := response.headers.get("location")) else ""
            detail = f"{self.url} answered {status} {response.reason_phrase}{moved}"
        if status == 401:
            detail = "the token is missing or unknown: give one with --token or TOCSIN_TOKEN"
        # A detail may quote an alert.
        detail = "".join(c if c.isprintable() else " " for c in detail)
        if status in (502, 503, 504):
            return Unreachable(detail)
        kinds = {400: BadInput, 404: NotFound, 409: Conflict, 422: BadInput}
        return kinds.get(status, TocsinError)(detail)


def incident_path(incident_id: str, *parts: str) -> str:
    return path_of("/v1/incidents", incident_id, *parts)


def path_of(base: str, *parts: str) -> str:
    if any(not part.strip(". ") or not part.isprintable() for part in parts):
        raise BadInput(f"{' '.join(parts)!r} is not an id")
    return "/".join([base, *(quote(part.strip(), safe="") for part in parts)])


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command --url and --token, and a `Client` as its first argument."""

    @click.option(
        "--url",
        envvar="TOCSIN_URL",
        show_envvar=True,
        help="Where Tocsin is; by default the settings' host and port.",
    )
    @click.option("--token", envvar="TOCSIN_TOKEN", show_envvar=True, help="A token's secret.")
    @wraps(command)
    def connected(url: str | None, token: str | None, **options: Any) -> None:
        with Client(url, token) as client:
            command(client, **options)

    return connected


def _configured_url() -> str:
    from infra.settings import load_settings

    settings = load_settings()
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}"


def _checked(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url.strip() if "://" in url else f"http://{url.strip()}")
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 65536:
            return address
    except (httpx.InvalidURL, ValueError):
        pass
    raise BadInput("--url or TOCSIN_URL is not a URL such as http://127.0.0.1:8000")


def _events_in(chunks: Iterable[bytes]) -> Iterator[Event]:
    # Split as bytes: httpx's lines also break at U+2028, which JSON may hold as it is.
    rest, fields = b"", dict[bytes, bytes]()
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            name, _, value = line.rstrip(b"\r").partition(b":")
            if line.strip():
                fields[name] = fields.get(name, b"") + value
                continue
            if b"data" in fields and b"id" in fields:
                yield {**json.loads(fields[b"data"]), "id": int(fields[b"id"])}
            fields = {}
