"""The reasoning nodes, the model client and the ledger, against llama.cpp and real Redis.

These prove the plumbing. The model is too small for its answers to mean anything.
"""

from contextlib import ExitStack

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from cli.local.children import CannotStart
from cli.local.llama import LARGER, local_model
from tests.evidence.runbooks.gathering import COMPANY
from testsupport.reasoning import Worker, incident
from testsupport.stack import RedisServer
from testsupport.waiting import missing

pytestmark = [pytest.mark.model, pytest.mark.timeout(3600)]

# A model this small does not think of calling a tool, but it can copy a call.
DICTATION = (
    'Reply with exactly this: <tool_call>\n{"name": "search_runbooks", '
    '"arguments": {"query": "disk full"}}\n</tool_call>'
)


@pytest.fixture(scope="module")
def llama():
    with ExitStack() as running:
        try:
            served = running.enter_context(local_model(LARGER))
        except CannotStart as error:
            missing(str(error))
        yield served


@pytest.fixture
async def reason(llama, tmp_path):
    """Runs an incident, and holds its recorded tokens to the server's own counters."""

    async def reason(state, tier, max_output_tokens, **models):
        # The server leaves cached prompt tokens out of its counter.
        exact = {"temperature": 0, "extra_body": {"cache_prompt": False}}
        model = llama.settings() | exact | {"max_output_tokens": max_output_tokens}
        with ExitStack() as running:
            running.callback((redis := RedisServer(tmp_path)).kill)
            worker = Worker(
                {
                    "redis_url": redis.url,
                    "runbooks": {"dir": str(COMPANY)},
                    "models": {tier: model, **models},
                    "investigator": {"max_rounds": 2},
                }
            )
            before = counted(llama)
            try:
                outcome = await worker.reason(state)
            finally:
                await worker.aclose()
        spent = [after - earlier for after, earlier in zip(counted(llama), before, strict=True)]
        assert [outcome.totals["input_tokens"], outcome.totals["output_tokens"]] == spent
        assert all(spent)
        return outcome

    return reason


def counted(llama):
    url = llama.base_url.removesuffix("/v1") + "/metrics"
    text = httpx.get(url, headers={"Authorization": f"Bearer {llama.api_key}"}).text
    values = {s.name: s.value for f in text_string_to_metric_families(text) for s in f.samples}
    return values["llamacpp:prompt_tokens_total"], values["llamacpp:tokens_predicted_total"]


async def test_a_structured_answer_is_read_at_the_first_attempt(reason):
    outcome = await reason(incident("low"), "cheap", max_output_tokens=400)

    assert outcome.totals["model_calls"] == 1
    # It reached verification, which may well refuse what so small a model says.
    assert outcome.report["written_by"] != "code" or "answer was refused" in outcome.unchecked


async def test_a_tool_call_is_run_and_its_result_goes_back_to_the_model(reason):
    state = incident("high", [], asked="Search the runbooks for: disk full")
    outcome = await reason(state, "strong", max_output_tokens=40, instructions=DICTATION)

    [result, *_] = [finding for finding in outcome["findings"] if finding["source"] == "tool"]
    assert "journalctl --vacuum-size" in result["data"]["result"]
    first, second = [
        event
        for event in outcome.events
        if (event["type"], event.get("node")) == ("model_call", "consult")
    ]
    assert second["state"] == "answered"
    assert second["input_tokens"] > first["input_tokens"] + first["output_tokens"]
