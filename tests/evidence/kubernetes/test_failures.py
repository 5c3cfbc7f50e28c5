"""Failed calls whose log does not plainly say whom they were for, or when."""

import pytest

from evidence.kubernetes.addresses import addresses_in
from tests.evidence.kubernetes.faults import JDBC
from tests.evidence.kubernetes.lab import TCP_PROBE, ago, container, crashing, running
from tests.evidence.kubernetes.sketch import WEEK, Sketch

LATELY = (90, 60, 30)
DB = {"DB_HOST": "db"}
POOL = "ERROR HikariPool-1 - Exception during pool initialization.\n{}\n\tat com.mysql.Io.open(I:1)"
NO_DIALECT = JDBC.format("org.hibernate.HibernateException: 'hibernate.dialect' not set")
REFUSED = "java.net.ConnectException: Connection refused" + "\n\tat java.net.Socket.go(S:1)" * 6
READ_ONLY = "ERROR The MySQL server is running with the --read-only option"
UNLISTED = "ERROR java.lang.IllegalStateException: No instances available for STOCK"


@pytest.fixture
def shop(tmp_path):
    return Sketch(tmp_path)


def database(shop, name="db", status=None):
    shop.service(name, port=3306)
    main = container(port=3306, readinessProbe={"tcpSocket": {"port": 3306}})
    return shop.pod(shop.workload(name, main, "StatefulSet"), status)


@pytest.mark.parametrize(
    ("said", "blamed"),
    [
        ("java.sql.SQLException: Access denied for user 'a'", ("cart", "credentials", "proved")),
        ("java.sql.SQLException: Too many connections", ("db", "connections", "likely")),
        (REFUSED, ("cart", "wrong_address", "likely")),
    ],
    ids=["login", "connections", "address"],
)
async def test_a_framework_dies_of_what_follows_from_a_failed_call(shop, said, blamed):
    database(shop)
    shop.log(shop.run("cart", crashing()), f"{POOL.format(said)}\n{NO_DIALECT}")
    assert await shop.blamed() == [blamed]


@pytest.mark.parametrize(
    ("level", "root"),
    [("ERROR", "java.lang.NoSuchMethodError: a"), ("WARN", "java.lang.NullPointerException")],
)
async def test_a_call_that_it_went_on_without_is_not_why_it_crashed(shop, level, root):
    said = f"{level} UnknownHostException: config\n{JDBC.format(root)}"
    shop.log(shop.run("cart", crashing()), said)
    assert await shop.blamed() == [("cart", "crash", "likely")]


async def test_a_server_gives_its_reason_before_it_gives_up(shop):
    said = "mysqld: Can't create '/data/a' (Errcode: 13 - Permission denied)\n0 [ERROR] Aborting"
    shop.log(database(shop, status=crashing()), said)
    assert await shop.blamed() == [("db", "permission", "proved")]


@pytest.mark.parametrize(("other", "blamed"), [("stock-db", "db"), ("cart-db", "cart-db")])
async def test_a_database_that_is_named_after_a_workload_is_that_ones_own(shop, other, blamed):
    database(shop)
    database(shop, other)
    shop.run("stock-service")
    shop.log(shop.run("cart"), READ_ONLY, LATELY)
    assert await shop.blamed() == [(blamed, "read_only", "likely")]


async def test_a_login_that_a_server_refuses_is_not_its_own(shop):
    database(shop, "archive")
    shop.log(database(shop), "[Note] Access denied for user 'root'@'localhost'", LATELY)
    assert await shop.blamed() == []


async def test_a_refusal_that_names_no_address_is_not_put_down_to_the_node(shop):
    database(shop)
    shop.log(shop.run("cart", env=DB), POOL.format(REFUSED), LATELY)
    assert await shop.blamed() == []
    search = shop.pod(shop.workload("search", container(env=DB)), number=1)
    shop.log(search, POOL.format(REFUSED), LATELY)
    assert await shop.blamed() == [("db", "down", "likely")]


async def test_a_node_is_cleared_by_a_neighbour_whose_calls_get_through(shop):
    database(shop)
    shop.log(shop.run("cart", env=DB), "ERROR dial tcp db:3306: i/o timeout", LATELY)
    assert await shop.blamed() == [("a", "node_network", "likely")]
    shop.log(shop.run("search", env=DB), "INFO ok")
    assert await shop.blamed() == [("cart", "wrong_address", "likely")]


async def test_a_leaders_service_that_selects_no_pod(shop):
    database(shop)
    shop.service("db-leader", "db", port=3306)["spec"]["selector"]["role"] = "leader"
    cart = shop.run("cart", env={"DB_HOST": "db-leader"})
    assert await shop.blamed(service="cart") == []
    shop.log(cart, "ERROR Communications link failure", LATELY)
    assert await shop.blamed(service="cart") == [("db", "service_selector", "likely")]


async def test_a_service_whose_workload_is_gone(shop):
    shop.service("stock-headless", "stock")
    shop.log(shop.run("cart"), "ERROR UnknownHostException: stock-headless", LATELY)
    assert await shop.blamed() == [("stock", "down", "likely")]


@pytest.mark.parametrize("is_up", [True, False])
async def test_a_registry_leads_to_a_workload_that_needs_no_service(shop, is_up):
    stock = shop.workload("stock", container(readinessProbe=TCP_PROBE), replicas=int(is_up))
    if is_up:
        shop.pod(stock)
    shop.log(shop.run("cart"), UNLISTED, LATELY)
    blamed = [] if is_up else [("stock", "scaled_to_zero", "proved")]
    assert await shop.blamed(service="cart") == blamed


async def test_the_stop_of_its_last_pod_dates_a_scaling_to_zero(shop):
    shop.service("stock")
    shop.revision(shop.workload("stock", replicas=0), 1, container(), WEEK)
    assert await shop.blamed() == []
    shop.event({"kind": "Pod", "metadata": {"name": "stock-r1-x"}}, "Killing", "Stopping")
    assert await shop.blamed() == [("stock", "scaled_to_zero", "likely")]


@pytest.mark.parametrize(
    ("age", "zone", "env", "count"),
    [(0, 0, {}, 1), (9000, 0, {}, 0), (0, 8, {}, 1), (0, -5, {"TZ": "EST"}, 1)],
    ids=["now", "long ago", "east", "west"],
)
async def test_dates_with_no_zone(shop, age, zone, env, count):
    database(shop)
    stamps = [ago(age + at - zone * 3600).replace("T", " ").rstrip("Z") for at in LATELY * 2]
    lines = "\n".join(f"{stamp}.412 {READ_ONLY}" for stamp in sorted(stamps))
    shop.log(shop.run("cart", env=env), lines, ages=())
    assert len(await shop.blamed()) == count


async def test_calls_that_failed_only_until_it_was_ready(shop):
    database(shop)
    pod = shop.pod(shop.workload("cart"), running(100), age=20)
    shop.log(pod, READ_ONLY, LATELY)
    assert await shop.blamed() == []


async def test_what_a_ready_pod_has_long_logged_gives_way_to_what_is_new(shop):
    database(shop)
    shop.log(shop.run("mail"), "ERROR UnknownHostException: sms", range(1830, 0, -60))
    shop.log(shop.run("cart"), READ_ONLY, LATELY)
    assert await shop.blamed() == [("db", "read_only", "likely")]


async def test_a_server_that_refuses_the_logins_of_several(shop):
    database(shop)
    for name in ("cart", "stock"):
        shop.log(shop.run(name), "ERROR Access denied for user 'shop'", LATELY)
    assert await shop.blamed() == [("db", "credentials", "likely")]


async def test_a_rollout_that_sends_writes_to_a_replica(shop):
    database(shop)
    database(shop, "db-replica")
    after = container(env={"DB_HOST": "db-replica"})
    cart = shop.workload("cart", after)
    shop.revision(cart, 1, container(env=DB), WEEK)
    shop.log(shop.pod(shop.revision(cart, 2, after, 300), age=300), READ_ONLY, LATELY)
    assert await shop.blamed() == [("cart", "wrong_address", "likely")]


async def test_a_databases_probe_passes_on_its_answer(shop):
    pod = database(shop, status=running(WEEK, ready=False))
    shop.event(pod, "Unhealthy", "Readiness probe failed: ERROR 1040: Too many connections")
    assert await shop.blamed() == [("db", "connections", "likely")]


@pytest.mark.parametrize(("lived", "kind"), [(2, "credentials"), (900, "crash")])
async def test_a_client_that_could_not_log_in_is_nil_as_the_program_starts(shop, lived, kind):
    database(shop)
    said = (
        "ERROR Access denied for user 'a'\npanic: nil pointer dereference\ngoroutine 1 [running]:"
    )
    shop.log(shop.run("cart", crashing(2, lived=lived)), said)
    assert (await shop.blamed())[0][:2] == ("cart", kind)


@pytest.mark.parametrize(
    ("name", "value", "found"),
    [
        ("REGISTRY_ADDRS", "a-0.a,a-1.a", ["a-0.a", "a-1.a"]),
        ("REGISTRY", "a.shop.svc.cluster.local", ["a.shop.svc.cluster.local"]),
        ("COLOURS", "red,green", []),
        ("-c", "until nc -z -w 2 db 3306; do sleep 1; done", ["db:3306"]),
        ("-c", "until pg_isready -h db -p 5432; do :; done", ["db:5432"]),
        ("-c", "nc -z $HOST 3306; redis-cli -a word ping; nc -l 8080", []),
    ],
)
def test_addresses_in_lists_and_in_commands_that_wait(name, value, found):
    assert [str(one) for one in addresses_in(name, value)] == found
