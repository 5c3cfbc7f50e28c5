"""Specialists, and what the provider and the settings leave of the tools."""

import json
import re
import sys
from pathlib import Path

from testsupport.model_server import answer, calls, error
from testsupport.reasoning import Lookup, accusing, incident
from testsupport.waiting import wait_for

NAMES = ("cart", "payments", "search")
SUSPECTS = [accusing(name) for name in NAMES]


def suspect_of(request):
    return (found := re.search(r"Look only into: component (\w+)", request.text)) and found[1]


def team_script(request, tool="lookup", argument="sql"):
    if name := suspect_of(request):
        if len(request.tool_results) < 2:
            return calls(tool, **{argument: f"{name} {len(request.tool_results)}"})
        return answer(summary=f"Seen {name}.", cause=None, citations=request.finding_ids[-1:])
    cited = re.findall(r"On payments: .* \[(.+)\]", request.text)
    return answer(
        cause="Payments has errors.", component="payments", kind="errors", citations=cited
    )


async def test_each_suspect_gets_a_specialist_and_only_what_they_cite_reaches_the_lead(
    worker, server
):
    server.script = team_script
    outcome = await worker([Lookup(lambda sql: f"errors of {sql}")]).reason(
        incident("high", SUSPECTS)
    )

    *specialists, lead = server.requests
    for request in specialists:
        assert [name for name in NAMES if name in request.text] == [suspect_of(request)]
        assert "guess, which" not in request.text
    assert sorted(re.findall(r"errors of \w+ \d", lead.text)) == [f"errors of {n} 1" for n in NAMES]
    assert (lead.tools, len(specialists)) == ([], 9)
    assert outcome.report["diagnosis"]["component"] == "payments"
    assert outcome.totals["model_calls"] == 10


async def test_specialists_share_the_cap_on_tool_calls(worker, server):
    lookup = Lookup()
    server.script = lambda request: request.tools and calls("lookup", sql=str(len(server.requests)))
    await worker([lookup], investigator={"max_tool_calls": 6}).reason(incident("high", SUSPECTS))
    assert len(lookup.ran) == 6


async def test_the_lead_gets_the_calls_that_specialists_left(worker, server):
    def script(request):
        wanted = {"payments": 9, None: 2}.get(suspect_of(request), 0)
        if request.tools and len(request.tool_results) < wanted:
            return calls("lookup", sql=f"{suspect_of(request)} {len(request.tool_results)}")
        return answer(cause=None)

    lookup, server.script = Lookup(), script
    one = worker([lookup], investigator={"max_tool_calls": 6})
    outcome = await one.reason(incident("high", SUSPECTS))

    assert lookup.ran == ["payments 0", "payments 1", "None 0", "None 1"]
    assert (outcome.unchecked, outcome.totals["model_calls"]) == ("", len(server.requests))


async def test_weak_leads_share_one_loop(worker, server):
    server.script = answer(cause=None)
    await worker([Lookup()]).reason(incident("high", [accusing(n, strength="weak") for n in NAMES]))
    assert len(server.requests) == 1


async def test_the_settings_choose_the_tools_and_whether_there_is_a_team(worker, server):
    own = {"tools": "look*", "specialists": 0}
    await worker([Lookup(), Lookup(name="other")], investigator=own).reason(
        incident("high", SUSPECTS)
    )
    assert (server.requests[0].tools, suspect_of(server.requests[0])) == (["lookup"], None)


async def test_one_refused_schema_loses_one_tool(worker, server):
    refusal = error(400, "Invalid schema for function 'odd': array schema missing items.")
    server.script = lambda request: refusal if "odd" in request.tools else None
    outcome = await worker([Lookup(), Lookup(name="odd")]).reason(incident("high"))
    assert [request.tools for request in server.requests] == [["lookup", "odd"], ["lookup"]]
    assert "odd was left out" in outcome.unchecked


async def test_a_long_result_keeps_the_lines_about_the_subject(worker, server):
    events = [{"pod": f"other-{n}", "message": "Pulled"} for n in range(2000)]
    events[1000] = {"pod": "checkout-1", "message": "OOMKilled"}
    server.queue(calls("lookup", sql="events"))
    about = incident("high", subject={"labels": {"service": "checkout"}})
    await worker([Lookup(lambda sql: json.dumps(events))]).reason(about)
    assert "OOMKilled" in server.requests[1].tool_results[0]["content"]
    assert server.requests[1].input_tokens < 1800


def test_a_worker_killed_amid_specialists_repeats_only_the_calls_in_flight(stack, server):
    journal = stack.folder / "journal"
    journal.touch()
    program = Path(__file__).parents[2] / "evidence" / "mcp" / "server.py"
    pods = {"command": sys.executable, "args": ["-P", program, journal], "tools": ["look_up"]}
    stack.start({"models": server.models(), "mcp": {"pods": pods | {"connect_timeout": 60}}})
    origin = stack.settled(stack.open(severity="low"))
    server.requests.clear()
    held = [server.held()]

    def script(request):
        is_held = held and suspect_of(request) == "payments" and len(request.tool_results) == 1
        return held[0] if is_held else team_script(request, "pods__look_up", "name")

    server.script = script
    changes = {"findings": SUSPECTS, "route": "strong"}
    fork = stack.post(f"/v1/incidents/{origin['id']}/forks", changes=changes)["id"]

    def finished():
        return [e for e in stack.events(fork, "node_finished") if e["node"] == "specialist"]

    wait_for(lambda: len(finished()) == 2 and held[0].arrived.is_set(), "two to have finished")
    held.clear()
    stack.workers[0].kill()
    stack.add_worker()

    usage = stack.until(fork, lambda one: one["report"] and one["status"] != "running")["usage"]
    assert sorted(journal.read_text().splitlines()) == [f"{n} {at}" for n in NAMES for at in (0, 1)]
    assert (usage["model_calls"], usage["lost_calls"], len(server.requests)) == (11, 1, 11)
