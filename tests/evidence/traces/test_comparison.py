"""What a comparison of traces finds, and what must not lead it astray."""

import random
from dataclasses import replace

import pytest

from domain.errors import BadInput
from domain.masking import Masker
from evidence.traces.comparison import compare
from evidence.traces.lines import with_lines
from testsupport.traffic import START, Fault, traffic, without_kinds

AT = START + 300
SLOW_QUERY = Fault(slow={"payments SELECT orders": 1.8})
FAULTS = {
    "query": (SLOW_QUERY, "payments", "slow", "in payments' SELECT orders"),
    "network": (Fault(delay={"stock": 0.4}), "stock", "slow", "on calls to stock"),
    "errors": (Fault(fails="charge"), "payments", "errors", "deadlock detected"),
    "down": (Fault(down="payments"), "payments", "down", "payments did not answer"),
    "skipped": (Fault(times={"charge": 0}), "payments", "errors", "runs charge in 0 of"),
    "loop": (Fault(times={"SELECT items": 30}), "stock", "slow", "30 times a request, up from 1"),
}


def named(spans, at=AT, alerted="checkout", **more):
    """The culprit that is clear, if any."""
    return next((one for one in compare(spans, at, alerted, **more).culprits if one.is_clear), None)


def skewed(spans):
    def moved(span):
        by = {"payments": 3, "stock": -2}.get(span.service, 0)
        return replace(span, start=span.start + by, end=span.end + by)

    return list(map(moved, spans))


def lossy(spans):
    chance = random.Random(0)
    return [span for span in spans if chance.random() > 0.03]


def with_a_bystander(spans):
    return [*spans, *traffic(Fault(slow={"reports": 30}, fails="export"), entry="reports")]


def slower_all_along(spans):
    """Everything takes a quarter longer since well before the fault."""

    def stretched(span):
        began = START + (span.start - START) // 5 * 5
        if began < START + 100:
            return span
        start, end = (began + (time - began) * 1.25 for time in (span.start, span.end))
        return replace(span, start=start, end=end)

    return list(map(stretched, spans))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    "spoilt", [list, without_kinds, skewed, lossy, with_a_bystander, slower_all_along]
)
def test_the_faulty_service_is_named(fault, spoilt):
    fault, service, kind, told = FAULTS[fault]

    found = named(spoilt(traffic(fault)))

    assert (found.service, found.kind) == (service, kind)
    assert told in found.statement or spoilt is lossy


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("onset", "at"), [(0.3, 500), (0.9, 600)], ids=["late", "fresh"])
def test_the_onset_is_found_whenever_the_alert_comes(fault, onset, at):
    fault, service, *_ = FAULTS[fault]

    found = named(traffic(fault, onset=onset), START + at)

    assert found.service == service
    assert abs(found.since - (START + 600 * onset)) <= 20


@pytest.mark.parametrize("spoilt", [list, lossy, with_a_bystander, slower_all_along])
def test_healthy_requests_accuse_nobody(spoilt):
    assert [named(spoilt(traffic(Fault(), seed=seed))) for seed in range(5)] == [None] * 5


def test_a_version_that_alone_is_slow_is_named():
    found = named(traffic(replace(SLOW_QUERY, part=0.4)))

    assert found.statement.startswith("100% of checkout's extra ")
    assert found.statement.endswith(", only on v42")


def test_time_that_a_parallel_call_hides_does_not_count():
    hidden = traffic(Fault(slow={"stock": 1, "prices": 0.9}))

    first, *others = compare(hidden, AT, "checkout").culprits

    assert (first.service, round(first.share, 1), others) == ("stock", 1, [])


def test_a_caller_that_times_out_is_not_blamed():
    def timed_out(span):
        is_waiting = span.service in ("web", "checkout") and span.duration > 1
        return replace(span, error="deadline exceeded") if is_waiting else span

    assert (
        named(list(map(timed_out, traffic(SLOW_QUERY))), symptoms={"errors"}).service == "payments"
    )


def test_the_alerts_own_symptom_is_the_one_explained():
    both = traffic(Fault(slow={"stock": 1}, fails="charge"))

    assert named(both, symptoms={"latency"}).service == "stock"
    assert named(both, symptoms={"errors"}).service == "payments"
    assert named(traffic(SLOW_QUERY), symptoms={"errors"}).explains == {"latency"}


def test_trouble_shared_by_the_services_of_one_node_is_the_nodes():
    found = named(traffic(Fault(delay={"stock": 0.4, "mail": 0.4})))

    assert (found.service, found.kind) == ("node-b", "node_network")


def test_what_was_over_before_the_alert_explains_nothing():
    blip = [span for span in traffic(SLOW_QUERY, onset=0.3) if span.start < START + 280]
    recovered = traffic(Fault(), 60, seconds=300, start=START + 300, seed=1)

    assert named([*blip, *recovered], START + 400) is None


def test_a_service_whose_spans_are_lost_does_not_make_its_caller_a_culprit():
    spans = [one for one in traffic(Fault()) if one.service != "prices" or one.start < AT]

    assert named(spans) is None


def logged(spans, says):
    own = [span for span in spans if span.name == "POST /payments"]
    lines = [f"{line} span_id={span.id}" for span in own for line in says(span)]
    return with_lines(spans, lines)


def test_a_log_line_that_stops_is_found_but_a_log_that_was_cut_short_is_not():
    def returns_early(span):
        return ["INFO taking payment", *["INFO card was charged"] * (span.start < AT)]

    def cut_short(span):
        return returns_early(span) * (span.start < AT)

    assert "card was charged" in named(logged(traffic(Fault()), returns_early)).statement
    assert named(logged(traffic(Fault()), cut_short)) is None


def test_an_error_is_masked_before_it_is_cut():
    secret = f"{'x ' * 45}postgres://app:hunter2hunter2hunter2hunter2@db"
    spans = [replace(s, error=s.error and secret) for s in traffic(Fault(fails="charge"))]

    assert "hunter" not in named(spans, mask=Masker()).statement


def test_too_few_requests_are_not_called_clean():
    with pytest.raises(BadInput, match="too few"):
        compare(traffic(SLOW_QUERY, requests=6), AT, "checkout")
    with pytest.raises(BadInput, match="from before the alert"):
        compare(traffic(SLOW_QUERY), START, "checkout")
