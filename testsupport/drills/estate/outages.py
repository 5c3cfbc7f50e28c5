"""The outages that the rules may be developed against, and alerts with nothing behind them."""

import json
import signal
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime, timedelta

from testsupport.drills.estate import traffic
from testsupport.drills.estate.drill import SHOP_5XX, SHOP_ERRORS, Drill, drill

OUTAGES = []
_QUEUE = {"alertname": "RabbitmqTooManyReadyMessages", "queue": "emails"}
_HOST = ("{hostname}", "127.0.0.1")
_CERTIFICATE_DAYS = 3


def _script(estate, name, code, niced=False):
    (estate.folder / f"{name}.py").write_text(code)
    nice = ["nice", "-n", "19"] if niced else []
    return estate.run(name, [*nice, estate.programs["python"], f"{name}.py"])


def _with_the_queue(estate, statement):
    address = f"pika.ConnectionParameters('127.0.0.1', {estate.ports['rabbitmq']})"
    code = f"import pika\nwith pika.BlockingConnection({address}) as c:\n c.channel().{statement}"
    estate.do([estate.programs["python"], "-c", code])


@drill(OUTAGES, SHOP_ERRORS, ("pgbouncer", "postgres", "nightly_report"), ("connections",),
       ("nightly_report",))  # fmt: skip
def pool_held(estate):
    with ExitStack() as held:
        for _ in range(5):
            session = held.enter_context(estate.session("nightly_report", through="pgbouncer"))
            session.execute("SELECT sum(sold) FROM products")
        yield


@drill(OUTAGES, SHOP_5XX, ("rabbitmq",), ("memory",), ("alarm", "will be blocked"))
def memory_alarm(estate):
    estate.rabbitmqctl("set_vm_memory_high_watermark", "absolute", "40MB")
    yield
    estate.rabbitmqctl("set_vm_memory_high_watermark", "0.4")


@drill(OUTAGES, {"alertname": "HostHighCpuLoad"}, ("thumbnails", *_HOST), ("cpu",), ("thumbnails",))
def cpu_hog(estate):
    spin = "import time\nend = time.monotonic() + 90\nwhile time.monotonic() < end: pass"
    with _script(estate, "thumbnails", spin, niced=True):
        yield


@drill(OUTAGES, {"alertname": "HostOutOfMemory"}, ("importer", *_HOST), ("memory",), ("importer",))
def memory_hog(estate):
    step = (estate.host.available - 50 * 2**20) // 8
    grow = (
        f"import time\nkept = []\nfor _ in range(8):\n kept.append(b'x' * {step})\n time.sleep(.3)"
    )
    with _script(estate, "importer", f"{grow}\ntime.sleep(900)"):
        yield


@drill(OUTAGES, {"alertname": "HostOutOfDiskSpace"}, ("indexer", *_HOST), ("disk_full",),
       ("indexer",))  # fmt: skip
def log_fills_disk(estate):
    code = f"""\
import logging, os, time
logging.basicConfig(level="DEBUG", format="%(asctime)s %(levelname)s %(message)s")
while os.fstat(2).st_size < {estate.host.free_on_volume() * 0.93}:
    for number in range(25):
        logging.debug("document %s is unchanged: %s", number, "lorem ipsum " * 160)
    time.sleep(0.05)
for number in range(900):
    logging.debug("document %s is unchanged", number)
    time.sleep(1)
"""
    with _script(estate, "indexer", code):
        yield


@drill(OUTAGES, _QUEUE, ("mailer",), ("crash", "down"), ("filenotfounderror", "receipt.txt"))
def consumer_dies(estate):
    (estate.folder / "receipt.txt").unlink()
    yield
    _with_the_queue(estate, "queue_purge('emails')")


@drill(OUTAGES, _QUEUE, ("mailer",), ("errors",), ("keyerror",))
def poison_message(estate):
    _with_the_queue(estate, f"basic_publish('', 'emails', {json.dumps({'sku': 'SKU-7'})!r})")
    yield
    estate.running["mailer"].kill()
    _with_the_queue(estate, "queue_purge('emails')")


@drill(OUTAGES, {"alertname": "HaproxyPendingRequests", "proxy": "shop"},
       ("shop", "haproxy", "127.0.0.77"), ("traffic",), ("127.0.0.77",))  # fmt: skip
def client_floods(estate):
    with traffic.requests(estate.ports["www"], {"/export": 26}, ["127.0.0.77"]):
        yield


@drill(OUTAGES, {"alertname": "HighLatency", "job": "shop", "path": "/orders"}, ("postgres",),
       ("slow",), ("from orders", "orders_email_idx"))  # fmt: skip
def index_dropped(estate):
    estate.sql("DROP INDEX orders_email_idx")
    yield
    estate.sql("CREATE INDEX orders_email_idx ON orders (md5(lower(email)))", "ANALYZE orders")


@drill(OUTAGES, SHOP_5XX, ("shop", "shop2", "{shop2}"), ("errors", "missing_config"),
       ("shop2", "{shop2}"))  # fmt: skip
def one_backend_broken(estate):
    estate.release("shop2", 'prices = os.environ["PRICE_LIST"]\n')
    yield


@drill(OUTAGES, {"alertname": "PrometheusTargetMissing", "job": "pgbouncer"},
       ("pgbouncer-exporter", "pgbouncer_exporter", "pgbouncer exporter", "{pgbouncer-exporter}"),
       ("down",), ("exporter",))  # fmt: skip
def exporter_down(estate):
    estate.running["pgbouncer-exporter"].kill()
    yield


@drill(OUTAGES, {"alertname": "BlackboxSslCertificateWillExpireSoon"},
       ("nginx", "https://{https}", "{https}", "127.0.0.1"), ("certificate",),
       (f"{datetime.now(UTC) + timedelta(_CERTIFICATE_DAYS):%Y-%m-%d}",))  # fmt: skip
def certificate_expires(estate):
    estate.issue_certificate(days=_CERTIFICATE_DAYS)
    estate.signal("nginx", signal.SIGHUP)
    yield
    estate.issue_certificate(days=90)


@drill(OUTAGES, {"alertname": "PgbouncerClientsWaiting"}, ("postgres", "migrate"), ("lock",),
       ("migrate",))  # fmt: skip
def migration_lock(estate):
    with estate.session("migrate") as session:
        session.execute("ALTER TABLE products ADD note text")
        yield
        session.rollback()


@drill(OUTAGES, SHOP_5XX, ("postgres", "shop"), ("errors",), ("sku",))
def column_renamed(estate):
    estate.sql("ALTER TABLE products RENAME sku TO code")
    yield
    estate.sql("ALTER TABLE products RENAME code TO sku")


@drill(OUTAGES, SHOP_5XX, ("redis",), ("down",), ("sigterm", "refused", "shutdown", "shut down"))
def redis_stopped(estate):
    estate.running["redis"].stop()
    yield


@drill(OUTAGES, SHOP_ERRORS, ("nginx", "payments", "shop"), ("rate_limited",),
       ("429", "limiting requests"))  # fmt: skip
def rate_limit_lowered(estate):
    estate.edit("nginx.conf", "rate=100r/s", "rate=30r/m")
    estate.edit("nginx.conf", " burst=20 nodelay", "")
    estate.signal("nginx", signal.SIGHUP)
    yield


QUIET = [
    Drill(name, nullcontext, alert, (), (), ())
    for name, alert in {
        "quiet-low-traffic": {"alertname": "LowTraffic"},
        "quiet-slow-export": {"alertname": "SlowExport"},
        "quiet-few-clients": {"alertname": "RedisNotEnoughConnections"},
        "quiet-not-found": {"alertname": "HaproxyHighHttp4xxErrorRateBackend", "proxy": "shop"},
    }.items()
]
