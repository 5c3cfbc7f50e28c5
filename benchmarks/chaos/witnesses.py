"""The world outside Tocsin: a model, an action's target and a webhook, which count their calls."""

import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.chaos.cases import number_in
from tests.support.model_server import ModelServer, answer, calls, error

_QUERIES = ("checkout latency", "connection pool")


class Witnesses:
    """Each record is a list for each case number."""

    def __init__(self, cases):
        self._cases = cases
        self.model = ModelServer(self._reply)
        self.model_is_down = False
        self.answered = defaultdict(list)
        self.action_keys = defaultdict(list)
        self.report_ids = defaultdict(list)
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.witnesses = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        self.model.__enter__()
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self.model.__exit__()

    def note(self, path, headers, body):
        if path == "/actions":
            number = number_in(body["title"])
            self.action_keys[number].append(headers["Idempotency-Key"])
            time.sleep(self._cases[number].delay)
        elif body["type"] == "incident.report":
            self.report_ids[number_in(body["data"]["title"])].append(headers["webhook-id"])

    def _reply(self, request):
        if self.model_is_down:
            return error(503)
        case = self._cases[number_in(request.text)]
        self.answered[case.number].append(request)
        time.sleep(case.delay)
        if case.path == "escalation" and request.model == "cheap":
            return answer(citations=["no-such-finding"])
        if request.tools and (done := len(request.tool_results)) < len(_QUERIES):
            return calls("search_runbooks", query=_QUERIES[done])
        return answer()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # the caller was killed
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.witnesses.note(self.path, self.headers, body)
            self.send_response(204)
            self.end_headers()

    def log_message(self, *_):
        pass
