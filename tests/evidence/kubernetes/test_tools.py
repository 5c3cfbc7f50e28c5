"""What a model sees of a recorded cluster."""

import json
from dataclasses import replace

import pytest

from domain.errors import Forbidden, SourceUnavailable
from evidence.kubernetes.inspector import Inspector
from evidence.kubernetes.outlines import outline_of
from evidence.kubernetes.recorded import RecordedCluster
from evidence.kubernetes.tools import cluster_tools
from evidence.logtext.events import events_in
from evidence.logtext.listing import abridged, distinct_lines
from evidence.scope import AlertScope
from infra.settings import settings_from
from tests.evidence.kubernetes.sketch import Sketch
from tests.evidence.support import subject

COREFILE = ".:53 {\n    forward . 10.0.0.99\n    rewrite name db.shop.svc old.example.com\n}\n"


@pytest.fixture
async def ask(tmp_path):
    cluster, settings = Sketch(tmp_path), settings_from({})
    pod = cluster.run("cart", terminationMessagePath="/dev/termination-log")
    pod["metadata"] = pod["metadata"] | {"finalizers": ["example.com/hold"]}
    cluster.event(pod, "Unhealthy", "Readiness probe failed")
    record = {"level": "info", "msg": "record", "fatal": "schema is newer", "password": "hunter22"}
    cluster.log(pod, "\n".join([json.dumps(record), *(f"GET /{n} 200" for n in range(50))]))
    pressure = {"type": "DiskPressure", "status": "True", "message": "disk is 97% full"}
    cluster.nodes[1]["status"]["conditions"].append(pressure)
    cluster.add("ConfigMap", "coredns", data={"Corefile": COREFILE})
    for number in range(30):
        cluster.service(f"spare-{number}")
    for name in ("mail", "ads"):
        cluster.log(other := cluster.run(name), "ERROR db refuses connection 17")
        cluster.event(other, "Pulled", "Image is present", "Normal")
    cluster.namespace = "depot"
    cluster.run("stock")
    await cluster.blamed(service="cart")
    scope = AlertScope.of(subject({"namespace": "shop"}), settings)

    async def run(tool, /, limit=None, **arguments):
        inspector = Inspector(RecordedCluster(tmp_path, 300), settings)
        tools = cluster_tools(inspector, replace(scope, limit=limit), settings.mask)
        return await next(one for one in tools if one.name == tool).run(arguments)

    return run


async def test_lists_tell_what_kubectl_does_and_say_when_they_are_cut(ask):
    assert "depot/stock-0 on a, age" in await ask("kube_get", kind="po", namespace="*")
    assert "cart 0/1 ready" in await ask("kube_get", kind="deploy")
    assert "33 Services in shop; the first 25" in await ask("kube_get", kind="svc")
    assert "cart 8080→8080" in await ask("kube_get", kind="svc", contains="cart")


async def test_routine_events_are_listed_once_unless_they_are_searched_for(ask):
    _, warning, *routine = (await ask("kube_get", kind="ev")).splitlines()

    assert "Readiness probe failed" in warning
    assert len(routine) == 1
    assert (await ask("kube_get", kind="ev", contains="Pulled")).startswith("2 Events")


@pytest.mark.parametrize("asked", [{"kind": "po", "namespace": "*"}, {"kind": "clusterroles"}])
async def test_a_limited_asker_sees_nothing_of_the_whole_cluster(ask, asked):
    with pytest.raises(Forbidden):
        await ask("kube_get", limit=[{"namespace": "~.*p.*|\\*"}], **asked)


async def test_a_description_has_status_and_times_but_no_defaults(ask):
    pod = await ask("kube_describe", name="pod/cart-0")

    assert all(one in pod for one in ("example.com/hold", "ago): Readiness probe", "restartCount"))
    assert "termination-log" not in pod
    assert "disk is 97% full" in await ask("kube_describe", kind="no", name="b")
    assert "forward . 10.0.0.99" in await ask("kube_describe", kind="cm", name="coredns")


async def test_a_log_keeps_its_fields_and_counts_its_repeats(ask):
    _, record, repeated = (await ask("kube_logs", name="cart", tail=5)).splitlines()

    assert ("schema is newer" in record, "hunter22" in record) == (True, False)
    assert repeated == "GET /49 200 (×50 like it)"
    assert (await ask("kube_logs", name="cart", contains="hunter2")).endswith("no lines")


async def test_a_namespaces_errors_are_told_once_each(ask):
    told = await ask("kube_logs", name="*")

    assert told.splitlines()[1:] == ["mail and ads ×2: ERROR db refuses connection 17"]
    with pytest.raises(Forbidden):
        await ask("kube_logs", limit=[{"service": "~.*"}], name="*")


def test_a_trace_is_shown_with_the_record_that_names_the_peer():
    log = "ERROR call to tax.example failed\njava.io.IOException: reset\n\tat a.B.c(B.java:1)"
    [(_, line)] = distinct_lines(events_in(log), "", 5, str)
    assert line == "java.io.IOException: reset | ERROR call to tax.example failed"


@pytest.mark.parametrize("wanted", ["", "params"])
def test_a_record_is_shown_without_what_the_caller_sent(wanted):
    sent = {"params": ["ana", "zebra"], "http": {"request_body": "zebra", "peer": "tax"}}
    log = json.dumps({"level": "error", "msg": "login failed", **sent})
    [(_, line)] = distinct_lines(events_in(log), wanted, 5, str)
    assert ("zebra" in line, "tax" in line) == (False, True)


def test_routes_can_be_read():
    routes = "routes:\n- uri: lb://orders\n  predicates:\n  - Path=/api/v1/orders/**\n  timeout: 2s"
    assert outline_of("application.yml", routes) == routes


@pytest.mark.parametrize(
    "line",
    [
        "mode: zebra",
        "zebra",
        "zebra crossing ahead",
        "# zebra",
        "pin: 7777",
        "password: /zebra",
        "secrets:\n  zebra: 7777",
        "- name: DB_PASSWORD\n  value: 7777",
        "url: postgres://app:zebra@db:5432/zebra?x=zebra",
        "url: redis://zebra:7777;x@cache",
        "hook: https://hooks.example.com/services/zebra",
        'flags: {"a": "zebra"}',
        "x9Zebra7777Qq==",
        "passwords:\n- 7777\n- /zebra",
        "tokens:\n- zebra: admin",
        "password =\n/zebra",
        "[passwords]\nzebra = 7777\n[pool]",
        '"alice" "7777"',
        "INSERT INTO staff VALUES ('alice', 7777);",
        "card: 4111 7777 1111 1111",
        "path: /hooks/zebra",
    ],
)
def test_no_value_of_unknown_form_gets_out_of_a_file(line):
    outline = outline_of("app.yaml", f"port: 80\n{line}\nretries: 3").lower()

    assert ("zebra" in outline, "7777" in outline) == (False, False)
    assert outline.endswith("retries: 3")


@pytest.mark.parametrize("most", [160, 240])
def test_a_long_line_keeps_its_level_and_the_cause_at_its_end(most):
    ids = f"TraceID: {'9f' * 16} span_id={'2b' * 8}"
    line = f"ERROR {ids} {'handler: wrapped: ' * 20}no instances available for seats"
    shown = abridged(line, most)

    assert (len(shown), shown[:14], shown[-33:]) == (most, "ERROR handler:", line[-33:])
    assert abridged(f"ERROR {ids} refused", most) == f"ERROR {ids} refused"


async def test_logs_that_cannot_be_read_are_not_told_as_free_of_errors(ask):
    with pytest.raises(SourceUnavailable, match="no log of depot"):
        await ask("kube_logs", name="*", namespace="depot")
