import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from api.console.charts import chart_of
from api.console.diagram import NODES, diagram_of
from api.console.exhibits import finding_views
from api.console.timeline import Timeline
from api.console.wording import duration, prose, web_url
from domain.clock import stamp_of_millis
from domain.data_exhibits import exhibits_of
from graphs.investigation import build_graph


def timeline(*events):
    """Of events 100 ms apart. A name stands for a step that starts and finishes."""
    whole = []
    for event in events:
        if isinstance(event, str):
            whole.append({"type": "node_started", "node": event})
            whole.append({"type": "node_finished", "node": event, "ms": 5})
        else:
            whole.append(event)
    return Timeline(
        {**event, "id": n, "at": stamp_of_millis(n * 100)} for n, event in enumerate(whole, 1)
    )


def drawings(data):
    finding = {"id": "f", "source": "s", "kind": "fault", "summary": "", "data": data}
    finding["exhibits"] = list(exhibits_of(data))
    return finding_views({"report": None, "findings": [finding]})["f"].drawings


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<b>1 & 2</b>", "&lt;b&gt;1 &amp; 2&lt;/b&gt;"),
        ("run `a < b` now", "run <code>a &lt; b</code> now"),
        ("```ls``` or ```sh\nls -l\n```", "<code>ls</code> or <code>ls -l</code>"),
        ("[x](javascript:alert(1))", "[x](javascript:alert(1))"),
        (
            "(see https://a.example/?b=1&c).",
            '(see <a href="https://a.example/?b=1&amp;c" rel="noreferrer">'
            "https://a.example/?b=1&amp;c</a>).",
        ),
        (
            'http://a.example/"onclick="x',
            '<a href="http://a.example/" rel="noreferrer">http://a.example/</a>&#34;onclick=&#34;x',
        ),
    ],
)
def test_foreign_text_stays_text_except_for_code_and_web_links(text, shown):
    assert prose(text) == shown


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "data:text/html,x", "//a.example", " http://a", "http://", 7]
)
def test_only_a_web_address_may_become_a_link(url):
    assert web_url(url) is None


def test_a_senders_link_may_hold_an_unescaped_query():
    url = 'https://prometheus.example/graph?g0.expr=up{job="a"} < 1'
    assert web_url(url) == url


def test_a_duration_is_shown_in_a_unit_that_fits_it():
    assert [duration(ms) for ms in (0.2, 999.7, 61_000)] == ["<1 ms", "1.0 s", "1 min 1 s"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    series=st.lists(st.tuples(st.floats(0, 1e11), st.floats(-1e30, 1e30)), min_size=2, max_size=9),
    onset=st.none() | st.floats(0, 1e11),
    unit=st.sampled_from(["", "B", "s", "ratio"]),
)
def test_any_series_is_drawn_inside_its_chart(series, onset, unit):
    chart = chart_of({"title": "", "points": series, "onset": onset, "unit": unit})
    marks = [*chart.points, *chart.levels, *filter(None, [chart.onset])]
    assert len(chart.points) == len(series)
    assert 2 <= len(chart.levels) <= 7
    assert all(0 <= mark.x <= 100 and 0 <= mark.y <= 100 for mark in marks)


@pytest.mark.parametrize(
    "data",
    [{"series": "up"}, {"series": [[1, None], [2]]}, {"lineage": [1]}, {"sources": {}, "lines": 3}],
)
def test_data_of_another_shape_is_left_undrawn(data):
    assert drawings(data) == []


def test_a_tools_result_is_shown_whole():
    [drawn] = drawings({"tool": "read_logs", "result": "one\ntwo"})
    assert drawn.exhibit["lines"] == ["one\ntwo"]


def test_the_onset_of_a_count_is_not_drawn_after_its_spike():
    [drawn] = drawings({"series": [[60, 0], [120, 0], [180, 90], [240, 5]], "onset": 221})
    assert (drawn.chart.onset.x, drawn.chart.onset.label) == (
        drawn.chart.points[2].x,
        "onset 00:03:41",
    )


def test_a_lineage_with_a_cycle_ends_and_marks_the_way_to_the_fault():
    pairs = [("report", "mart"), ("mart", "orders"), ("mart", "report"), ("report", "rates")]
    [drawn] = drawings(
        {
            "lineage": [{"target_table": to, "source_table": source} for to, source in pairs],
            "sources": [{"table": "orders", "status": "faulty"}],
        }
    )
    [report] = drawn.trees
    inputs = [(each.node["name"], each.leads_to_fault) for each in report.inputs]
    assert inputs == [("mart", True), ("rates", False)]
    ends = [(each.node["name"], each.inputs) for each in report.inputs[0].inputs]
    assert ends == [("orders", []), ("report", [])]


def test_a_lost_worker_cuts_off_its_step_and_the_next_one_takes_over():
    lines = timeline(
        {"type": "status", "status": "running", "worker": "one"},
        {"type": "node_started", "node": "diagnose"},
        {"type": "worker_lost", "worker": "one", "reason": "gone", "last_seen": 200},
        {"type": "status", "status": "queued"},
        {"type": "status", "status": "running", "worker": "two"},
        "diagnose",
    ).lines
    assert [(line.text, line.state, line.detail) for line in lines] == [
        ("Picked up", None, "one"),
        ("diagnose", "cut off", ""),
        ("Worker was lost", None, "one"),
        ("Taken over 300 ms after its last sign of life", None, "two"),
        ("diagnose", "finished", ""),
    ]


def test_the_steps_of_parallel_gatherers_stay_under_their_own():
    started = [{"type": "node_started", "node": name} for name in ("data", "runbooks")]
    lines = timeline(*started, "runbooks_search", "data_trace", "data_blame").lines
    names = ["data", "data_trace", "data_blame", "runbooks", "runbooks_search"]
    assert [line.text for line in lines] == names


def test_an_event_from_a_later_release_is_still_shown():
    [line] = timeline({"type": "ticket_filed", "by": "ann", "queue": "ops"}).lines
    assert (line.text, line.detail) == ("Ticket filed by ann", "queue ops")


def test_the_diagram_has_the_nodes_of_the_real_graph():
    assert set(NODES) == set(build_graph().nodes) - {"__start__"}


def test_an_escalation_is_drawn_from_verify_and_not_from_the_router():
    steps = ["assess", "data", "runbooks", "data_blame", "route_model", "diagnose"]
    diagram = diagram_of(timeline(*steps, "verify", "investigate", "consult", "verify").steps)
    assert {(link.start, link.end) for link in diagram.links if link.taken} == {
        *(("assess", "data"), ("assess", "runbooks")),
        *(("data", "route_model"), ("runbooks", "route_model")),
        *(("route_model", "diagnose"), ("diagnose", "verify")),
        *(("verify", "investigate"), ("investigate", "verify")),
    }
