"""What can be checked of the containers with no container engine."""

import json
import shutil
import sys

import httpx
import pytest

from cli.local.children import CannotStart
from cli.local.programs import find
from cli.local.redis import local_redis
from infra.settings import Settings
from tests.cli.commands import ROOT, TOCSIN, AtTerminal, run
from testsupport.programs import COMPOSE
from testsupport.waiting import free_port, missing, program

DEPLOY = ROOT / "infra/deploy"
SECRETS = {
    name: name.lower() * 2
    for name in ("ADMIN_TOKEN", "INTAKE_TOKEN", "METRICS_TOKEN", "GRAFANA_PASSWORD")
}


@pytest.fixture
def compose(tmp_path):
    """Runs `config` on a copy, which has no .env of the developer's."""
    try:
        command = [find(COMPOSE), "config", "--format", "json"]
    except CannotStart as error:
        missing(str(error))
    shutil.copytree(DEPLOY, tmp_path / "infra/deploy", ignore=shutil.ignore_patterns(".env"))
    return lambda **variables: run(command, tmp_path / "infra/deploy", **variables)


@pytest.fixture
def services(compose):
    done = compose(**SECRETS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_compose_mounts_what_exists_and_publishes_only_on_loopback(services, tmp_path):
    assert set(services) == {"api", "worker", "redis", "jaeger", "prometheus", "grafana"}
    for service in services.values():
        mounts = [one["source"] for one in service.get("volumes", []) if one["type"] == "bind"]
        assert [mount for mount in mounts if not (tmp_path / mount).exists()] == []
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}


def test_a_worker_has_time_to_drain(services):
    assert int(services["worker"]["stop_grace_period"].rstrip("s")) > Settings().workers.drain + 5


def test_its_settings_health_check_and_metrics_token_suit_the_real_api(services, tmp_path):
    api, port = services["api"], str(free_port())
    variables = {name: api["environment"][name] for name in SECRETS.keys() & api["environment"]}
    variables["TOCSIN_CONFIG"] = DEPLOY / "config/tocsin.toml"
    command = [*TOCSIN, *(word.replace("8000", port) for word in api["command"])]
    probe = [sys.executable, "-c", api["healthcheck"]["test"][-1].replace("8000", port)]
    scraper = {"Authorization": f"Bearer {SECRETS['METRICS_TOKEN']}"}

    with (
        local_redis(tmp_path / "redis") as server,
        AtTerminal(command, tmp_path, TOCSIN_REDIS_URL=server.url, **variables) as running,
    ):
        running.expect("listening on")
        assert run(probe, tmp_path).returncode == 0
        assert httpx.get(f"http://127.0.0.1:{port}/metrics", headers=scraper).is_success
        server.process.kill()
        assert run(probe, tmp_path).returncode == 1


def test_compose_refuses_to_start_without_its_secrets(compose):
    done = compose(**SECRETS | {"ADMIN_TOKEN": ""})

    assert done.returncode != 0
    assert "ADMIN_TOKEN" in done.stderr


def test_prometheus_accepts_its_configuration(tmp_path):
    promtool = program("promtool", install="apt install prometheus")
    shutil.copytree(DEPLOY / "prometheus", tmp_path, dirs_exist_ok=True)
    config = tmp_path / "prometheus.yml"
    config.write_text(config.read_text().replace("/run/secrets", str(tmp_path)))
    (tmp_path / "metrics_token").write_text("secret")

    done = run([promtool, "check", "config", config], tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
