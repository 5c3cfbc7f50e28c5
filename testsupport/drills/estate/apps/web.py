"""The estate's Flask services: shop, payments and search. They know nothing of Tocsin.

If releases/INSTANCE.py exists, it runs before each request: that is how a drill ships bad code.
"""

import json
import logging
import os
import random
import threading
import time
import urllib.request
from pathlib import Path

import pika
import psycopg
import redis
from flask import Flask, request
from prometheus_flask_exporter import PrometheusMetrics
from pymemcache.client.base import PooledClient
from redis.backoff import NoBackoff
from redis.retry import Retry

INSTANCE, PORTS = os.environ["INSTANCE"], json.loads(os.environ["PORTS"])
RELEASE = Path(f"releases/{INSTANCE}.py")
HOST = "127.0.0.1"

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s [%(name)s] %(message)s")
logging.getLogger("pika").setLevel(logging.WARNING)
app = Flask(INSTANCE.rstrip("12"))
PrometheusMetrics(app, excluded_paths=["/health"])
cache = PooledClient((HOST, PORTS["memcached"]), connect_timeout=1, timeout=1)
carts = redis.Redis(HOST, PORTS["redis"], socket_timeout=1, retry=Retry(NoBackoff(), 0))
own = threading.local()


def query(statement, *arguments):
    url = f"postgresql://shop@{HOST}:{PORTS['pgbouncer']}/shop"
    with psycopg.connect(url, application_name="shop", connect_timeout=3, autocommit=True) as db:
        return db.execute(statement, arguments).fetchall()


def publish(message):
    if not (getattr(own, "channel", None) and own.channel.is_open):
        broker = pika.ConnectionParameters(
            HOST,
            PORTS["rabbitmq"],
            heartbeat=0,
            blocked_connection_timeout=2,
            client_properties={"connection_name": "shop"},
        )
        own.channel = pika.BlockingConnection(broker).channel()
        own.channel.confirm_delivery()
    own.channel.basic_publish("", "emails", json.dumps(message))


@app.before_request
def run_release():
    if request.path not in ("/health", "/metrics") and RELEASE.exists():
        exec(compile(RELEASE.read_text(), RELEASE, "exec"), globals())


@app.get("/health")
def health():
    return "ok"


@app.get("/products")
def products():
    key = f"products:{(page := random.randrange(20))}"
    if not (found := cache.get(key)):
        rows = query("SELECT sku, price FROM products WHERE id / 10 = %s", page)
        cache.set(key, found := json.dumps(rows), expire=1, noreply=False)
    return found


@app.get("/cart")
def cart():
    carts.set(f"cart:{random.randrange(100)}", "x" * 100, ex=600)
    return "ok"


@app.get("/orders")
def orders():
    email = f"user{random.randrange(1000)}@example.com"
    return query("SELECT id, total FROM orders WHERE md5(lower(email)) = md5(%s)", email)


@app.get("/checkout")
def checkout():
    sell = "UPDATE products SET sold = sold + 1 WHERE id = %s RETURNING sku"
    [[sku]] = query(sell, random.randrange(200))
    urllib.request.urlopen(f"http://{HOST}:{PORTS['nginx']}/charge", timeout=3).close()
    publish({"to": "ann@example.com", "sku": sku})
    return "ok"


@app.get("/export")
def export():
    time.sleep(random.uniform(0.7, 0.9))
    return "ok"


@app.get("/charge")
def charge():
    time.sleep(random.uniform(0.01, 0.03))
    return "ok"


@app.get("/search")
def search():
    if random.random() < 0.3:
        raise ValueError("unbalanced quote in the query")
    return "ok"
