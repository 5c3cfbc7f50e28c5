"""Holds every request body to the limits on size, decompression and nesting."""

import codecs
import zlib
from typing import Any

import orjson
from fastapi import FastAPI, params
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.problems import Problem
from infra.settings import Settings
from infra.settings.intake import IntakeSettings

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_MOST_GZIP_MEMBERS = 64


def install_limits(app: FastAPI, settings: Settings) -> None:
    app.add_middleware(_BodyLimits, limits=settings.intake)


def check_nesting(document: Any, text: bytes, limit: int) -> None:
    """Refuse a parsed `document` that is too deep. Its `text` usually spares the walk."""
    if text.count(b"{") + text.count(b"[") <= limit:
        return
    level = [document] if isinstance(document, dict | list) else []
    for _ in range(limit):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise too_deep(limit)


def too_deep(limit: int) -> Problem:
    return Problem(400, f"the body is nested more than {limit} levels deep (intake.max_nesting)")


class _BodyLimits:
    """Does its work when a route first asks for the body.

    By then the route is known, and a caller that it turned away has cost no memory.
    """

    def __init__(self, app: ASGIApp, limits: IntakeSettings) -> None:
        self._app = app
        self._limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A stream listens on `receive` for the client to leave, and no GET route reads a body.
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            await self._app(scope, receive, send)
            return
        unread = True

        async def limited() -> Message:
            nonlocal unread
            if not unread:
                return await receive()
            unread = False
            return {"type": "http.request", "body": await self._read(scope, receive)}

        await self._app(scope, limited, send)

    async def _read(self, scope: Scope, receive: Receive) -> bytes:
        field = getattr(scope.get("route"), "body_field", None)
        setting = "max_request_bytes" if field else "max_body_bytes"
        limit = getattr(self._limits, setting)
        headers = dict(scope["headers"])
        declared = headers.get(b"content-length", b"")
        if declared.isdigit() and int(declared) > limit:
            raise _too_large(limit, setting)
        body = await _received(receive, limit)
        if len(body) > limit:
            raise _too_large(limit, setting)
        if body and (encoding := headers.get(b"content-encoding")):
            body = _decompressed(body, encoding.decode("latin-1").strip().lower(), limit)
            if len(body) > limit:
                raise _too_large(limit, setting, " once decompressed")
        if body and field and not isinstance(field.field_info, params.Form):
            body = _checked_json(body, self._limits.max_nesting)
            # `curl -d` calls JSON a form. The list is edited in place: the request shares it.
            others = [header for header in scope["headers"] if header[0] != b"content-type"]
            scope["headers"][:] = [*others, (b"content-type", b"application/json")]
        return body


def _too_large(limit: int, setting: str, when: str = "") -> Problem:
    detail = f"the body is over {limit:,} bytes{when}; send less, or raise intake.{setting}"
    return Problem(413, detail)


async def _received(receive: Receive, limit: int) -> bytes:
    """The body, or enough of it to be over the limit."""
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(chunk := message.get("body", b""))
        size += len(chunk)
        if size > limit or not message.get("more_body"):
            return b"".join(chunks)


def _decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    """The content, or enough of it to be over the limit."""
    # Some senders put their character set in this header.
    if encoding in ("identity", "utf-8", "utf8"):
        return body
    if encoding not in ("gzip", "x-gzip", "deflate"):
        detail = f"Content-Encoding {encoding[:40]} is not supported; use gzip, deflate or none"
        raise Problem(415, detail, {"Accept-Encoding": "gzip, deflate"})
    # "deflate" is sent both with zlib's header and without.
    bare = encoding == "deflate" and (body[0] & 0x0F != 8 or int.from_bytes(body[:2]) % 31)
    content = b""
    for _ in range(_MOST_GZIP_MEMBERS):
        stream = zlib.decompressobj(-zlib.MAX_WBITS if bare else _GZIP_OR_ZLIB)
        try:
            content += stream.decompress(body, limit + 1 - len(content))
        except zlib.error as error:
            raise Problem(400, f"the body is not valid {encoding}: {error}") from None
        if len(content) > limit:
            return content
        if not stream.eof:
            raise Problem(400, f"the {encoding} body is cut short")
        if not (body := stream.unused_data):
            return content
    raise Problem(400, f"the body has more than {_MOST_GZIP_MEMBERS} {encoding} members")


def _checked_json(body: bytes, max_nesting: int) -> bytes:
    """Refuses what FastAPI's parser would let through, such as NaN and lone surrogates."""
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        body.decode()
        check_nesting(orjson.loads(body), body, max_nesting)
    except UnicodeDecodeError as error:
        raise Problem(400, f"the body is not UTF-8 (byte {error.start}); encode it so") from None
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise too_deep(max_nesting) from None
        raise Problem(400, f"the body is not valid JSON: {error}") from None
    return body
