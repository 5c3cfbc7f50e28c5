"""The tool loop in real workers, on a real MCP server, while the workers are stopped and killed."""

import sys
from pathlib import Path

from testsupport.model_server import Reply, answer, tool_call
from testsupport.waiting import wait_for

SERVER = Path(__file__).parents[2] / "evidence" / "mcp" / "server.py"


def test_sigterm_in_the_tool_loop_repeats_nothing_and_kill_9_only_what_was_in_flight(stack, server):
    journal, slow = stack.folder / "journal", stack.folder / "cart"
    journal.touch()
    slow.touch()
    names = ["checkout", "cart", "payments"]
    server.queue(Reply(tool_calls=[tool_call("pods__look_up", {"name": name}) for name in names]))
    held = server.hold()
    server.queue(answer(citations=["tool-1", "tool-3"]))
    pods = {"command": sys.executable, "args": ["-P", SERVER, journal], "tools": ["look_up"]}
    stack.start({"models": server.models(), "mcp": {"pods": pods | {"connect_timeout": 60}}})
    incident_id = stack.open(severity="critical")

    [first] = stack.workers
    wait_for(lambda: "cart" in journal.read_text(), "the second tool call")
    first.popen.terminate()
    wait_for(lambda: "draining" in first.output, "the drain")
    slow.unlink()
    assert first.popen.wait(60) == 0
    assert (journal.read_text().split(), len(server.requests)) == (names[:2], 1)

    second = stack.add_worker()
    assert held.arrived.wait(90)
    second.kill()
    stack.add_worker()

    incident = stack.settled(incident_id)
    assert journal.read_text().split() == names
    assert (incident["route"], incident["report"]["citations"]) == ("strong", ["tool-1", "tool-3"])
    assert [f["data"]["result"] for f in incident["findings"]] == [
        f"{name} has 3 restarts" for name in names
    ]
    assert len(server.requests) == 3
    assert server.requests[1].messages == server.requests[2].messages
    assert (incident["usage"]["model_calls"], incident["usage"]["lost_calls"]) == (3, 1)
    assert incident["usage"]["input_tokens"] == server.input_tokens
