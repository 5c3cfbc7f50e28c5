"""A local HTTP server, for everything that plays an outside service."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    method: str
    path: str
    # By lower-case name.
    headers: dict
    body: bytes
    at: float = field(default_factory=time.time)

    @property
    def json(self):
        return json.loads(self.body)


class LocalServer:
    """Runs within `with`. `respond(call)`, given or overridden, may block.

    It returns a status, `(status, body)` or `(status, body, headers)`; None drops the connection.
    """

    def __init__(self, respond=None, *, keep_alive=False, tls=None, address="127.0.0.1"):
        self._http = _Server((address, 0), _KeptAlive if keep_alive else _Handler)
        self._http.respond = respond or self.respond
        self.port = self._http.server_port
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{address}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def respond(self, call):
        return 200


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # the client timed out, or was killed
            super().handle()

    def _serve(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        headers = {name.lower(): value for name, value in self.headers.items()}
        cut_off = len(body) < length
        answer = (
            None if cut_off else self.server.respond(Call(self.command, self.path, headers, body))
        )
        if answer is None:
            self.close_connection = True
        else:
            self._send(*answer if isinstance(answer, tuple) else (answer,))

    do_GET = do_HEAD = do_POST = do_PUT = _serve  # noqa: N815

    def _send(self, status, body=b"", headers=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class _KeptAlive(_Handler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
