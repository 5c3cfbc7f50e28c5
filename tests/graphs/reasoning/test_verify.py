import json

import pytest

from infra.settings.actions import ActionSettings
from testsupport.model_server import Reply, answer, calls
from testsupport.reasoning import PROOF, RUNBOOK, SUSPECT, Lookup, incident

GAP = {"id": "logs-down", "source": "logs", "reason": "Loki is down"}


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"citations": []}, "cites no finding"),
        ({"citations": ["svc-1", "svc-9"]}, "not a finding"),
        ({"citations": ["logs-down"]}, "not a finding"),
        ({"confidence": "low"}, "unsure"),
        ({"confidence": 0.2}, "unsure"),
    ],
)
async def test_an_unsupported_or_unsure_answer_goes_to_the_strong_model(
    worker, server, fields, why
):
    server.queue(answer(**fields))
    outcome = await worker([Lookup()]).reason(incident(unchecked=[GAP]))

    assert (outcome["route"], outcome["final_route"]) == ("cheap", "strong")
    escalation = outcome["decisions"][1]
    assert escalation["escalation"]
    assert why in escalation["reason"]
    assert server.requests[1].tools == ["lookup"]
    assert outcome.report["written_by"] == "strong"


async def test_each_step_of_an_escalation_is_taken_once_and_ends_with_a_person(worker, server):
    server.script = answer(cause="Gremlins.", citations=["made-up"])
    router = {"rules": [{"route": "cheap"}]}
    outcome = await worker([Lookup()], router=router).reason(incident("high"))

    assert [request.model for request in server.requests] == ["cheap", "strong"]
    assert outcome.routes == ["cheap", "strong", "none", "human"]
    assert outcome["needs_human"]
    assert "Gremlins" not in json.dumps(outcome.report)
    assert outcome.report["citations"] == ["svc-1"]
    assert "answer was refused" in outcome.unchecked


@pytest.mark.parametrize(
    ("risk", "evidence", "asked"),
    [
        ("low", SUSPECT, ["cheap"]),
        ("medium", SUSPECT, ["cheap", "strong"]),
        ("high", PROOF, ["strong"]),
    ],
)
async def test_the_findings_stand_in_where_no_person_is_needed(
    worker, server, risk, evidence, asked
):
    server.script = answer(citations=[])
    outcome = await worker().reason(incident(risk, [evidence]))

    assert [request.model for request in server.requests] == asked
    assert (outcome["needs_human"], outcome.report["written_by"]) == (None, "code")


@pytest.mark.parametrize("cause", [None, "null", "No cause found."])
async def test_no_cause_found_is_a_valid_report(worker, server, cause):
    server.queue(answer(cause=cause, citations=["made-up"]))
    outcome = await worker().reason(incident("high"))

    assert (outcome.routes, outcome["needs_human"]) == (["strong"], None)
    assert (outcome.report["cause"], outcome.report["basis"]) == (None, "unknown")
    assert outcome.report["citations"] == []
    assert outcome.report["summary"].startswith("No cause was found.")


async def test_a_model_cannot_talk_a_proved_cause_away(worker, server):
    server.queue(answer(cause=None), answer(citations=["rb-1"]))
    outcome = await worker().reason(incident(findings=[RUNBOOK, PROOF]))

    assert "a finding proves one" in outcome["decisions"][1]["reason"]
    assert (outcome.report["basis"], outcome.report["cause"]) == ("proved", PROOF["summary"])
    assert PROOF["summary"] in outcome.report["summary"]


async def test_the_runbooks_steps_follow_the_models_own(worker, server):
    server.queue(answer(cause="EUR rows were lost.", steps=["Tell finance.", "drain the node"]))
    report = (await worker().reason(incident(findings=[RUNBOOK, PROOF]))).report

    assert (report["basis"], report["citations"]) == ("proved", ["wh-1", "rb-1"])
    assert report["steps"] == ["Tell finance.", "Drain the node.", "Rerun the loader."]


async def test_a_proved_cause_is_in_the_findings_words(worker, server):
    server.queue(answer(cause="A DNS outage dropped every row.", citations=["wh-1"]))
    report = (await worker().reason(incident(findings=[PROOF]))).report

    assert (report["basis"], report["cause"]) == ("proved", PROOF["summary"])
    assert report["summary"].startswith(f"Measured: {PROOF['summary']}")


GOOD = {"summary": "S.", "cause": "C.", "citations": ["svc-1"], "quote": "checkout tripled"}


@pytest.mark.parametrize("risk", ["medium", "high"])
@pytest.mark.parametrize(
    "reply",
    [
        f"Here you are:\n```json\n{json.dumps(GOOD, indent=2)}\n```\nGood luck!",
        f'<think>{{"summary": "No."}}</think>{json.dumps(GOOD)}',
        json.dumps({"report": GOOD | {"mood": "calm", "steps": None}}),
        json.dumps(
            {
                "Cause": "C.",
                "citations": "[SVC-1]",
                "Quote": "checkout tripled",
                "steps": "Wait \ud800\0.",
            }
        ),
        json.dumps(GOOD | {"citations": [{"id": "svc-1"}], "confidence": 90}),
        calls("report", **GOOD),
        Reply(tool_calls=[{"function": {"name": "report", "arguments": GOOD}}]),
    ],
)
async def test_an_answer_is_read_in_whatever_form_it_comes(worker, server, risk, reply):
    server.queue(reply)
    report = (await worker([Lookup()]).reason(incident(risk))).report

    assert (report["cause"], report["citations"], len(server.requests)) == ("C.", ["svc-1"], 1)


@pytest.mark.parametrize(
    ("fields", "suggestion"),
    [
        ({"action": "restart"}, {"name": "restart", "arguments": {}}),
        (
            {"action": "restart", "action_arguments": '{"pods": 2}'},
            {"name": "restart", "arguments": {"pods": 2}},
        ),
        ({"action": "restart", "action_arguments": '{"pods": '}, None),
        ({"action": "drop_database"}, None),
        ({"action": "restart", "cause": None, "citations": []}, None),
    ],
)
async def test_only_a_declared_action_with_support_is_suggested(worker, server, fields, suggestion):
    server.queue(answer(**fields))
    one = worker()
    restart = ActionSettings.model_construct(description="Restart checkout")
    one.settings = one.settings.model_copy(update={"actions": {"restart": restart}})
    outcome = await one.reason(incident())

    assert "restart: Restart checkout" in server.requests[0].text
    assert outcome["suggestion"] == suggestion
