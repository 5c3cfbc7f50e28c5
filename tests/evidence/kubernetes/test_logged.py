"""Pods that are ready, and fail by their own logs, among others that only make noise."""

import pytest

from tests.evidence.kubernetes.lab import ago, container
from tests.evidence.kubernetes.sketch import WEEK, Sketch
from tests.evidence.kubernetes.test_failures import LATELY, database

THROWN = "ERROR [{}] Servlet.service() threw exception\n{}\n\tat shop.Stock.count(Stock.java:7)"
NULL = THROWN.format("exec-1", "java.lang.NullPointerException: rate is null")
REFUSED = "ERROR FeignException: [500] during [GET] to [http://stock-service/count]: []"
ANYWHERE = {"alertname": "HighErrorRate"}
ERRORS = ANYWHERE | {"service": "cart"}


@pytest.fixture
def shop(tmp_path):
    return Sketch(tmp_path)


def stock_logs(shop, text, ages=LATELY):
    """It has no Service, as where callers ask a registry."""
    pod = shop.pod(shop.workload("stock-service"))
    shop.log(pod, text, ages)
    path = shop.folder / "shop/stock-service-0/logs.txt"
    path.write_text(f"{ago(1200)} INFO ok\n{path.read_text()}")


@pytest.mark.parametrize(
    "said",
    [REFUSED, "INFO POST /api/v1/stock/7 500 3ms", 'ERROR 500 : "{"path":"/api/stockservice/7"}"'],
    ids=["host", "access log", "body"],
)
async def test_a_new_exception_that_a_caller_feels(shop, said):
    stock_logs(shop, NULL)
    shop.log(shop.run("cart"), said, LATELY)
    assert await shop.blamed(**ERRORS) == [("stock-service", "errors", "likely")]
    assert await shop.blamed(**ANYWHERE) == [("stock-service", "errors", "likely")]
    assert "rate is null" in shop.report["cause"]


@pytest.mark.parametrize(
    ("text", "ages", "caller"),
    [
        (NULL, LATELY, "INFO ok"),
        (NULL, range(1190, 0, -60), REFUSED),
        (THROWN.format("scheduling-1", "java.lang.NullPointerException"), LATELY, REFUSED),
        (THROWN.format("exec-1", "shop.OrderNotFoundException: 7"), LATELY, REFUSED),
        (THROWN.format("exec-1", "javax.net.ssl.SSLException: bad record"), LATELY, REFUSED),
    ],
    ids=["unfelt", "standing", "timer", "client's", "of a call"],
)
async def test_exceptions_that_are_no_cause(shop, text, ages, caller):
    stock_logs(shop, text, ages)
    shop.log(shop.run("cart"), caller, LATELY)
    assert await shop.blamed(**ANYWHERE) == []


async def test_a_caller_that_was_just_rolled_out_may_be_sending_bad_requests(shop):
    stock_logs(shop, NULL)
    cart = shop.workload("cart")
    shop.revision(cart, 1, container(image="old"), WEEK)
    shop.log(shop.pod(shop.revision(cart, 2, container(), 200), age=200), REFUSED, LATELY)
    assert await shop.blamed(**ANYWHERE) == []


async def test_a_release_that_throws_on_its_requests(shop):
    cart = shop.workload("cart")
    shop.revision(cart, 1, container(image="old"), WEEK)
    shop.log(shop.pod(shop.revision(cart, 2, container(), 200), age=200), NULL, LATELY)
    assert await shop.blamed(pod="cart-r2-0", alertname="PodHttp5xx") == [
        ("cart", "errors", "likely")
    ]
    assert "rollout undo" in shop.report["steps"][0]


async def test_a_jvm_that_ran_out_of_heap_and_stayed_ready(shop):
    stock_logs(shop, THROWN.format("exec-1", "java.lang.OutOfMemoryError: Java heap space"), [400])
    shop.log(shop.run("cart"), "ERROR Read timed out executing GET http://stock-service/a", LATELY)
    assert await shop.blamed(service="cart") == [("stock-service", "oom", "likely")]


async def test_it_takes_two_callers_to_show_that_a_callee_is_slow(shop):
    shop.run("stock")
    said = "ERROR Read timed out executing GET http://stock:8080/count"
    shop.log(shop.run("cart"), said, LATELY)
    assert await shop.blamed() == []
    shop.log(shop.run("search"), said, LATELY)
    assert await shop.blamed() == [("stock", "slow", "likely")]


async def test_a_driver_that_does_not_say_which_database(shop):
    database(shop)
    said = THROWN.format("exec-1", "java.sql.SQLException: Too many connections")
    shop.log(shop.run("cart"), said, LATELY[1:])
    assert await shop.blamed() == [("db", "connections", "likely")]


async def test_the_scale_up_behind_a_servers_connections(shop):
    shop.log(database(shop), "[Warning] [Server] Too many connections", LATELY)
    cart = shop.workload("cart", container(env={"DB_HOST": "db"}), replicas=3)
    for number, age in enumerate((WEEK, 300, 300)):
        shop.pod(cart, number=number, age=age)
    assert await shop.blamed() == [("db", "connections", "likely")]
    assert "cart has added 2 pods to its 1" in shop.report["cause"]


@pytest.mark.parametrize("is_cleared", [False, True])
async def test_a_brokers_alarm_lasts_until_it_is_cleared(shop, is_cleared):
    said = "[warning] disk resource limit alarm {} on node rabbit@mq"
    lines = [said.format("set"), *[said.format("cleared")] * is_cleared]
    shop.log(shop.run("mq", image="rabbitmq:4"), "\n".join(lines), [1200])
    assert await shop.blamed() == ([] if is_cleared else [("mq", "disk_full", "likely")])


async def test_a_gateways_errors_lead_to_a_workload_that_was_scaled_to_zero(shop):
    shop.workload("stock-service", replicas=0)
    shop.log(shop.run("cart"), 'INFO "GET /stock/7 HTTP/1.1" 503 0', LATELY)
    assert await shop.blamed(**ERRORS) == [("stock-service", "scaled_to_zero", "proved")]
