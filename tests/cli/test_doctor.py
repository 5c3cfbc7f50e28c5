import json
import sys

import pytest
import redis

from cli.local.redis import local_redis
from cli.samples import warehouse
from tests.cli.commands import ROOT, tocsin
from testsupport.http import LocalServer
from testsupport.model_server import ModelServer, calls, error


@pytest.fixture
def server(tmp_path):
    with local_redis(tmp_path / "redis") as running:
        yield running


def doctor(folder, settings=None, **variables):
    for name, value in (settings or {}).items():
        variables[f"TOCSIN_{name.upper()}"] = value if isinstance(value, str) else json.dumps(value)
    done = tocsin(folder, "doctor", "--json", **variables)
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    statuses = {check["status"] for check in checks.values()}
    assert done.returncode == ("fail" in statuses)
    assert all(check["mend"] for check in checks.values() if check["status"] != "ok")
    return checks


def statuses_of(checks):
    return {name: check["status"] for name, check in checks.items()}


def test_with_nothing_set_up_it_says_what_to_run(tmp_path):
    done = tocsin(tmp_path, "doctor")

    assert done.returncode == 1
    assert "Run `tocsin up`" in done.stdout


def test_an_unknown_setting_is_refused_with_the_nearest_name(tmp_path):
    (tmp_path / "tocsin.toml").write_text('[runbook]\ndir = "x"')

    assert "did you mean runbooks?" in tocsin(tmp_path, "doctor").stderr


def test_working_parts_pass(tmp_path, server):
    warehouse.build(tmp_path)
    (tmp_path / "app.log").write_text("2026-01-01T00:00:00Z started\n")
    answers = {
        "/api/v1/query": {"result": [{"value": [0, "3"]}]},
        "/loki/api/v1/labels": ["app"],
        "/api/dependencies": [{"parent": "a", "child": "b"}],
    }
    mcp = [str(ROOT / "tests/evidence/mcp/server.py"), str(tmp_path / "journal")]

    def answer(call):
        return 200, json.dumps({"data": answers.get(call.path.partition("?")[0])})

    with (
        ModelServer(lambda request: calls("ping", host="db") if request.tools else "ok") as models,
        ModelServer(lambda request: "") as unused,
        LocalServer(answer) as monitoring,
    ):
        url = monitoring.url
        settings = {
            "redis_url": server.url,
            "models": models.models(),
            "runbooks": {"dir": str(ROOT / "cli/samples/runbooks")},
            "warehouses": {"main": {"url": "sqlite:///warehouse.db"}},
            "prometheus": {"url": url},
            "loki": {"url": url},
            "services": {"jaeger": {"url": url}},
            "logs": {"files": {"app": "app.log"}},
            "mcp": {
                "ops": {
                    "command": sys.executable,
                    "args": mcp,
                    "tools": ["pid"],
                    "connect_timeout": 60,
                }
            },
            "actions": {"restart": {"description": "Restart", "url": unused.url}},
        }
        tracing = {"OTEL_TRACES_EXPORTER": "zipkin_json", "OTEL_EXPORTER_ZIPKIN_ENDPOINT": url}
        checks = doctor(tmp_path, settings, **tracing)

    assert {name for name, check in checks.items() if check["status"] != "ok"} == {"workers"}
    assert len(checks) == 16
    assert sorted(request.model for request in models.requests) == ["cheap", "strong"]
    assert unused.requests == []


def test_each_broken_part_is_named_with_its_cause(tmp_path, server):
    with (
        ModelServer(lambda request: error(401, "bad key sk-mine")) as models,
        LocalServer(lambda call: 401) as refusing,
    ):
        url = refusing.url
        settings = {
            "redis_url": server.url.replace("redis://:", "redis://:wrong"),
            "models": models.models(api_key="sk-mine"),
            "runbooks": {"dir": "absent"},
            "warehouses": {"main": {"url": "sqlite:///absent.db"}},
            "prometheus": {"url": url},
            "logs": {"files": {"app": "absent.log"}},
            "mcp": {"ops": {"command": "absent-program"}},
        }
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": url}
        checks = doctor(tmp_path, settings, **tracing)

    causes = {
        "redis": "refused the login",
        "models.cheap": "401",
        "models.strong": "401",
        "runbooks": "absent cannot be read",
        "warehouses.main": "no database file",
        "prometheus": "401",
        "logs.files.app": "there is no file",
        "mcp.ops": "no program absent-program",
        "tracing": "401",
    }
    assert statuses_of(checks) == {"settings": "ok"} | dict.fromkeys(causes, "fail")
    assert [name for name, cause in causes.items() if cause not in checks[name]["detail"]] == []
    assert "sk-mine" not in str(checks)
    assert server.url.split(":")[2].split("@")[0] not in str(checks)


def test_a_redis_that_can_lose_incidents_is_called_out(tmp_path, server):
    with redis.from_url(server.url) as client:
        client.config_set("appendfsync", "everysec")
        client.config_set("maxmemory-policy", "allkeys-lru")
        client.config_set("maxmemory", "100mb")
        client.hset("tocsin:meta", "backend", "core")

    checks = doctor(tmp_path, {"redis_url": server.url, "checkpoints": {"backend": "modules"}})

    assert statuses_of(checks).items() >= {
        ("redis persistence", "warn"),
        ("redis eviction", "fail"),
        ("checkpoints", "fail"),
    }


def test_a_managed_redis_that_hides_its_settings_is_not_passed_as_durable(tmp_path, server):
    with redis.from_url(server.url) as client:
        client.execute_command("ACL", "SETUSER", "default", "-config")

    checks = doctor(tmp_path, {"redis_url": server.url})

    assert statuses_of(checks).items() >= {("redis", "ok"), ("redis persistence", "warn")}
