"""What can be checked of the containers with no container engine."""

import json
import shutil
import tomllib

import pytest

from infra.local.children import CannotStart
from infra.local.programs import find
from infra.settings import settings_from
from tests.adoption.commands import ROOT, run
from tests.support.programs import COMPOSE
from tests.support.waiting import missing, program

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


def test_its_settings_load_and_a_worker_has_time_to_drain(services, monkeypatch):
    for name in SECRETS.keys() & services["worker"]["environment"]:
        monkeypatch.setenv(name, services["worker"]["environment"][name])
    settings = settings_from(tomllib.loads((DEPLOY / "config/tocsin.toml").read_text()))

    assert {token.role for token in settings.tokens} == {"admin", "intake", "viewer"}
    assert int(services["worker"]["stop_grace_period"].rstrip("s")) > settings.workers.drain + 5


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
