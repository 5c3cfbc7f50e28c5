"""The world outside Tocsin: a model, an action's target and a webhook, which count their calls."""

import time
from collections import defaultdict

from testsupport.chaos.cases import number_in
from testsupport.http import LocalServer
from testsupport.model_server import ModelServer, answer, calls, error

_QUERIES = ("checkout latency", "connection pool")


class Witnesses(LocalServer):
    """Each record is a list for each case number."""

    def __init__(self, cases):
        super().__init__()
        self._cases = cases
        self.model = ModelServer(self._reply)
        self.model_is_down = False
        self.heard = time.monotonic()
        self.answered = defaultdict(list)
        self.action_keys = defaultdict(list)
        self.report_ids = defaultdict(list)

    def __enter__(self):
        self.model.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self.model.__exit__()

    def respond(self, call):
        body, self.heard = call.json, time.monotonic()
        if call.path == "/actions":
            number = number_in(body["title"])
            self.action_keys[number].append(call.headers["idempotency-key"])
            time.sleep(self._cases[number].delay)
        elif body["type"] == "incident.report":
            self.report_ids[number_in(body["data"]["title"])].append(call.headers["webhook-id"])
        return 200

    def _reply(self, request):
        self.heard = time.monotonic()
        if self.model_is_down:
            return error(503)
        case = self._cases[number_in(request.text)]
        self.answered[case.number].append(request)
        time.sleep(case.delay)
        if case.path == "escalation" and request.model == "cheap":
            return answer(cause="A guess.", citations=["no-such-finding"])
        if request.tools and (done := len(request.tool_results)) < len(_QUERIES):
            return calls("search_runbooks", query=_QUERIES[done])
        return answer()
