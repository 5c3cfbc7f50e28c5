"""The ranking, through `tocsin suspects`."""

import gzip
import json

import numpy as np
import pytest
from click.testing import CliRunner

from cli.suspects import command
from domain.errors import BadInput
from evidence.prometheus.signals import signal_of

START = 1_777_165_200  # 01:00 UTC
STEPS = np.arange(85)
AT = START + 74 * 60
CHAIN = [("web", "checkout"), ("checkout", "payments"), ("checkout", "stock")]


def level(usual, then=None, since=74, noise=0.04, seed=0):
    values = np.where(since <= STEPS, usual if then is None else then, usual)
    return values * np.random.default_rng([seed, int(usual * 1000)]).normal(1, noise, len(STEPS))


def as_csv(columns):
    rows = zip(START + STEPS * 60, *columns.values(), strict=True)
    lines = [",".join(f"{cell:.12g}" for cell in row).replace("nan", "") for row in rows]
    return "\n".join([",".join(["time", *columns]), *lines, ""])


@pytest.fixture
def run(tmp_path):
    def run(metrics, *options, calls=None, at=AT):
        text = as_csv(metrics) if isinstance(metrics, dict) else metrics
        (path := tmp_path / "m.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        if calls:
            edges = [{"caller": caller, "callee": callee} for caller, callee in calls]
            (topology := tmp_path / "t.json").write_text(json.dumps(edges))
            options = (*options, "--topology", str(topology))
        arguments = [str(path), "--at", str(at), *options]
        return CliRunner().invoke(command, arguments, catch_exceptions=False).stdout

    return run


@pytest.fixture
def names(run):
    def names(metrics, *options, **more):
        suspects = json.loads(run(metrics, "--json", *options, **more))["suspects"]
        return [suspect["service"] for suspect in suspects]

    return names


SLOW_PAYMENTS = {
    "web::p99_s": level(0.5, 9, noise=0.01),
    "checkout::p99_s": level(0.3, 6, noise=0.01),
    "payments::p99_s": level(0.2, 3.1, noise=0.1),
    "stock::p99_s": level(0.05),
}


@pytest.mark.parametrize(
    ("usual", "then", "leading"),
    [(4e8, 7e8, "p99_s"), (4e8, 2e9, "memory"), (0.55, 0.98, "memory")],
)
def test_memory_that_swings_as_any_heap_does_is_not_why_a_service_is_slow(
    run, usual, then, leading
):
    metrics = {"web::p99_s": level(0.5, 9), "web::memory": level(usual, then, noise=0.002)}

    [web] = json.loads(run(metrics, "--json"))["suspects"]

    assert web["reason"].startswith(f"web: {leading} rose")


def test_a_victim_is_not_blamed_though_it_moved_further(run):
    exact = {**SLOW_PAYMENTS, "payments::p99_s": level(0.2, 3.1, noise=0)}

    first, *victims = json.loads(run(exact, "--json", calls=CHAIN))["suspects"]

    assert (
        first["reason"]
        == "payments: p99_s rose from 0.2 s to 3.1 s at 02:14 UTC; that shows in checkout too"
    )
    assert {victim["service"] for victim in victims} == {"checkout", "web"}
    assert all(victim["score"] < first["score"] / 4 for victim in victims)


@pytest.mark.parametrize(("signal", "first"), [("latency", "payments"), ("errors", "stock")])
def test_of_two_faults_the_one_that_shows_in_the_alerts_signal_is_first(names, signal, first):
    failing = {f"{name}::error_rate": level(0.001, 0.3) for name in ("web", "checkout", "stock")}

    ranked = names(SLOW_PAYMENTS | failing, "--service", "web", "--signal", signal, calls=CHAIN)

    assert ranked[0] == first


@pytest.mark.parametrize("late", [-2, 0, 5, 10, 12])
def test_the_alert_may_come_early_or_late(names, late):
    assert names(SLOW_PAYMENTS, calls=CHAIN, at=AT + late * 60)[0] == "payments"


def test_blame_passes_through_a_service_that_has_no_metrics(names):
    metrics = {name: values for name, values in SLOW_PAYMENTS.items() if "checkout" not in name}

    assert names(metrics, calls=CHAIN)[0] == "payments"


def test_a_callee_that_barely_moved_does_not_excuse_its_caller(names):
    metrics = {**SLOW_PAYMENTS, "payments::p99_s": level(0.02, 0.08)}

    assert names(metrics, calls=CHAIN)[0] == "checkout"


def test_services_that_call_each_other_do_not_excuse_each_other(names):
    metrics = {**SLOW_PAYMENTS, "payments::p99_s": level(0.1, 6), "stock::cpu": level(1, 1.6)}

    assert names(metrics, calls=[*CHAIN, ("payments", "checkout")])[0] == "payments"


def test_the_first_to_move_is_the_likelier(names):
    metrics = {"a::latency": level(1, 9, since=77, noise=0), "b::latency": level(1, 9, noise=0)}

    assert names(metrics) == ["b", "a"]


def test_with_no_call_graph_the_faster_of_two_that_slow_alike_is_the_likelier(names):
    metrics = {"a::latency": level(0.3, 3.2, noise=0), "b::latency": level(0.1, 3, noise=0.3)}

    assert names(metrics)[0] == "b"


def test_trouble_that_the_alerted_service_does_not_depend_on_ranks_lower(names):
    metrics = {**SLOW_PAYMENTS, "reports::cpu": level(1, 900)}

    assert names(metrics, "--service", "web", calls=CHAIN)[0] == "payments"


def test_a_dependency_that_stops_reporting_explains_its_callers_errors(run):
    metrics = {"checkout::errors": level(0, 40), "payments::errors": level(0, np.nan)}

    assert "payments stopped reporting at 02:14 UTC; that shows in checkout too" in run(
        metrics, calls=CHAIN
    )


def test_a_quiet_dependency_of_several_waiting_callers_is_suspected(names):
    metrics = {f"{name}::client_latency": level(0.1, 1) for name in "ab"}

    assert names(metrics, calls=[("a", "db"), ("b", "db"), ("a", "x"), ("b", "y")])[0] == "db"


def test_an_earlier_fault_in_the_baseline_does_not_hide_this_one(names):
    values = level(0.2, 2)
    values[20:38] = 5

    assert names({"payments::latency": values, "stock::latency": level(0.1)}) == ["payments"]


def test_a_job_that_recurs_is_not_accused_but_a_recurring_cause_of_the_alert_is(names):
    def bursts(usual, then):
        return np.where((STEPS - 74) % 12 < 4, level(then), level(usual))

    assert names({"reports::cpu": bursts(1, 4), "web::latency": level(1)}) == []
    flapping = {"web::latency": bursts(1, 3), "db::latency": bursts(0.1, 2)}
    assert names(flapping, "--service", "web", calls=[("web", "db")])[0] == "db"


def test_an_alert_about_errors_prefers_what_fails_to_what_is_slow(names):
    failing = {"web::errors": level(1, 5), "stock::errors": level(1, 5), "web::latency": level(1)}
    metrics = {**failing, "search::latency": level(0.1, 0.9)}
    calls = [("web", "stock"), ("web", "search")]

    assert names(metrics, "--service", "web", calls=calls)[0] == "stock"


def test_with_no_call_graph_the_faster_of_two_that_fail_alike_is_the_likelier(names):
    failing = {"a::errors": level(0, 41, noise=0), "b::errors": level(0, 40, noise=0)}

    assert names({**failing, "a::latency": level(0.3), "b::latency": level(0.1)})[0] == "b"


def test_the_callees_of_a_service_that_is_slow_for_no_reason_come_after_it(names):
    metrics = {"checkout::latency": level(0.3, 3), "payments::latency": level(0.1)}

    assert names(metrics, calls=CHAIN) == ["checkout", "payments", "stock"]


def test_a_wait_that_no_request_feels_is_no_rival_to_a_slow_dependency(run):
    polling = {"admin::client_latency_s": level(0.005, 20), "admin::p99_s": level(0.01)}

    lines = run({**SLOW_PAYMENTS, **polling}, calls=[*CHAIN, ("cron", "admin")]).splitlines()

    assert lines[0].startswith(" 1. payments")
    assert "weak" not in lines[0]


def test_a_small_service_that_moved_too_little_to_explain_the_alert_comes_later(names):
    metrics = {**SLOW_PAYMENTS, "stock::p99_s": level(0.001, 0.2, noise=0)}

    assert names(metrics, "--service", "web", calls=CHAIN)[0] == "payments"


def test_two_that_explain_it_equally_are_only_leads(run):
    metrics = {**SLOW_PAYMENTS, "stock::p99_s": level(0.2, 3.1, noise=0.1, seed=1)}

    assert ", weak" in run(metrics, "--service", "web", calls=CHAIN).splitlines()[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("change", ["bystanders", "baseline", "late", "renamed", "no graph"])
def test_the_result_survives(names, change, seed):
    metrics, calls, at, cause, web = dict(SLOW_PAYMENTS), CHAIN, AT, "payments", "web"
    chance = np.random.default_rng(seed)
    if change == "bystanders":
        calls = [*CHAIN, *((f"x{n}", f"x{n + 1}") for n in range(29))]
        for n in range(30):
            then, since = chance.choice([1, 50]), chance.integers(40, 80)
            metrics[f"x{n}::p99_s"] = level(1, then, since, noise=0.3, seed=n)
    elif change == "baseline":
        metrics = {
            k: v * np.where(STEPS < 30, chance.uniform(0.5, 2), 1) for k, v in metrics.items()
        }
    elif change == "late":
        at += 60 * int(chance.integers(3, 10))
    elif change == "renamed":
        old = ["web", "checkout", "payments", "stock"]
        new = dict(zip(old, chance.permutation(list("abcd")).tolist(), strict=True))
        metrics = {f"{new[k.split('::')[0]]}::p99_s": v for k, v in metrics.items()}
        calls, cause, web = [(new[a], new[b]) for a, b in CHAIN], new[cause], new[web]
    else:
        metrics["payments::p99_s"], calls = level(0.1, 3.1, seed=seed), None

    assert names(metrics, "--service", web, calls=calls, at=at)[0] == cause


def test_a_counter_is_judged_by_its_rate_across_a_reset(run):
    errors = np.cumsum(level(60, 1200, noise=0))
    errors[40:] -= errors[39]

    assert "errors_total rose from 1/s to 20/s at 02:14" in run({"payments::errors_total": errors})


def test_what_is_ordinary_accuses_nobody(run, names):
    counter = np.cumsum(level(600))
    counter[76:] -= counter[75]
    metrics = {
        "flat::latency": level(1, noise=0),
        "zero::errors": level(0),
        "empty::cpu": level(1) * np.nan,
        "gaps::latency": np.where(STEPS % 3, np.nan, level(1)),
        "infinite::latency": np.where(STEPS > 80, np.inf, level(1)),
        "restarted::requests_total": counter,
        "unnamed::handled": counter,
        "spike::latency": np.where(STEPS == 75, 50, level(1)),
        "faster::latency": level(1, 0.1),
        "new::latency": np.where(STEPS < 74, np.nan, 5),
        **{f"s{n}::latency": level(1, noise=0.2, seed=n) for n in range(100)},
    }

    assert names(metrics) == []
    assert run(metrics).startswith("Nothing stands out in")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: "\ufeffExported metrics\n\n" + text,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        lambda text: text + text,
    ],
    ids=["gzip", "utf-16", "title", "decimal-comma", "newest-first", "twice"],
)
def test_the_way_a_file_was_saved_changes_nothing(run, saved):
    assert run(saved(as_csv(SLOW_PAYMENTS)), at="2026-04-26T04:14:00+02:00") == run(SLOW_PAYMENTS)


@pytest.mark.parametrize(
    ("metrics", "options", "told"),
    [
        ("", {}, "expected a `time` column"),
        ("time,a::b\n", {}, "no samples"),
        ("time,a::b,cpu\n1,2,3\n", {}, "'cpu' is not named like"),
        ("time,cpu,mem\n1,2,3\n", {}, "'cpu' is not named like"),
        ('time,cpu{zone="a"}\n1,2\n', {}, "'cpu' has none of service, "),
        ("time,service,id,value\n1,a,x,2\n2,a,y,2\n", {}, "no series has two samples"),
        ("time,a::b\n1,2\n2,fast\n", {}, "line 3: 'fast' under a::b"),
        ("time,a::b\n1,2,5\n", {}, "line 2: it has 3 fields"),
        ("time,a::b\n01/02/2026,2\n", {}, "line 2: '01/02/2026' is not a time"),
        (gzip.compress(b"time" * 99, mtime=0)[:-9], {}, "cannot read"),
        (SLOW_PAYMENTS, {"at": "nan"}, "is not a time"),
        (SLOW_PAYMENTS, {"at": AT + 86400}, "no samples near.*covers 2026-04-26T01:00:00Z to"),
        (SLOW_PAYMENTS, {"at": START}, "too few samples before"),
        (SLOW_PAYMENTS, {"calls": [(1, None)]}, "expected .*caller"),
    ],
)
def test_bad_input_names_its_cause(run, metrics, options, told):
    with pytest.raises(BadInput, match=told):
        run(metrics, **options)


@pytest.mark.parametrize(
    "form",
    [
        "{service}_{metric}",
        "{service}.{metric}",
        "{metric}/{service}",
        '"{metric}{{instance=""a:80"", service=""{service}""}}"',
    ],
)
def test_columns_may_be_named_in_other_ways(run, form):
    def renamed(form):
        return {
            form.format(service=name.partition("::")[0], metric="p99_s"): values
            for name, values in SLOW_PAYMENTS.items()
        }

    assert run(renamed(form), calls=CHAIN) == run(SLOW_PAYMENTS, calls=CHAIN)


def test_the_topology_tells_where_a_services_name_ends(names):
    metrics = {"user_api_latency": level(1, 9), "user_db_latency": level(0.1, 8)}

    assert names(metrics, calls=[("user_api", "user_db")]) == ["user_db", "user_api"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,service,p99_s", "{time},{service},{value}"),
        ("Value;Metric;Pod;Timestamp", "{value};p99_s;{service}-5d8f7c6b9d-x2x7k;{scraped}"),
    ],
)
def test_a_file_may_have_a_row_for_each_service(run, header, row):
    rows = [
        row.format(service=name.partition("::")[0], value=value, time=time, scraped=time + 3 * late)
        for late, (name, values) in enumerate(SLOW_PAYMENTS.items())
        for time, value in zip(START + STEPS * 60, values, strict=True)
    ]

    assert run("\n".join([header, *rows]), calls=CHAIN) == run(SLOW_PAYMENTS, calls=CHAIN)


@pytest.mark.parametrize(
    "topology",
    [
        {"data": [{"parent": caller, "child": callee} for caller, callee in CHAIN]},
        {"Web": ["Checkout"], "Checkout": ["Payments", "Stock"]},
    ],
)
def test_a_topology_may_have_other_forms(run, tmp_path, topology):
    (path := tmp_path / "calls.json").write_text(json.dumps(topology))

    assert run(SLOW_PAYMENTS, "--topology", str(path)) == run(SLOW_PAYMENTS, calls=CHAIN)


def test_a_misspelt_service_is_refused_with_a_hint(run):
    with pytest.raises(BadInput, match="did you mean checkout"):
        run(SLOW_PAYMENTS, "--service", "chekout")


@pytest.mark.parametrize(
    ("metric", "signal"),
    [
        ("httpResponseTimeMs", "latency"),
        ("request_errors_total", "errors"),
        ("request_duration_seconds_count", "traffic"),
        ("cpu_time", "saturation"),
        ("memory_available_bytes", "other"),
        ("success-ratio", "availability"),
        ("temperature", "other"),
    ],
)
def test_a_metrics_name_tells_what_it_measures(metric, signal):
    assert signal_of(metric) == signal
