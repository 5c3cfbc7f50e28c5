"""A local server that plays a webhook's receiver and Slack, and keeps what it is sent."""

import json
import threading
from collections import defaultdict, deque

from testsupport.http import LocalServer
from testsupport.waiting import wait_for

BOT_TOKEN = "xoxb-for-tests"
HANG = object()
_LONGEST = {"header": 150, "section": 3000, "button": 75}


def slack_would_take(message):
    """Slack's limits on a message."""
    blocks = message.get("blocks", [])
    parts = [*blocks, *(element for block in blocks for element in block.get("elements", []))]
    return (
        0 < len(message["text"]) <= 40_000
        and len(blocks) <= 50
        and all(
            0 < len(part["text"]["text"].strip()) <= _LONGEST[part["type"]]
            for part in parts
            if part["type"] in _LONGEST
        )
    )


class Destinations(LocalServer):
    """Paths under /slack/api/ are Slack's Web API, and those under /slack/ incoming webhooks.

    A queued answer is `(status, body, headers)`, or `HANG` until `release()`. A request to the Web
    API keeps its `answer`.
    """

    def __init__(self):
        super().__init__()
        self.requests = []
        self._queued = defaultdict(deque)
        self._released = threading.Event()

    def __exit__(self, *_):
        self.release()
        super().__exit__()

    def queue(self, path, *answers):
        self._queued[path].extend(answers)

    def release(self):
        self._released.set()

    def sent(self, path, about=""):
        return [r for r in list(self.requests) if r.path == path and about.encode() in r.body]

    def wait(self, path, about="", count=1):
        return wait_for(
            lambda: len(found := self.sent(path, about)) >= count and found, f"{count} at {path}"
        )

    def respond(self, request):
        queue = self._queued[request.path.partition("?")[0]]
        answer = queue.popleft() if queue else self._usual(request)
        self.requests.append(request)
        if answer is HANG:
            self._released.wait()
            return 200, "ok", {}
        return answer

    def _usual(self, request):
        if request.path.startswith("/slack/api/"):
            request.answer = {"ok": True, "channel": "C1", "ts": f"{request.at:.6f}"}
            if request.headers.get("authorization") != f"Bearer {BOT_TOKEN}":
                request.answer = {"ok": False, "error": "invalid_auth"}
            elif not slack_would_take(request.json):
                request.answer = {"ok": False, "error": "invalid_blocks"}
            return 200, json.dumps(request.answer), {"Content-Type": "application/json"}
        if request.path.startswith("/slack/") and not slack_would_take(request.json):
            return 400, "invalid_payload", {}
        return 200, "ok", {}
