"""A small shop of real HTTP services under steady load, any of which can be slowed.

with running_shop(folder) as shop, local_prometheus(shop.prometheus_config(api)) as server:
    ...                          # run Tocsin with shop.settings(server.url)
    shop.wait_for_baseline()
    shop.slow("payments")        # CheckoutSlow fires about seven seconds later
"""

import random
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest

from cli.local.children import LOOPBACK, CannotStart
from domain.clock import stamp

CALLS = {
    "storefront": ["catalog", "checkout"],
    "checkout": ["inventory", "payments"],
    "catalog": [],
    "inventory": [],
    "payments": [],
}

_REQUESTS_A_SECOND = 8
_BASELINE_SCRAPES = 10
# On the median, since one stall of a busy machine is enough to lift a tail over any threshold.
_RULE = {
    "alert": "CheckoutSlow",
    "expr": "histogram_quantile(0.5, sum by (le, service) "
    '(rate(http_request_duration_seconds_bucket{service="checkout"}[4s]))) > 1',
    "for": "2s",
    "labels": {"severity": "warning"},
    "annotations": {"summary": "Checkout's median latency is over 1 s"},
}


class _Service(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, name: str, shop: "Shop") -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.name = name
        self.shop = shop
        self.log = shop.folder / f"{name}.log"
        self.delay = 0.0
        self.scrapes = 0
        self.registry = CollectorRegistry()
        self.durations = Histogram(
            "http_request_duration_seconds", "Time to answer", ["code"], registry=self.registry
        )

    def work(self) -> None:
        began = time.monotonic()
        time.sleep(random.uniform(0.02, 0.04))
        if delay := self.delay:
            time.sleep(delay)
            self._note(f"WARN connection pool exhausted, timed out after {delay * 1000:.0f} ms")
        for callee in CALLS[self.name]:
            self.shop.call(callee)
        took = time.monotonic() - began
        self.durations.labels("200").observe(took)
        self._note(f"INFO served order {random.randrange(10**6)} in {took * 1000:.0f} ms")

    def _note(self, line: str) -> None:
        with self.log.open("a") as log:
            log.write(f"{stamp()} {line}\n")

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Requests that are cut off as the shop closes are not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Service

    def do_GET(self) -> None:
        body = b""
        if self.path == "/metrics":
            body = generate_latest(self.server.registry)
            self.server.scrapes += 1
        else:
            self.server.work()
        self.send_response(200)
        self.send_header("Content-Type", CONTENT_TYPE_LATEST)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


class Shop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._services = {name: _Service(name, self) for name in CALLS}

    def prometheus_config(self, tocsin_url: str | None = None) -> dict[str, Any]:
        """Scrapes the shop each second, and sends its alerts to that Tocsin."""
        rules = self.folder / "rules.yml"
        rules.write_text(yaml.safe_dump({"groups": [{"name": "shop", "rules": [_RULE]}]}))
        targets = [
            {"targets": [f"{LOOPBACK}:{service.server_port}"], "labels": {"service": name}}
            for name, service in self._services.items()
        ]
        receivers = [{"static_configs": [{"targets": [urlsplit(tocsin_url or "").netloc]}]}]
        return {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "shop", "static_configs": targets}],
            "alerting": {"alertmanagers": receivers if tocsin_url else []},
        }

    def settings(self, prometheus_url: str) -> dict[str, Any]:
        """The sections of tocsin.toml that let Tocsin see the shop."""
        return {
            "prometheus": {"url": prometheus_url},
            "services": {"calls": CALLS},
            "logs": {"files": {name: str(service.log) for name, service in self._services.items()}},
        }

    def wait_for_baseline(self, timeout: float = 60) -> None:
        """Until Prometheus has seen enough of the healthy shop to tell what is usual."""
        deadline = time.monotonic() + timeout
        while min(service.scrapes for service in self._services.values()) < _BASELINE_SCRAPES:
            if time.monotonic() > deadline:
                raise CannotStart(f"Prometheus did not scrape the shop within {timeout:g} s")
            time.sleep(0.1)

    def slow(self, service: str = "payments", seconds: float = 1.5) -> None:
        """Add this much to each of the service's requests; 0 mends it."""
        self._services[service].delay = seconds

    def call(self, service: str) -> None:
        port = self._services[service].server_port
        with closing(HTTPConnection(LOOPBACK, port, timeout=10)) as connection:
            connection.request("GET", "/")
            connection.getresponse().read()

    def _open(self, held: ExitStack) -> None:
        for service in self._services.values():
            held.enter_context(service)
            threading.Thread(target=service.serve_forever, args=(0.05,), daemon=True).start()
            held.callback(service.shutdown)
        closed = threading.Event()
        customers = threading.Thread(target=self._shop_until, args=(closed,), daemon=True)
        customers.start()
        held.callback(customers.join)
        held.callback(closed.set)

    def _shop_until(self, closed: threading.Event) -> None:
        """Customers arrive at their own pace, however slow the shop is."""

        def visit() -> None:
            with suppress(OSError, HTTPException):
                self.call("storefront")

        visits = ThreadPoolExecutor(64)
        while not closed.wait(1 / _REQUESTS_A_SECOND):
            visits.submit(visit)
        visits.shutdown(wait=False, cancel_futures=True)


@contextmanager
def running_shop(folder: Path) -> Iterator[Shop]:
    """Run the shop on loopback, in threads of this process, with its logs in `folder`."""
    shop = Shop(folder)
    with ExitStack() as held:
        shop._open(held)
        yield shop
