"""Outages that were set aside before any run. Whoever writes rules should not read on."""

import signal
import socket

import redis

from testsupport.drills.estate.drill import SHOP_5XX, SHOP_ERRORS, drill

SET_ASIDE = []
_CHECKOUT_IS_SLOW = {"alertname": "HighLatency", "job": "shop", "path": "/checkout"}


@drill(SET_ASIDE, SHOP_5XX, ("memcached",), ("down",), ("refused", "probe"))
def aside_1(estate):
    """The cache is killed."""
    estate.running["memcached"].kill()
    yield


@drill(SET_ASIDE, _CHECKOUT_IS_SLOW, ("payments",), ("slow",), ("payments",))
def aside_2(estate):
    """A dependency behind a proxy is slow."""
    estate.release("payments", "time.sleep(random.uniform(1.2, 1.6))\n")
    yield


@drill(SET_ASIDE, SHOP_ERRORS, ("redis", "shop"), ("credentials",), ("auth",))
def aside_3(estate):
    """A password is set, which the clients do not have."""
    with redis.Redis(port=estate.ports["redis"], host="127.0.0.1", protocol=2) as admin:
        admin.config_set("requirepass", "rotated")
        admin.client_kill_filter(_type="normal", skipme=True)
        yield
        admin.config_set("requirepass", "")


@drill(SET_ASIDE, SHOP_5XX, ("payments",), ("file_descriptors",),
       ("too many open files", "descriptor"))  # fmt: skip
def aside_4(estate):
    """A release leaks files."""
    leak = """\
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
receipts = globals().setdefault("receipts", [])
spare = [open("receipt.txt") for _ in range(24)]
receipts += [spare.pop() for _ in range(12)]
del spare
"""
    estate.release("payments", leak)
    yield
    estate.running["payments"].kill()


@drill(SET_ASIDE, SHOP_5XX, ("postgres",), ("down",), ("shutdown", "shut down", "shutting down"))
def aside_5(estate):
    """The database behind the pooler is stopped."""
    estate.signal("postgres", signal.SIGINT)
    estate.running["postgres"].wait(30)
    yield


@drill(SET_ASIDE, {"alertname": "HaproxyNoActiveServers", "proxy": "shop"}, ("haproxy", "shop"),
       ("down", "other"), ("maint",))  # fmt: skip
def aside_6(estate):
    """A deploy script leaves every server in maintenance."""

    def put(state):
        for server in ("shop1", "shop2"):
            with socket.socket(socket.AF_UNIX) as admin:
                admin.settimeout(10)
                admin.connect(str(estate.folder / "haproxy.sock"))
                admin.sendall(f"set server shop/{server} state {state}\n".encode())
                admin.recv(100)

    put("maint")
    yield
    put("ready")


@drill(SET_ASIDE, SHOP_ERRORS, ("payments",), ("crash", "down"),
       ("modulenotfounderror", "no module named", "failed to boot"))  # fmt: skip
def aside_7(estate):
    """A dependency behind a proxy is restarted, and cannot boot."""
    estate.running["payments"].stop()
    (estate.folder / "billing.py").write_text("import stripe\n")
    options = ["--name", "payments", "--bind", estate.addresses["payments"], "--no-control-socket"]
    gunicorn = [estate.programs["python"], "-m", "gunicorn"]
    estate.run("payments", [*gunicorn, *options, "billing:app"]).wait(30)
    yield


@drill(SET_ASIDE, SHOP_5XX, ("postgres",), ("read_only",), ("read-only", "read only"))
def aside_8(estate):
    """The database refuses writes."""
    estate.sql("ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
    yield
    estate.sql("ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()")
