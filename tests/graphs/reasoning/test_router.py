import subprocess
import sys

import pytest

from domain.errors import BadSettings
from infra.settings import settings_from
from testsupport.reasoning import PROOF, RUNBOOK, SUSPECT, Lookup, accusing, finding, incident

LIKELY = accusing("cart")


@pytest.mark.parametrize(
    ("risk", "evidence", "route", "requests"),
    [
        ("low", PROOF, "none", []),
        ("low", SUSPECT, "cheap", [("cheap", [])]),
        ("medium", PROOF, "cheap", [("cheap", [])]),
        ("medium", RUNBOOK, "cheap", [("cheap", [])]),
        ("high", PROOF, "strong", [("strong", [])]),
        ("high", RUNBOOK, "strong", [("strong", ["lookup"])]),
    ],
)
async def test_the_default_policy_goes_by_risk_and_proof(
    worker, server, risk, evidence, route, requests
):
    outcome = await worker([Lookup()]).reason(incident(risk, [evidence]))

    assert outcome["route"] == outcome["final_route"] == route
    assert [(request.model, request.tools) for request in server.requests] == requests
    assert outcome.report["citations"] == [evidence["id"]]
    [event] = [event for event in outcome.events if event["type"] == "route"]
    assert event["reason"] == outcome["decisions"][0]["reason"]
    assert f"{risk} risk" in event["reason"]


@pytest.mark.parametrize(
    ("condition", "fits", "does_not"),
    [
        ({"risk": "low"}, {"risk": "low"}, {}),
        ({"match": {"team": "~pay.*"}}, {"subject": {"labels": {"team": "payments"}}}, {}),
        (
            {"keywords": ["data loss"]},
            {"subject": {"description": "Possible DATA LOSS."}},
            {"subject": {"description": "metadata lossless"}},
        ),
        ({"match": {"severity": "high"}}, {"subject": {"severity": "high"}}, {}),
        ({"min_findings": 2}, {"findings": [SUSPECT, RUNBOOK]}, {}),
        ({"max_findings": 0}, {"findings": []}, {}),
        ({"min_evidence_tokens": 100}, {"findings": [finding("a", summary="x" * 500)]}, {}),
        ({"proved": True}, {"findings": [PROOF]}, {}),
    ],
)
async def test_a_rule_comes_before_the_default_policy(worker, condition, fits, does_not):
    router = worker(router={"rules": [{**condition, "route": "strong", "reason": "we care"}]})

    [decision] = (await router.reason(incident(**fits)))["decisions"]
    assert (decision["route"], decision["reason"]) == ("strong", "router rule 1: we care")
    assert (await router.reason(incident(**does_not)))["route"] == "cheap"


async def test_with_no_model_the_decision_says_which_was_wanted_and_nobody_is_woken(worker):
    outcome = await worker(models={}).reason(incident("high", [RUNBOOK]))

    [decision] = outcome["decisions"]
    assert (decision["route"], decision["wanted"]) == ("none", "strong")
    assert "no model is configured" in decision["reason"]
    assert outcome["needs_human"] is None
    assert outcome.report["summary"] == f"No cause was found. {RUNBOOK['summary']}"
    assert (outcome.report["cause"], outcome.report["steps"]) == (None, RUNBOOK["steps"])


@pytest.mark.parametrize(
    ("findings", "first", "basis"),
    [([RUNBOOK, SUSPECT, PROOF], PROOF, "proved"), ([RUNBOOK, LIKELY], LIKELY, "likely")],
)
async def test_a_report_by_code_opens_with_the_best_evidence(worker, findings, first, basis):
    gap = {"id": "logs", "source": "logs", "reason": "Loki is down"}
    report = (await worker(models={}).reason(incident(findings=findings, unchecked=[gap]))).report

    assert report["summary"].startswith(first["summary"])
    assert (report["basis"], report["citations"]) == (basis, [first["id"], "rb-1"])
    assert report["steps"] == first["steps"] + RUNBOOK["steps"]
    assert report["unchecked"] == ["logs: Loki is down"]


@pytest.mark.parametrize(("only", "risk"), [("cheap", "high"), ("strong", "low")])
async def test_one_model_serves_both_routes(worker, server, only, risk):
    outcome = await worker(models={only: server.models()[only]}).reason(incident(risk))

    [decision] = outcome["decisions"]
    assert decision["route"] == only != decision["wanted"]
    assert outcome.report["written_by"] == only


@pytest.mark.parametrize("route", ["none", "cheap", "strong"])
async def test_a_forced_route_is_taken_and_never_left(worker, server, route):
    server.script = lambda request: '{"summary": "A guess.", "cause": "Gremlins."}'
    await worker().reason(incident(forced_route=route))

    assert [request.model for request in server.requests] == [route] * (route != "none")


async def test_a_later_pass_starts_afresh_and_keeps_the_first_route(worker, server):
    both = worker()
    server.queue("no JSON", "no JSON")
    first = await both.reason(incident("low"))
    assert "no valid JSON" in first.unchecked

    second = await both.reason({"subject": first["subject"], "risk": {"level": "high"}})
    assert (second["route"], second["final_route"]) == ("cheap", "strong")
    assert second.routes == ["cheap", "strong", "strong"]
    assert second.report["unchecked"] == []
    assert {entry["route"] for entry in second.ledger} == {"cheap"}


async def test_the_standard_variables_are_enough(worker, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key\n")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    outcome = await worker(models={}).reason(incident())

    [request] = server.requests
    assert (request.model, request.headers["authorization"]) == ("gpt-6-luna", "Bearer the-key")
    assert outcome.totals["cost_nano"] == server.input_tokens * 100 + server.output_tokens * 500
    assert set(settings_from({}).models.configured) == {"cheap", "strong"}
    assert settings_from({"models": {"enabled": False}}).models.configured == {}


def test_a_rule_that_cannot_work_is_refused():
    with pytest.raises(BadSettings, match=r"router\.rules\.0: tools = true needs"):
        settings_from({"router": {"rules": [{"route": "cheap", "tools": True}]}})


def test_a_worker_with_no_model_loads_no_model_library_and_tells_langsmith_nothing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    program = """
import sys, graphs.compiling, graphs.reasoning, infra.models, infra.settings, langsmith.utils
infra.models.Models(infra.settings.settings_from({}), None)
assert not {"openai", "langchain_openai", "genai_prices"} & set(sys.modules)
assert not langsmith.utils.tracing_is_enabled()
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True)
