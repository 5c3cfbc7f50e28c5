"""The figures that a model is shown of one service's operations."""

from evidence.traces.listing import operation_lines
from testsupport.traffic import START, Fault, traffic


def lines_of(fault, service, requests=120):
    return operation_lines(traffic(fault, requests), service, START + 300, str)


def test_time_lost_on_the_way_to_a_service_is_shown_with_it_however_few_the_requests():
    heading, first, *_ = lines_of(Fault(delay={"payments": 0.5}), "payments", requests=4)

    assert heading.startswith("2 requests before → 2 since")
    assert first.startswith("checkout ")
    assert "payments" in first
    assert first.rpartition("in transit ")[2].endswith(("→ 500 ms", "→ 510 ms"))


def test_an_operation_that_stopped_or_fails_comes_first():
    stopped = lines_of(Fault(times={"charge": 0}), "payments")[1]
    failing = lines_of(Fault(fails="charge"), "payments")[1:]

    assert stopped.startswith("payments charge: ran 60 → 0")
    assert stopped.endswith("→ none")
    assert failing[0].endswith("failed 0 → 60")
    assert "failed" not in failing[-1]


def test_with_no_request_on_one_side_there_is_nothing_to_compare():
    assert operation_lines(traffic(Fault()), "payments", START + 900, str) == []
