import asyncio
import itertools
import json
import sys

import pytest

from domain.errors import BadInput, SourceUnavailable
from infra.store.ledger import write_off
from testsupport.model_server import Reply, answer, calls, tool_call
from testsupport.reasoning import Lookup, incident


def restless(request, numbers=itertools.count()):  # noqa: B008
    """Never runs out of new things to look up."""
    return calls("lookup", sql=f"select {next(numbers)}") if request.tools else None


def assert_no_orphans(server):
    for request in server.requests:
        asked = [call for message in request.messages for call in message.get("tool_calls", [])]
        answered = [message["tool_call_id"] for message in request.tool_results]
        assert [call["id"] for call in asked] == answered
        assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in asked)


async def test_a_tools_result_becomes_a_finding_that_can_be_cited(worker, server):
    server.queue(calls("lookup", sql="orders", limit=None), answer(citations=["tool-1"]))
    outcome = await worker([Lookup()]).reason(incident("high"))

    assert outcome["findings"][-1]["data"]["result"] == "rows for orders"
    assert (outcome.report["citations"], outcome.report["basis"]) == (["tool-1"], "likely")
    [event] = [event for event in outcome.events if event["type"] == "tool_call"]
    assert (event["tool"], event["error"]) == ("lookup", None)
    assert_no_orphans(server)


async def test_a_thinking_model_gets_its_thoughts_back_with_each_round(worker, server):
    def thinking(thought):
        signed = tool_call("lookup", {"sql": "a"}) | {"extra_content": {"signature": thought}}
        extras = {"reasoning_content": thought, "reasoning_details": [{"data": thought}]}
        return Reply(tool_calls=[signed, tool_call("lookup", {"sql": "b"})], extras=extras)

    replies = [thinking("first"), thinking("the same again"), calls("lookup", sql="c")]
    server.queue(*replies)
    await worker([Lookup()]).reason(incident("high"))

    assert [m for m in server.requests[3].messages if m["role"] == "assistant"] == [
        {"role": "assistant", "content": None, "tool_calls": reply.tool_calls, **reply.extras}
        for reply in replies
    ]


async def test_a_model_that_calls_the_same_tool_for_ever_is_stopped(worker, server):
    spellings = itertools.cycle(
        [
            {"sql": "select 'A' from t"},
            {"limit": 10, "sql": " SELECT  'A'\nFROM t;"},
            {"sql": "select 'A' from t", "limit": None},
        ]
    )
    server.script = lambda request: calls("lookup", **next(spellings))
    lookup = Lookup()
    outcome = await worker([lookup], models={"strong": server.models()["strong"]}).reason(
        incident("high")
    )

    assert lookup.ran == ["select 'A' from t"]
    assert [bool(request.tools) for request in server.requests] == [True] * 3 + [False] * 2
    assert "kept repeating" in outcome.unchecked
    assert outcome.report["written_by"] == "code"
    assert_no_orphans(server)


async def test_calls_that_differ_inside_quotes_are_not_repeats(worker, server):
    queries = ["select 'A'", "select 'a'", "select 'a  '"]
    server.queue(Reply(tool_calls=[tool_call("lookup", {"sql": sql}) for sql in queries]))
    await worker([lookup := Lookup()]).reason(incident("high"))

    assert lookup.ran == queries


@pytest.mark.parametrize(
    ("section", "cap", "value"),
    [
        ("investigator", "max_rounds", 3),
        ("investigator", "max_tool_calls", 2),
        ("investigator", "max_tokens", 1000),
        ("investigator", "max_time", "1ms"),
        ("budget", "per_incident_usd", 0.052),
        ("budget", "per_incident_tokens", 10_000),
    ],
)
async def test_at_a_cap_the_model_gets_one_last_turn(worker, server, section, cap, value):
    server.script = restless
    outcome = await worker([Lookup()], **{section: {cap: value}}).reason(incident("high"))

    *rounds, last = server.requests
    assert 1 <= len(rounds) <= 3
    assert all(request.tools for request in rounds)
    assert (last.tools, outcome.report["written_by"]) == ([], "strong")
    assert f"{section}.{cap}" in outcome.unchecked


async def test_a_flood_of_calls_is_cut_short(worker, server):
    def flood(request):
        many = [tool_call("lookup", {"sql": f"{len(server.requests)} {n}"}) for n in range(500)]
        return Reply(tool_calls=many, usage=None) if request.tools else None

    server.script = flood
    outcome = await worker([lookup := Lookup()]).reason(incident("high"))

    assert (len(lookup.ran), outcome.report["written_by"]) == (16, "strong")
    assert_no_orphans(server)


async def test_errors_go_back_under_their_call_ids_and_cannot_be_cited(worker, server):
    def failing(sql):
        if sql == "hang":
            return asyncio.Event().wait()
        raise {"bad": BadInput("no such table"), "down": SourceUnavailable("refused")}.get(
            sql, KeyError("bug")
        )

    said = {
        '{"sql": "bad"}': "no such table",
        '{"sql": "down"}': "refused",
        '{"sql": "bug"}': "the tool broke",
        '{"sql": "hang"}': "no result within",
        '{"sql": 5}': "sql: 5 is not of type 'string'",
        '{"sql": "cut': "not a valid JSON object",
        "[1]": "not a valid JSON object",
    }
    made = [*(tool_call("lookup", arguments) for arguments in said), tool_call("shell", {})]
    server.queue(Reply(tool_calls=made), answer(citations=["tool-1"]))
    one = worker([Lookup(failing)], investigator={"tool_timeout": "50ms"})
    outcome = await one.reason(incident("high"))

    results = server.requests[1].tool_results
    for call, result, text in zip(made, results, [*said.values(), "no tool shell"], strict=True):
        assert result["tool_call_id"] == call["id"]
        assert text in result["content"]
    assert_no_orphans(server)
    assert "tool lookup: refused" in outcome.unchecked
    assert "no such table" not in outcome.unchecked
    assert outcome["needs_human"]


async def test_huge_results_and_long_talks_stay_within_the_prompt_cap(worker, server):
    server.script = restless
    huge = Lookup(lambda sql: f"header {sql}\n" + "a row of data\n" * 500_000 + "last words")
    outcome = await worker([huge], investigator={"max_prompt_tokens": 2500}).reason(
        incident("high")
    )

    assert max(request.input_tokens for request in server.requests) <= 2600
    eighth = server.requests[7]
    assert 1 <= len(eighth.tool_results) < 7
    assert {f"tool-{n}" for n in range(1, 8)} <= set(eighth.finding_ids)
    assert eighth.tool_results[-1]["content"].endswith("last words")
    assert len(json.dumps(outcome["findings"])) < 30_000
    assert_no_orphans(server)


async def test_tools_that_would_fill_the_prompt_are_left_out_openly(worker, server):
    outcome = await worker([Lookup(name=f"t{n}") for n in range(200)]).reason(incident("high"))

    assert server.requests[0].input_tokens < 5000
    assert "no room within investigator.max_prompt_tokens" in outcome.unchecked


async def test_prose_is_followed_by_a_request_for_the_structured_answer(worker, server):
    server.queue(calls("lookup", sql="a"), "The pool is exhausted, see tool-1.")
    outcome = await worker([Lookup()]).reason(incident("high"))

    last = server.requests[2]
    assert "The pool is exhausted" in last.text
    assert "rows for a" in last.text
    assert "response_format" in last.body
    assert (outcome.report["written_by"], outcome.report["unchecked"]) == ("strong", [])


async def test_a_resumed_loop_repeats_only_the_tool_call_that_was_in_flight(worker, server):
    reached = asyncio.Event()

    def stalls_once(sql):
        if sql == "b" and not reached.is_set():
            reached.set()
            return asyncio.Event().wait()
        return "rows"

    server.queue(Reply(tool_calls=[tool_call("lookup", {"sql": sql}) for sql in "abc"]))
    one, state = worker([lookup := Lookup(stalls_once)]), incident("high")
    first = asyncio.create_task(one.reason(state))
    await reached.wait()
    first.cancel()
    await asyncio.wait([first])

    run = await one.claim(state["subject"]["incident_id"])
    await write_off(run)
    outcome = await one.reason(None, run)
    assert lookup.ran == ["a", "b", "b", "c"]
    assert (len(server.requests), outcome.totals["lost_calls"]) == (2, 0)


async def test_a_dead_mcp_server_is_unchecked(worker):
    mcp = {"cluster": {"command": sys.executable, "args": ["-c", "pass"], "tools": ["*"]}}
    outcome = await worker([Lookup()], mcp=mcp).reason(incident("high"))

    assert "MCP server cluster" in outcome.unchecked
    assert outcome.report["written_by"] == "strong"
