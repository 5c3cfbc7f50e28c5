"""Whether a fault is still there, by traces and by the log line that a model quoted."""

import time
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from domain.clock import stamp_of_seconds
from evidence.findings import finding
from evidence.recheck import Recheck
from evidence.traces.source import TraceSource
from evidence.traces.store import Sample
from incidents.outcomes import outcome_of, pause_after
from tests.evidence.support import context_for, subject
from testsupport.traffic import START, Fault, traffic

SLOW_QUERY = Fault(slow={"payments SELECT orders": 1.8})


@pytest.mark.parametrize(
    ("later", "state"), [(Fault(), "cleared"), (SLOW_QUERY, "remains"), (None, "too_soon")]
)
async def test_requests_since_the_resolve_are_compared_with_those_before_the_fault(later, state):
    # In each stretch of traffic the fault begins halfway.
    resolved = START + 2300
    spans = [*traffic(SLOW_QUERY), *(traffic(later, start=START + 2000) if later else ())]

    async def sample(scope, service, only):
        return Sample([span for span in spans if scope.start <= span.start <= scope.end])

    async def services():
        return ["checkout"]

    store = SimpleNamespace(sample=sample, services=services, link=lambda trace: None)
    source = TraceSource(context_for({}).settings, store)
    about = subject({"service": "checkout"}, START + 300)
    [found, *_] = (await source.gather(about))["findings"]

    assert await source.recheck(Recheck(about, found, resolved, resolved + 300, [])) == state


async def outcome_after(waited, folder, seconds, tool="read_logs", firing=()):
    """Of an incident in which a model blamed db for a line that it wrote at those `seconds`."""
    now, quote = time.time(), "pool 17 has no free connection"
    lines = (
        f"{stamp_of_seconds(now + at)} ERROR pool {-at} has no free connection\n" for at in seconds
    )
    (path := folder / "db.log").write_text("".join(lines))
    data = {"tool": tool, "arguments": {"service": "db"}}
    result = finding("tool", "1", "context", quote, data)
    report = {"citations": [result["id"]], "quote": {"text": quote, "finding": result["id"]}}
    report["diagnosis"] = {"component": "db", "kind": "connections", "since": None}
    record = SimpleNamespace(
        json={"report": report}.get,
        count={"resolved_at": (now - waited) * 1000, "sender_resolved": 1}.get,
        published=lambda: {"findings": [result]},
        subject=lambda: subject({"service": "cart"}, now - 3000),
    )
    context = context_for({"logs": {"files": {"db": path}}})
    async with aclosing(context.sources) as sources:
        return await outcome_of(record, sources, context.settings, now, firing)


@pytest.mark.parametrize(
    ("tool", "seconds", "verdict"),
    [
        ("read_logs", range(-300, -60, 2), "borne_out"),
        ("read_logs", range(-300, 0, 2), "refuted"),
        ("read_logs", [-300], "unclear"),
        # It stopped long before the symptom did.
        ("read_logs", range(-3000, -2000, 2), "unclear"),
        ("kube_describe", range(-300, -60, 2), "unclear"),
    ],
)
async def test_a_models_cause_is_judged_by_the_line_that_it_quoted(
    tmp_path, tool, seconds, verdict
):
    assert (await outcome_after(30, tmp_path, seconds, tool))["verdict"] == verdict


@pytest.mark.parametrize(
    ("firing", "is_mended", "verdicts"),
    [
        ({"db"}, False, ["refuted", "refuted"]),
        ({"db"}, True, [None, "unclear"]),
        ({"db", "search"}, False, [None, "unclear"]),
        ({"search"}, True, [None, "unclear"]),
        ({""}, False, [None, "unclear"]),
    ],
)
async def test_other_alerts_of_the_outage_hold_a_verdict_that_they_speak_against(
    tmp_path, firing, is_mended, verdicts
):
    found = []
    for waited in (30, 200):
        seconds = range(-waited - 270, -waited - 30 if is_mended else 0, 2)
        outcome = await outcome_after(waited, tmp_path, seconds, firing=firing)
        found.append(outcome and outcome["verdict"])
    assert found == verdicts


@pytest.mark.parametrize("waited", [3, 4, 7, 59, 179])
def test_the_last_look_is_three_minutes_after_the_resolve_however_late_the_first(waited):
    while waited < 180:
        waited += pause_after(waited)
    assert waited == 180
