"""One day of work by two workers, one of them killed, as every reader of the figures sees it."""

import csv
import io
import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml
from playwright.sync_api import expect

import infra
from cli.local.prometheus import local_prometheus
from tests.observability.site import figure, runbooks, scrape, tocsin
from testsupport.model_server import ModelServer, answer, calls
from testsupport.stack import Stack
from testsupport.waiting import program, wait_for

DEPLOY = Path(infra.__file__).parent / "deploy"
HOSTILE = '=HYPERLINK("x")<img src=x onerror=alert(1)>'


def script(request):
    if request.model == "cheap" and "muddled" in request.text:
        return answer(cause="A guess.", citations=["invented"])
    if request.tools and not request.tool_results:
        return calls("search_runbooks", query="connection pool")
    return answer()


@pytest.fixture(scope="module")
def day(tmp_path_factory, jaeger):
    with ModelServer(script) as server, Stack(tmp_path_factory.mktemp("day")) as stack:
        settings = {
            **runbooks(stack),
            "models": server.models(),
            "router": {"rules": [{"risk": "low", "route": "none"}]},
            "experiments": {"variants": {"terse": {"share": 1, "models": {"instructions": "Ha!"}}}},
            "actions": {"restart": {"url": server.url, "match": {"service": "waits"}}},
        }
        stack.start(settings, workers=2, environment=jaeger.environment)
        ids = [
            stack.open(severity="low", labels={"service": HOSTILE}),
            *(stack.open(labels={"service": "cart"}) for _ in range(4)),
            stack.open(description="muddled", labels={"app": "a", "app.name": "b"}),
            stack.open(severity="critical"),
        ]
        for each in ids:
            stack.settled(each)
        for _ in range(2):
            ids.append(stack.open(labels={"service": "waits"}))
            waiting = stack.settled(ids[-1], "waiting")
        stack.decide(waiting, "reject", comment="Not now.")
        stack.until(waiting["id"], lambda one: one["status"] == "completed")
        for each, correct in zip(ids[1:5], (True, True, True, False), strict=True):
            stack.post(f"/v1/incidents/{each}/feedback", correct=correct)

        def traced():
            traces = [httpx.get(f"{jaeger.url}/api/traces/{stack.get(i)['trace_id']}") for i in ids]
            spans = [s for got in traces for one in got.json()["data"] or () for s in one["spans"]]
            tags = [{tag["key"]: tag["value"] for tag in span["tags"]} for span in spans]
            chats = [each for each in tags if "gen_ai.usage.input_tokens" in each]
            return len(chats) == sum(bool(each.usage) for each in server.requests) and chats

        wait_for(traced, "the spans")
        held = server.hold()
        ids.append(stack.open())
        assert held.arrived.wait(60)
        wait_for(lambda: stack.events(ids[-1], "node_started")[-1]["node"] == "diagnose")
        stack.holder(ids[-1]).kill()
        stack.settled(ids[-1])
        yield SimpleNamespace(stack=stack, server=server, ids=ids, spans=wait_for(traced, "spans"))


def test_dashboard_ledger_spans_and_metrics_agree_with_the_model_server(day, page):
    stack, server = day.stack, day.server
    keys = [f"tocsin:incident:{each}:ledger" for each in day.ids]
    entries = [json.loads(entry) for key in keys for entry in stack.redis.client.hvals(key)]
    costs, metric = stack.http.get("/v1/costs").json(), scrape(stack)
    page.goto(f"{stack.url}/costs")

    for direction in ("input", "output"):
        name = f"{direction}_tokens"
        counts = {
            "ledger": sum(entry.get(name, 0) for entry in entries),
            "incidents": sum(stack.get(each)["usage"][name] for each in day.ids),
            "spans": sum(int(span[f"gen_ai.usage.{name}"]) for span in day.spans),
            "json": sum(row[name] for row in costs["routes"]),
            "page": figure(page, "all", name),
            "metrics": metric("model_tokens_total", direction=direction),
        }
        assert counts == dict.fromkeys(counts, getattr(server, name))

    prices = server.models()
    billed = sum(
        request.usage["prompt_tokens"] * prices[request.model]["input_price"] / 1e6
        + request.usage["completion_tokens"] * prices[request.model]["output_price"] / 1e6
        for request in server.requests
        if request.usage
    )
    assert costs["total"]["cost_usd"] == pytest.approx(billed)
    assert metric("model_cost_usd_total") == pytest.approx(billed)
    assert sum(float(span["gen_ai.usage.cost"]) for span in day.spans) == pytest.approx(billed)
    assert figure(page, "all", "cost_usd") == pytest.approx(billed, rel=0.005)

    assert len(entries) == costs["total"]["model_calls"] == len(server.requests)
    assert [entry["state"] for entry in entries].count("lost") == costs["total"]["lost_calls"] == 1
    assert metric("model_calls_total", state="lost") == metric("takeovers_total") == 1
    expect(page.locator("#unpriced")).to_contain_text("Lost when a worker or its run stopped")
    assert costs["budget"]["held_usd"] > billed

    assert all("Ha!" in request.text for request in server.requests)
    groups = [entry["variant"] for entry in entries] + [s["tocsin.variant"] for s in day.spans]
    assert {*groups, *(stack.get(each)["variant"] for each in day.ids)} == {"terse"}


def test_routes_pay_for_their_escalations_and_decisions_are_mapped(day):
    costs, metric = day.stack.http.get("/v1/costs").json(), scrape(day.stack)
    incidents = [day.stack.get(each) for each in day.ids]
    assert [row["incidents"] for row in costs["routes"]] == [1, 8, 1]
    for row in costs["routes"]:
        own = [each["usage"] for each in incidents if each["route"] == row["route"]]
        assert row["cost_usd"] == pytest.approx(sum(usage["cost_usd"] for usage in own))
        assert metric("report_duration_seconds_count", route=row["route"]) == len(own)
    assert (costs["routes"][1]["escalation_rate"], costs["routes"][1]["share_right"]) == (
        1 / 8,
        0.75,
    )
    assert costs["risk_by_route"][0] == {"risk": "high", "none": 0, "cheap": 0, "strong": 1}
    steps = {row["node"]: row for row in costs["node_by_outcome"]}
    assert (steps["diagnose"]["cut_off"], steps["review"]["paused"]) == (1, 2)
    assert metric("node_duration_seconds_count", node="assess") == steps["assess"]["finished"] == 10
    assert (metric("reviews_waiting"), metric("workers"), metric("queue_depth")) == (1, 1, 0)


def test_the_page_is_driven_by_period_and_gives_a_label_only_as_text(day, page):
    page.goto(f"{day.stack.url}/costs")
    expect(page.locator("#by-service")).to_contain_text(HOSTILE)
    expect(page.locator("#always-strong")).to_contain_text("estimate")
    page.get_by_role("link", name="24 hours").click()
    expect(page.get_by_role("heading", name="Cost per hour")).to_be_visible()
    assert figure(page, "cheap", "incidents") == 8

    with page.expect_download() as download:
        page.get_by_label("Download costs by service").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
    assert {row["service"]: row["incidents"] for row in rows}[f"'{HOSTILE}"] == "1"

    page.set_viewport_size({"width": 375, "height": 800})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_label("First day").fill("2020-01-01")
    page.get_by_label("Last day").fill("2020-01-31")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#routes")).to_contain_text("to 2020-02-01 00:00:00")
    assert figure(page, "all", "incidents") == 0


def test_prometheus_answers_every_query_alike_however_many_apis_it_scrapes(day):
    dashboard = json.loads((DEPLOY / "grafana/dashboards/tocsin.json").read_text())
    rules = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"][0]["rules"]
    target = [f"127.0.0.1:{day.stack.port}"]
    replicas = [{"targets": target, "labels": {"instance": name}} for name in "ab"]
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(DEPLOY / "prometheus/rules.yml")],
        "scrape_configs": [{"job_name": "tocsin", "static_configs": replicas}],
    }
    program("prometheus", install="apt install prometheus")
    with local_prometheus(config) as prometheus:

        def query(text):
            text = re.sub(r"\$__\w+", "1m", text).replace("$job", "tocsin")
            reply = httpx.get(f"{prometheus.url}/api/v1/query", params={"query": text})
            return reply.raise_for_status().json()["data"]["result"]

        wait_for(lambda: len(query("count_over_time(tocsin_workers[1m]) > 2")) == 2, "scrapes")
        panels = {panel["title"]: panel["targets"] for panel in dashboard["panels"]}
        expressions = [target["expr"] for targets in panels.values() for target in targets]
        assert [each for each in expressions if not query(each)] == []
        assert query(panels["Waiting for a person"][0]["expr"])[0]["value"][1] == "1"
        for name in re.findall(r"tocsin_\w+", " ".join(rule["expr"] for rule in rules)):
            assert query(name), name
        [group] = httpx.get(f"{prometheus.url}/api/v1/rules").json()["data"]["groups"]
        assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(rules)
        assert query('ALERTS{alertname="TocsinReviewsWaiting", alertstate="pending"}')


def test_promtool_finds_no_fault_in_the_metrics_and_sees_each_rule_fire(day):
    promtool = program("promtool", install="apt install prometheus")
    text = day.stack.http.get("/metrics").content
    subprocess.run([promtool, "check", "metrics"], input=text, check=True)
    subprocess.run([promtool, "test", "rules", Path(__file__).with_name("rules.yml")], check=True)


def test_export_writes_incidents_and_their_decisions(day):
    file = day.stack.folder / "export.ndjson"
    assert "Exported 10 incidents" in tocsin(day.stack, "export", "-o", file).stderr
    lines = [json.loads(line) for line in file.read_bytes().splitlines()]

    incidents = [line for line in lines if line.pop("type") == "incident"]
    assert incidents == [day.stack.get(each) for each in sorted(day.ids, reverse=True)]
    routed = [line for line in lines if line.get("kind") == "route"]
    assert len(routed) == sum(len(each["decisions"]) for each in incidents)
    [review] = [line for line in lines if line.get("kind") == "review"]
    assert (review["decision"], review["action"]) == ("reject", "restart")
    assert tocsin(day.stack, "export", "--until", "1h").stdout == ""


def test_the_bulk_form_has_stable_ids_and_no_field_that_a_sender_names(day):
    file = day.stack.folder / "bulk.ndjson"
    tocsin(day.stack, "export", "--format", "elasticsearch", "--index", "ops", "-o", file)
    lines = [json.loads(line) for line in file.read_bytes().splitlines()]
    actions, sources = [line["index"] for line in lines[::2]], lines[1::2]

    assert file.read_bytes().endswith(b"\n")
    assert {action["_index"] for action in actions} == {"ops-incidents", "ops-decisions"}
    assert len({action["_id"] for action in actions}) == len(sources)
    assert all(source["@timestamp"] for source in sources)
    assert ["app=a", "app.name=b"] in [source["labels"] for source in sources]
    assert {type(one["data"]) for source in sources for one in source.get("findings", [])} == {str}
