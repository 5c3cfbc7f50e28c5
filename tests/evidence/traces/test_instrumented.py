"""Spans as OpenTelemetry's libraries and a mesh's proxies write them. Model-written cases."""

from dataclasses import replace

import pytest

from domain.masking import Masker
from evidence.scope import AlertScope
from evidence.traces.comparison import compare
from evidence.traces.findings import evidence_of
from tests.evidence.traces.test_comparison import AT, named
from testsupport.traffic import START, Fault, traffic

DATABASE = {"db.system": "postgresql", "server.address": "db-0.orders-db.shop.svc.cluster.local"}
PEERS = {
    "SELECT orders": DATABASE,
    "SELECT items": DATABASE,
    "charge": {"server.address": "api.pay.example"},
}
LATENCY, ERRORS = {"symptoms": {"latency"}}, {"symptoms": {"errors"}}


def shop(fault, peers=PEERS, error=None, status=None):
    """The shop's work becomes calls to things with no spans, and every span has its status."""
    spans = traffic(fault, requests=60)
    callees = {span.parent: span.service for span in spans if span.kind == "server"}

    def told(span):
        code = {"http.response.status_code": "200" if span.error is None else "500"}
        if span.kind == "server":
            return replace(span, attributes=code)
        if span.kind == "client":
            return replace(span, attributes={"server.address": callees.get(span.id, fault.down)})
        if span.name not in peers:
            return span
        code = {"http.response.status_code": status} if span.error and status else {}
        why = span.error and (error or span.error)
        return replace(span, kind="client", attributes=peers[span.name] | code, error=why)

    return list(map(told, spans))


def verdict(spans, **more):
    found = named(spans, **more)
    return found and (found.service, found.kind)


@pytest.mark.parametrize(
    ("fault", "service", "told"),
    [
        (Fault(slow={"payments charge": 1}), "api.pay.example", "charge to api.pay.example"),
        (Fault(slow={"payments charge": 1}, part=0.5), "payments", "only on v42"),
        (Fault(slow={"payments SELECT orders": 1}), "payments", "SELECT orders to orders-db"),
        (
            Fault(slow={"payments SELECT orders": 1, "stock SELECT items": 1}),
            "orders-db",
            "100% of checkout's extra 2 s is spent in orders-db",
        ),
    ],
    ids=["third party", "one version", "one query", "every query"],
)
def test_what_has_no_spans_is_blamed_only_if_it_is_slow_for_all(fault, service, told):
    found = named(shop(fault))

    assert (found.service, found.kind) == (service, "slow")
    assert told in found.statement


@pytest.mark.parametrize(
    ("error", "status", "expected"),
    [
        ("HTTP 503", "503", ("api.pay.example", "errors")),
        ("connect: connection refused", None, ("api.pay.example", "down")),
        ("HTTP 401", "401", ("payments", "errors")),
        ("connection pool timeout", None, ("payments", "errors")),
        ("cannot encode the body", None, ("payments", "errors")),
    ],
)
def test_the_answer_tells_whose_fault_a_failed_call_is(error, status, expected):
    assert verdict(shop(Fault(fails="charge"), error=error, status=status)) == expected


def test_a_database_that_answers_other_services_is_not_down():
    spans = shop(Fault(fails="SELECT orders"), error="connection refused")

    comparison = compare(spans, AT, "checkout")

    assert not comparison.is_clear
    assert "though it answers other services" in comparison.culprits[0].statement


def test_a_call_that_is_turned_away_at_once_explains_no_latency():
    assert verdict(shop(Fault(down="mail", slow={"stock": 1})), **LATENCY) == ("stock", "slow")


def test_a_call_that_finds_the_deadline_spent_is_not_blamed():
    spans = shop(Fault(slow={"stock": 1}, fails="charge"), error="context deadline exceeded")

    assert verdict(spans, **ERRORS) == ("stock", "slow")


def test_an_exception_is_not_put_down_to_a_slow_service_beside_it():
    def throws(span):
        is_late = span.name == "POST /checkout" and span.start >= AT
        return replace(span, error="exception: KeyError") if is_late else span

    spans = list(map(throws, traffic(Fault(slow={"stock": 1}), requests=60)))

    assert verdict(spans, **ERRORS) == ("checkout", "errors")


def test_calls_that_are_cancelled_when_another_fails_are_not_blamed():
    def cancelled(span):
        is_late = span.service == "prices" and span.start >= AT
        return replace(span, error="context canceled") if is_late else span

    spans = map(cancelled, traffic(Fault(fails="SELECT items"), requests=60))

    assert verdict(list(spans)) == ("stock", "errors")


def test_an_error_that_a_service_gets_over_does_not_explain_a_failed_request():
    def got_over(span):
        is_late = span.name == "SELECT items" and span.start >= AT
        return replace(span, error="cache miss") if is_late else span

    spans = list(map(got_over, shop(Fault(fails="charge"))))

    assert verdict(spans, **ERRORS) == ("payments", "errors")


def test_work_that_is_skipped_while_requests_succeed_is_only_a_lead():
    assert verdict(shop(Fault(times={"SELECT items": 0})), **ERRORS) is None


def test_a_caller_that_waits_between_retries_is_not_blamed():
    spans = traffic(Fault(slow={"checkout": 1}), requests=60)
    calls = {s.parent for s in spans if s.name == "POST /payments" and s.start >= AT}
    for call in [span for span in spans if span.id in calls]:
        times = {"start": call.start - 0.5, "end": call.start - 0.499, "error": "HTTP 500"}
        first = replace(call, id=f"{call.id}a", **times)
        answer = {"service": "payments", "name": "POST /payments", "kind": "server"}
        spans += [first, replace(first, id=f"{call.id}b", parent=first.id, **answer)]

    assert verdict(spans, **LATENCY) == ("payments", "errors")


@pytest.mark.parametrize(("seconds", "expected"), [(1, ("payments", "slow")), (0, None)])
def test_a_new_operation_counts_if_it_adds_time_and_not_if_it_is_a_new_name(seconds, expected):
    spans = traffic(Fault(slow={"payments charge": seconds}), requests=60)
    spans = [replace(s, name="wait") if s.name == "charge" and s.start >= AT else s for s in spans]

    assert verdict(spans, **LATENCY) == expected


def test_a_small_slowdown_is_not_blamed_for_time_that_goes_elsewhere():
    """As a cache goes cold, a query that was always slow runs in every request."""
    cold = traffic(Fault(slow={"stock SELECT items": 2}), requests=60, onset=0)
    warm = traffic(Fault(times={"SELECT items": 0}), requests=60, onset=0, seed=1)
    later = traffic(Fault(slow={"stock SELECT items": 2, "mail": 0.6}), requests=60, seed=2)
    spans = [s for s in cold if s.start < START + 30] + [s for s in warm if s.start < AT]

    comparison = compare(spans + [s for s in later if s.start >= AT], AT, "checkout", **LATENCY)

    assert not comparison.is_clear
    assert any("runs SELECT items in 30 of 30" in one.statement for one in comparison.culprits)


@pytest.mark.parametrize("was_quick", [True, False])
def test_a_slow_tenant_is_a_fault_only_if_it_used_to_be_quick(was_quick):
    def of_a_tenant(span):
        is_earlier = was_quick and span.start < START + 100
        is_big = is_earlier or span.resource["service.version"] == "v42"
        return replace(span, resource={}, attributes={"tenant": "big" if is_big else "small"})

    spans = list(map(of_a_tenant, traffic(Fault(slow={"stock": 1}, part=0.5), requests=60)))

    comparison = compare(spans, AT, "checkout")

    assert comparison.is_clear == was_quick
    assert comparison.culprits[0].statement.endswith("only with tenant=big")


def test_a_slow_node_is_found_when_its_services_have_pods_elsewhere():
    fault = Fault(delay={"stock": 0.4, "mail": 0.4, "payments": 0.4}, part=0.4)
    spans = [
        replace(span, resource={"k8s.node.name": "node-c"})
        if span.service in fault.delay and span.resource["service.version"] == "v42"
        else replace(span, resource={"k8s.node.name": f"node-{int(span.trace, 16) % 2}"})
        for span in traffic(fault, requests=60)
    ]

    assert verdict(spans) == ("node-c", "node_network")


def test_a_node_that_falls_silent_with_several_services_is_down():
    spans = [
        replace(span, trace=f"{span.trace}{down}")
        for down in ("stock", "mail")
        for span in shop(Fault(down=down))
        if span.node != "node-b" or span.start < AT
    ]

    assert verdict(spans) == ("node-b", "node_down")


def test_a_sidecar_is_part_of_its_workload():
    spans = []
    for span in traffic(Fault(delay={"stock": 0.4}), requests=60):
        mesh = {"component": "proxy", "istio.namespace": "shop"}
        proxy = replace(span, id=f"{span.id}p", service=f"{span.service}.shop", attributes=mesh)
        if span.kind == "client":
            spans += [span, replace(proxy, parent=span.id, name="outbound")]
        elif span.kind == "server" and span.parent:
            spans += [replace(proxy, parent=f"{span.parent}p"), replace(span, parent=proxy.id)]
        else:
            spans.append(span)
    scope = AlertScope("checkout", {}, START, AT, AT + 300, AT + 300, frozenset({"latency"}))

    found = evidence_of(spans, scope, "checkout.shop", lambda trace: None, Masker())

    assert found["findings"][0]["claim"]["component"] == "stock"
    assert not any(".shop" in edge["needs"] for edge in found["dependencies"])
