"""An HTTP server that keeps every request, as the target of actions and of trace exports."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """`reply(call)` gives the status. It may block, and None drops the connection unanswered."""

    def __init__(self):
        self.calls = []
        self.reply = lambda call: 200
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                receiver.calls.append(call := Call(self.path, self.headers, body))
                if (status := receiver.reply(call)) is not None:
                    with suppress(OSError):
                        self.send_response(status)
                        self.send_header("content-length", "0")
                        self.end_headers()

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def calls_for(self, incident_id):
        return [call for call in self.calls if call.json["incident_id"] == incident_id]
