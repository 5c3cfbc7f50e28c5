"""Each provider's own ways, played as its documentation and its users' reports describe them."""

import json
import re
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from cli.doctor.models import check_model
from infra.models.dialect import Dialect
from infra.settings import settings_from
from infra.settings.models import ModelSettings
from testsupport.model_server import Reply, answer, calls, error, tool_call
from testsupport.reasoning import Lookup, incident

USE_RESPONSES = error(
    400,
    "Function tools with reasoning_effort are not supported for strong in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)
NO_NONE = error(400, "Unsupported value: 'reasoning_effort' does not support 'none'.")
PAGE = Path(__file__).parents[3] / "docs" / "providers.md"


def investigating(request):
    return answer(citations=["tool-1"]) if request.tool_results else calls("lookup", sql="a")


def only_responses(request):
    if request.responds or not request.tools:
        return investigating(request)
    return NO_NONE if request.body.get("reasoning_effort") == "none" else USE_RESPONSES


def limit_of(request):
    return request.body.get("max_tokens") or request.body["max_output_tokens"]


def thinking_for(tokens):
    def script(request):
        usage = {"prompt_tokens": 100, "completion_tokens": limit_of(request)}
        return (
            Reply("", finish_reason="length", usage=usage) if limit_of(request) < tokens else None
        )

    return script


def in_a_200(code, message):
    return Reply(raw=json.dumps({"error": {"code": code, "message": message}}).encode())


def test_with_only_a_key_both_models_are_asked_by_responses_with_room_to_reason(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    guesses = map(Dialect.first_guess, settings_from({}).models.configured.values())

    assert [(one.api, one.output_tokens) for one in guesses] == [("responses", 8000)] * 2


async def test_a_refusal_that_points_to_responses_is_followed_once(worker, server):
    server.script = only_responses
    one = worker([Lookup()])
    for _ in range(2):
        report = (await one.reason(incident("high"))).report
        assert (report["citations"], report["unchecked"]) == (["tool-1"], [])

    assert [request.path for request in server.requests] == [
        "/v1/chat/completions",
        *["/v1/responses"] * 4,
    ]


async def test_reasoning_comes_back_with_its_calls_and_nothing_is_stored(worker, server):
    asked = [tool_call("lookup", {"sql": "a"}), tool_call("lookup", '{"sql": ')]
    server.queue(Reply(tool_calls=asked), answer(citations=["tool-1"]))
    models = server.models(api="responses", extra_body={"reasoning_effort": "low"})
    outcome = await worker([Lookup()], models=models).reason(incident("high"))

    second = server.requests[1].body
    assert (second["store"], second["reasoning"]) == (False, {"effort": "low"})
    assert "reasoning_effort" not in second
    thought, *rest = second["input"][2:]
    assert thought["encrypted_content"] == thought["id"].replace("rs_", "sealed-")
    assert [(item["type"], item["call_id"]) for item in rest] == [
        (kind, call["id"]) for kind in ("function_call", "function_call_output") for call in asked
    ]
    assert rest[0]["id"] == f"fc_{asked[0]['id']}"
    assert outcome.totals["input_tokens"] == server.input_tokens


async def test_responses_gives_a_structured_answer_or_a_refusal(worker, server):
    server.queue(Reply(refusal="No."))
    outcome = await worker(models=server.models(api="responses")).reason(incident())

    assert server.requests[0].body["text"]["format"]["schema"]["required"][0] == "summary"
    assert (outcome.report["written_by"], "refused" in outcome.unchecked) == ("strong", True)


async def test_a_gateway_without_responses_gets_tools_with_reasoning_off(worker, server):
    def gateway(request):
        if request.responds:
            return error(404, "Not found")
        return investigating(request) if request.body.get("reasoning_effort") else USE_RESPONSES

    server.script = gateway
    assert (await worker([Lookup()]).reason(incident("high"))).report["citations"] == ["tool-1"]


@pytest.mark.parametrize(
    ("api", "needs", "limits"),
    [("chat", 5000, [2000, 8000, 8000]), ("responses", 9000, [8000, 32000] * 2)],
)
async def test_a_model_that_reasons_is_given_room(worker, server, api, needs, limits):
    server.script = thinking_for(needs)
    one = worker(models=server.models(api=api))
    for _ in range(2):
        assert (await one.reason(incident("low"))).report["written_by"] == "cheap"

    assert list(map(limit_of, server.requests)) == limits


async def test_a_limit_in_the_settings_is_kept_and_not_tried_twice(worker, server):
    server.script = thinking_for(5000)
    models = {"cheap": server.models(max_output_tokens=500)["cheap"]}
    outcome = await worker(models=models).reason(incident("low"))

    assert list(map(limit_of, server.requests)) == [500]
    assert "max_output_tokens = 500, which its reasoning used up" in outcome.unchecked


@pytest.mark.parametrize(
    ("script", "given", "status", "said"),
    [
        (only_responses, {}, "ok", "called a tool"),
        (only_responses, {"api": "chat"}, "warn", "takes no tools"),
        (lambda request: "ok", {}, "warn", "did not call the tool"),
        (lambda request: thinking_for(5000)(request) or calls("ping"), {}, "ok", "called a tool"),
        (thinking_for(5000), {"max_output_tokens": 100}, "fail", "on reasoning"),
    ],
)
async def test_the_doctor_tries_a_tool_call(server, script, given, status, said):
    server.script = script
    model = ModelSettings(**server.models(**given)["strong"])
    [result] = await check_model("models.strong", model, tools=True)

    assert (result.status, said in result.detail) == (status, True)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "lookup", "arguments": {"sql": "a"}}\n</tool_call>',
        'Let me see. <tool_call>{"name": "lookup", "parameters": {"sql": "a"}}',
        '<think><tool_call>{"name": "lookup", "arguments": {"sql": "b"}}</tool_call></think>'
        '<tool_call>{"name": "lookup", "arguments": "{\\"sql\\": \\"a\\"}"}</tool_call>',
    ],
)
async def test_a_call_left_in_the_text_is_a_call(worker, server, text):
    server.queue(text)
    await worker([tool := Lookup()]).reason(incident("high"))

    assert tool.ran == ["a"]
    assert "rows for a" in server.requests[1].tool_results[0]["content"]


@pytest.mark.parametrize(
    ("reply", "requests", "said"),
    [
        (in_a_200(402, "Insufficient credits"), 1, "HTTP 402: Insufficient credits"),
        (in_a_200(502, "Provider is down"), 3, "HTTP 502: Provider is down"),
        (error(400, "Incorrect API key provided"), 1, "Incorrect API key"),
        (
            Reply(status=400, raw=b'[{"error": {"message": "API key not valid. Pass one."}}]'),
            1,
            "HTTP 400: API key not valid",
        ),
    ],
)
async def test_an_outage_in_disguise_is_one_and_costs_nothing(
    worker, server, reply, requests, said
):
    server.script = lambda request: reply
    one = worker(models={"cheap": server.models()["cheap"]})
    outcome = await one.reason(incident())
    await one.reason(incident())

    assert said in outcome.unchecked
    assert (len(server.requests), outcome.totals["model_calls"]) == (requests, 0)


async def test_an_unrelated_refusal_is_not_remembered(worker, server):
    server.queue(error(400, "Something odd happened upstream"))
    one = worker()
    for _ in range(2):
        await one.reason(incident())

    formats = [request.body["response_format"]["type"] for request in server.requests]
    assert formats == ["json_schema", "json_object", "json_schema"]


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    "prices", [{}, {"input_price": 3, "cached_input_price": 0.3, "cache_write_price": 3.75}]
)
async def test_what_is_written_to_the_cache_has_its_own_price(worker, server, api, prices):
    details = {"cached_tokens": 100, "cache_write_tokens": 800}
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": details}
    server.queue(Reply('{"cause": null}', usage=usage))
    model = {"model": "claude-sonnet-4-5", "base_url": server.url, "api": api, **prices}
    outcome = await worker(models={"cheap": model}).reason(incident())

    assert outcome.totals["cost_nano"] == 100 * 3000 + 100 * 300 + 800 * 3750


async def test_a_placeholder_key_spoils_no_word_and_a_headers_secret_is_hidden(worker, server):
    server.script = lambda request: error(403, "max_tokens is too large for x, with azure-secret")
    models = server.models(api_key="x", headers={"api-key": "azure-secret"})
    outcome = await worker(models=models).reason(incident())

    assert "max_tokens is too large for [masked], with [masked]" in outcome.unchecked


@pytest.mark.parametrize(
    ("provider", "path", "header"),
    [
        ("Azure", "/openai/deployments/tocsin/chat/completions?api-version=2024-10-21", "api-key"),
        ("Anthropic", "/v1/chat/completions", "authorization"),
        ("Gemini", "/v1beta/openai/chat/completions", "authorization"),
        ("OpenRouter", "/api/v1/chat/completions", "authorization"),
        ("Ollama", "/v1/chat/completions", None),
        ("vLLM", "/v1/chat/completions", None),
    ],
)
async def test_each_documented_provider_is_asked_at_its_path_with_its_key(
    worker, server, monkeypatch, provider, path, header
):
    monkeypatch.setenv("OPENAI_API_KEY", "openais-own-key")
    example = re.search(rf"## {provider}.*?```toml\n(.*?)```", PAGE.read_text(), re.S)[1]
    [model] = tomllib.loads(re.sub(r"\$\{\w+\}", "its-own-key", example))["models"].values()
    url = urlsplit(model["base_url"])._replace(scheme="http", netloc=f"127.0.0.1:{server.port}")
    outcome = await worker(models={"cheap": model | {"base_url": url.geturl()}}).reason(incident())

    [request] = server.requests
    assert (request.path, outcome["final_route"]) == (path, "cheap")
    assert [name for name, value in request.headers.items() if "own-key" in value] == (
        [header] if header else []
    )
    assert "openais" not in str(request.headers)
    assert header != "api-key" or "authorization" not in request.headers
