"""Bedrock's endpoint and the pod identity agent are played by local servers."""

import json
import os
from base64 import b64decode

import pytest

from graphs.variants import settings_for
from infra.models.exchange import Tokens
from infra.settings import settings_from
from observability.prices import cost_nano
from testsupport.http import LocalServer
from testsupport.model_server import error
from testsupport.reasoning import incident

MODEL = {"model": "global.openai.gpt-6.2-sol", "aws_region": "eu-west-1"}


@pytest.fixture(autouse=True)
def _no_ambient_credentials(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("OPENAI_API_KEY", "openais-own-key")


def on_bedrock(worker, server):
    url = f"http://127.0.0.1:{server.port}/openai/v1"
    return worker(models={"cheap": MODEL | {"base_url": url}})


async def test_a_pods_identity_is_fetched_once_and_signs_each_request(worker, server, monkeypatch):
    issued, asked = {"AccessKeyId": "MADEUPID", "SecretAccessKey": "made-up-secret"}, []
    issued |= {"Token": "made-up-session", "Expiration": "2999-01-01T00:00:00Z"}
    with LocalServer(lambda call: asked.append(call) or (200, json.dumps(issued))) as agent:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url)
        one = on_bedrock(worker, server)
        routes = [(await one.reason(incident()))["final_route"] for _ in range(2)]

    assert (routes, len(asked)) == (["cheap"] * 2, 1)
    for request in server.requests:
        token = request.headers["authorization"].removeprefix("Bearer bedrock-api-key-")
        signed = b64decode(token).decode()
        assert request.path == "/openai/v1/chat/completions"
        assert all(part in signed for part in ("MADEUPID", "eu-west-1", "made-up-session"))
        assert "made-up-secret" not in signed


async def test_with_no_credentials_nothing_is_sent_and_the_report_says_why(worker, server):
    outcome = await on_bedrock(worker, server).reason(incident())
    assert "No AWS credentials" in outcome.unchecked
    assert server.requests == []


async def test_a_token_that_a_refusal_repeats_stays_out_of_the_report(worker, server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    server.script = lambda request: error(403, f"No: {request.headers['authorization'][7:]}")
    outcome = await on_bedrock(worker, server).reason(incident())
    assert "403" in outcome.unchecked
    assert "bedrock-api-key-" not in outcome.unchecked


def test_the_region_gives_the_address_and_the_price_and_a_variant_keeps_it(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    variants = {"other": {"models": {"strong": {"model": "global.openai.gpt-6-luna"}}}}
    settings = settings_from({"models": {"strong": MODEL}, "experiments": {"variants": variants}})
    for model in (settings.models.strong, settings_for(settings, "other").models.strong):
        assert model.base_url == "https://bedrock-runtime.eu-west-1.amazonaws.com/openai/v1"
        assert (model.aws_region, model.api_key) == ("eu-west-1", None)
        assert cost_nano(model, Tokens(1000, 100)) > 0
