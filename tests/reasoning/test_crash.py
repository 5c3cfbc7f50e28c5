import json
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.model_server import Reply, answer, tool_call


def test_kill_9_in_the_tool_loop_repeats_only_what_was_in_flight(ledger_redis, server):
    server.queue(Reply(tool_calls=[tool_call("lookup", {"sql": sql}) for sql in "abc"]))
    held = server.hold()
    server.queue(answer(citations=["tool-1", "tool-3"]))
    settings = json.dumps({"redis_url": ledger_redis, "models": server.models()})

    def start(*arguments):
        command = [sys.executable, "-m", "tests.reasoning.doomed_worker", settings, *arguments]
        root = Path(__file__).parents[2]
        return subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True)

    in_a_tool = start("b")
    assert in_a_tool.communicate()[0].split() == ["a", "b"]
    assert in_a_tool.returncode == -signal.SIGKILL

    in_a_model_call = start()
    arrived = held.arrived.wait(90)
    in_a_model_call.kill()
    assert arrived
    assert in_a_model_call.communicate()[0].split() == ["b", "c"]

    end = json.loads(start().communicate()[0])
    assert end["report"]["citations"] == ["tool-1", "tool-3"]
    assert (end["totals"]["model_calls"], end["totals"]["lost_calls"]) == (3, 1)
    assert end["totals"]["input_tokens"] == server.input_tokens
    assert len(server.requests) == 3
