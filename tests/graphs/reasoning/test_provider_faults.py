import asyncio
import time
from email.utils import formatdate

import pytest

from testsupport.model_server import Reply, answer, calls, error
from testsupport.reasoning import Lookup, finding, incident
from testsupport.waiting import free_port

CUT_OFF = Reply('{"summary": "The cause is', finish_reason="length")
FAULTS = {
    "overloaded": (error(503), 3, "HTTP 503"),
    "rate limit": (error(429), 3, "HTTP 429"),
    "a long Retry-After": (error(429, headers={"Retry-After": "3600"}), 1, "HTTP 429"),
    "no money": (error(429, code="insufficient_quota"), 1, "HTTP 429"),
    "bad key": (error(401, "bad key"), 1, "HTTP 401: bad key"),
    "bad request": (error(400), 3, "HTTP 400"),
    "too long": (error(400, code="context_length_exceeded"), 3, "HTTP 400"),
    "refusal": (Reply(refusal="I cannot help."), 1, "refused"),
    "filter": (Reply("", finish_reason="content_filter"), 1, "refused"),
    "cut off": (CUT_OFF, 2, "cut off at max_output_tokens"),
    "prose": (Reply("It is probably DNS."), 2, "no valid JSON"),
    "nested": (Reply('{"a":' * 5000), 2, "no valid JSON"),
    "web page": (Reply(raw=b"<html>", headers={"Content-Type": "text/html"}), 3, "no completion"),
    "no choices": (Reply(raw=b'{"choices": []}'), 3, "no completion"),
}


@pytest.mark.parametrize(("reply", "tries", "said"), FAULTS.values(), ids=FAULTS)
async def test_a_fault_gets_bounded_retries_then_the_other_model_then_the_findings(
    worker, server, reply, tries, said
):
    server.script = lambda request: reply
    outcome = await worker().reason(incident())

    assert [request.model for request in server.requests] == ["cheap"] * tries + ["strong"] * tries
    assert len(outcome.ledger) == 2 * tries
    assert (outcome.routes, outcome["final_route"]) == (["cheap", "strong", "none"], "none")
    assert (outcome.report["written_by"], outcome.report["citations"]) == ("code", ["svc-1"])
    assert [said in note for note in outcome.report["unchecked"]] == [True, True]


@pytest.mark.parametrize("reply", [error(500), CUT_OFF])
async def test_a_passing_fault_leaves_no_mark_on_the_report(worker, server, reply):
    server.queue(reply)
    outcome = await worker().reason(incident())

    assert (outcome.routes, outcome.report["unchecked"]) == (["cheap"], [])
    assert outcome.totals["input_tokens"] == server.input_tokens


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
async def test_retry_after_is_waited_out(worker, server, header):
    times = []

    def limited(request):
        times.append(time.monotonic())
        return error(429, headers={"Retry-After": header()}) if len(times) == 1 else None

    server.script = limited
    outcome = await worker(models=server.models() | {"max_retry_wait": 5}).reason(incident())

    assert times[1] - times[0] >= 1
    assert [entry["state"] for entry in outcome.ledger] == ["rejected", "answered"]
    assert (outcome.totals["model_calls"], outcome.totals["unpriced_calls"]) == (1, 0)


async def test_a_hang_is_not_waited_out_twice(worker, server):
    server.hold()
    models = server.models()
    models["cheap"]["timeout"] = 1
    outcome = await worker(models=models).reason(incident())

    assert outcome.report["written_by"] == "strong"
    assert "the cheap model did not answer within 1 s" in outcome.unchecked
    assert [entry["state"] for entry in outcome.ledger] == ["unanswered", "answered"]
    assert outcome.totals["unpriced_calls"] == 1


async def test_an_unreachable_endpoint_costs_nothing_and_high_risk_goes_to_a_person(worker, server):
    models = server.models(base_url=f"http://127.0.0.1:{free_port()}/v1")
    outcome = await worker(models=models).reason(incident("high"))

    assert "could not be reached" in outcome.unchecked
    assert outcome.totals["model_calls"] == 0
    assert outcome["needs_human"]


async def test_an_outage_is_remembered_by_other_workers_and_then_forgotten(worker, server):
    server.script = lambda request: error(503)
    await worker().reason(incident())
    asked, other = len(server.requests), worker()

    outcome = await other.reason(incident())
    assert (outcome["route"], len(server.requests)) == ("none", asked)
    assert "a moment ago it answered HTTP 503" in outcome["decisions"][0]["reason"]

    server.script = None
    for key in await other.database.execute("KEYS", other.database.keys("outage", "*")):
        assert 0 < await other.database.execute("TTL", key) <= 30
        await other.database.execute("DEL", key)
    assert (await other.reason(incident()))["final_route"] == "cheap"


async def test_after_a_hang_one_incident_tries_the_model_for_all(worker, server):
    one = worker(models={"cheap": server.models()["cheap"]})
    model = one.settings.models.cheap
    await one.models.outages.begin(model, "did not answer", 0.001, hung=True)
    while await one.models.outages.reason(model):
        await asyncio.sleep(0.001)

    held = server.hold()
    trial = asyncio.create_task(one.reason(incident()))
    await asyncio.to_thread(held.arrived.wait, 60)
    assert (await one.reason(incident()))["route"] == "none"
    held.release()
    assert (await trial)["final_route"] == "cheap"
    assert (await one.reason(incident()))["final_route"] == "cheap"


async def test_a_prompt_that_is_too_long_is_made_smaller(worker, server):
    overflow = error(400, "the request exceeds the available context size")
    server.script = lambda request: overflow if request.input_tokens > 900 else None
    findings = [finding(f"f-{n}", summary="word " * 60) for n in range(30)]
    outcome = await worker().reason(incident(findings=findings))

    assert (outcome.routes, outcome.report["citations"]) == (["cheap"], ["f-0"])
    assert server.requests[0].input_tokens > 900 >= server.requests[-1].input_tokens


@pytest.mark.parametrize("status", [400, 422, 500])
async def test_an_endpoint_without_structured_output_is_learnt_once(worker, server, status):
    refusal = error(status, "response_format is not supported")
    server.script = lambda request: refusal if "response_format" in request.body else None
    one = worker()
    for _ in range(2):
        assert (await one.reason(incident())).report["written_by"] == "cheap"

    formats = [request.body.get("response_format", {}).get("type") for request in server.requests]
    assert formats == ["json_schema", "json_object", None, None]


async def test_the_demands_of_openais_reasoning_models_are_met(worker, server):
    def strict(request):
        if "max_tokens" in request.body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        if request.tools and request.body.get("reasoning_effort") != "none":
            return error(400, "Function tools with reasoning_effort are not supported")
        return answer()

    server.script = strict
    outcome = await worker([Lookup()]).reason(incident("high"))

    assert outcome.report["unchecked"] == []
    assert server.requests[-1].tools == ["lookup"]
    assert server.requests[-1].body["max_completion_tokens"] == 2000


async def test_a_model_that_takes_no_tools_still_answers(worker, server):
    server.script = lambda request: error(400, "does not support tools") if request.tools else None
    outcome = await worker([Lookup()]).reason(incident("high"))

    assert outcome.report["written_by"] == "strong"
    assert "does not support tools" in outcome.unchecked


async def test_when_the_strong_model_fails_midway_the_cheap_one_gets_its_results(worker, server):
    server.queue(calls("lookup", sql="a"))
    quoting = answer(citations=["tool-1"], quote="rows for a")
    server.script = lambda r: error(502) if r.model == "strong" else quoting
    outcome = await worker([Lookup()]).reason(incident("high"))

    assert "rows for a" in server.requests[-1].text
    assert (outcome["final_route"], outcome.report["citations"]) == ("cheap", ["tool-1"])
