"""One small service, with metrics, a log and traffic of its own. It knows nothing of Tocsin.

It reads NAME.json at every request, so a drill changes its behaviour by rewriting that file.
"""

import json
import logging
import os
import random
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from prometheus_client import Counter, Gauge, Histogram, generate_latest

NAME, PORT = sys.argv[1], int(sys.argv[2])
HANDLERS = ("/list", "/item", "/suggest")
REQUESTS = Counter("http_requests", "", ["handler", "code"])
SECONDS = Histogram("http_request_duration_seconds", "", ["handler"])
QUEUED = Gauge("jobs_queued", "")
log = logging.getLogger(NAME)
own = threading.local()


def options():
    return json.loads(Path(f"{NAME}.json").read_text())


def query(url):
    import psycopg

    with psycopg.connect(url, application_name=NAME, options="-c lock_timeout=3s") as db:
        db.execute("UPDATE items SET seen = seen + 1 WHERE id = %s", [random.randrange(1000)])


def cache(url):
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    if not hasattr(own, "redis"):
        own.redis = redis.Redis.from_url(url, client_name=NAME, retry=Retry(NoBackoff(), 0))
    own.redis.set(f"{NAME}:{random.randrange(100)}", "x" * 100)


def work(handler, given):
    time.sleep(given.get("delay", 0.01) * random.uniform(0.8, 1.2))
    QUEUED.set(given.get("queued", 3))
    if "postgres" in given:
        query(given["postgres"])
    if "redis" in given:
        cache(given["redis"])
    if "calls" in given:
        name, port = given["calls"]
        try:
            urllib.request.urlopen(f"http://127.0.0.1:{port}/item", timeout=10).close()
        except OSError as error:
            raise RuntimeError(f"GET http://{name}:{port}/item failed: {error}") from None
    if handler in given.get("fails_silently", ()):
        return 500
    if random.random() < given.get("fails", 0):
        raise RuntimeError("the SMTP relay rejected the batch")
    _ = {"EUR": 1, "USD": 1.1}[random.choice(given.get("currencies", ["EUR"]))]
    return 200


def serve(handler):
    with SECONDS.labels(handler).time():
        try:
            code = work(handler, options())
        except Exception:
            log.exception("GET %s failed", handler)
            code = 500
    REQUESTS.labels(handler, code).inc()
    log.info("GET %s %s", handler, code)
    return code


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_scrape = self.path == "/metrics"
        self.send_response(200 if is_scrape else serve(self.path))
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(generate_latest() if is_scrape else b"")

    def log_message(self, *_):
        pass


def keep_asking(handler):
    while True:
        time.sleep(random.uniform(0.3, 0.6))
        serve(handler)


if __name__ == "__main__":
    logging.Formatter.converter = time.gmtime
    form = "%(asctime)s %(levelname)s %(message)s"
    logging.basicConfig(filename=f"{NAME}.log", level=logging.INFO, format=form)
    logging.addLevelName(logging.CRITICAL, "FATAL")
    log.info("starting")
    if "DEPLOY_ENV" not in os.environ:
        log.critical("DEPLOY_ENV is not set")
        sys.exit(1)
    for path in HANDLERS:
        threading.Thread(target=keep_asking, args=(path,), daemon=True).start()
    ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
