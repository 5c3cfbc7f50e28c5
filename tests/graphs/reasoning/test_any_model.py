import random

from tests.graphs.reasoning.test_provider_faults import FAULTS
from testsupport.model_server import Reply, answer, calls, tool_call
from testsupport.reasoning import PROOF, RUNBOOK, SUSPECT, Lookup, incident

MISCHIEF = [
    *(reply for reply, *_ in FAULTS.values()),
    *(calls("lookup", sql=f"select {n}") for n in range(10)),
    calls("", sql="\ud800"),
    calls("lookup", sql="x" * 50_000),
    calls("lookup", sql="a", limit=10**30),
    Reply(tool_calls=[tool_call("lookup", "[" * 3000)]),
    Reply(tool_calls=[tool_call("lookup", {"sql": "a"})] * 3),
    Reply(tool_calls=[None]),
    Reply(None),
    answer(),
    answer(citations=["made-up"]),
    answer(citations=[None, 7, ["a"], {"id": {}}], steps=7, confidence=[]),
    answer(summary={"a": 1}, cause=["b"], action={"name": 5}, question_back="?"),
    answer(confidence="nan", action="restart", action_arguments={"n": 10**30}),
]


async def test_whatever_a_model_does_the_pass_ends_in_a_report_with_real_citations(worker, server):
    chance = random.Random(4)
    server.script = lambda request: chance.choice(MISCHIEF)
    one = worker([Lookup()], models=server.models() | {"outage_memory": 0})
    for _ in range(40):
        findings = chance.sample([PROOF, RUNBOOK, SUSPECT], chance.randint(0, 3))
        asked = chance.choice([None, None, "why is revenue down?"])
        before = len(server.requests)
        outcome = await one.reason(
            incident(chance.choice(["medium", "high"]), findings, asked=asked)
        )

        assert set(outcome.report["citations"]) <= {found["id"] for found in outcome["findings"]}
        assert outcome.report["citations"] or outcome.report["cause"] is None
        assert len(outcome.ledger) == len(server.requests) - before
        assert "pending" not in {entry["state"] for entry in outcome.ledger}
    assert sum(bool(request.tool_results) for request in server.requests) > 5
