"""Plays `python -m cli api|worker` for the supervisor, ending in whichever way a test asks."""

import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import redis

role = sys.argv[1]


def note(what):
    with Path(os.environ["JOURNAL"]).open("a") as journal:
        journal.write(f"{role} {what}\n")


def stop(*signalled):
    if role == "worker":
        time.sleep(0.3)  # a step in flight
    redis.from_url(os.environ["TOCSIN_REDIS_URL"]).ping()
    note("stopped")
    os._exit(0)


class Healthy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


if os.environ.get("REFUSES") == role:
    print("tocsin: a setting is wrong", file=sys.stderr)
    sys.exit(2)
signal.signal(signal.SIGTERM, stop)
note("started")
if role == "api":
    HTTPServer(("127.0.0.1", int(os.environ["TOCSIN_PORT"])), Healthy).serve_forever()
signal.pause()
