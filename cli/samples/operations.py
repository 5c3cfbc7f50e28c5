"""The endpoint that the demo's actions call. It changes nothing, and remembers each call."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cli.local.children import LOOPBACK


@dataclass(frozen=True)
class Call:
    action: str
    idempotency_key: str
    # On the monotonic clock.
    arrived: float


class Operations(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.calls: list[Call] = []
        self.stalling: set[str] = set()

    def url_of(self, action: str) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/{action}"

    def calls_of(self, action: str) -> list[Call]:
        return [call for call in self.calls if call.action == action]

    def stall_next(self, action: str) -> None:
        """Keep the next caller of this action waiting for as long as it lives."""
        self.stalling.add(action)


class _Handler(BaseHTTPRequestHandler):
    server: Operations

    def do_POST(self) -> None:
        action = self.path.lstrip("/")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        stalls = action in self.server.stalling
        self.server.stalling.discard(action)
        key = self.headers.get("Idempotency-Key", "")
        self.server.calls.append(Call(action, key, time.monotonic()))
        with suppress(OSError):
            if stalls:
                self.rfile.read(1)  # ends when the caller's connection does
            else:
                self.send_response(204)
                self.end_headers()

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


@contextmanager
def running_operations() -> Iterator[Operations]:
    with Operations() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
