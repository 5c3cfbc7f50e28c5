"""What a bundle holds, what a hostile one costs, and who hears of it."""

import gzip
import json
import resource
import shutil
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner

from cli.investigate import command as investigate
from domain.clock import stamp_of_seconds
from domain.masking import MASK, Masker
from domain.places import SPELLINGS
from evidence.alert.server import Recording
from evidence.bundle import read_model
from evidence.kubernetes.reduction import Reducer
from evidence.traces.recorded import read_spans, write_spans
from evidence.traces.spans import Span
from incidents.recording import record_sources
from infra.settings.models import ModelSettings
from tests.cli.commands import ROOT
from tests.evidence.support import context_for, subject
from testsupport.model_server import ModelServer

SAMPLE = ROOT / "cli/samples/cluster"


async def test_a_recording_has_the_logs_of_the_alerted_service_and_its_callees_only(tmp_path):
    now, files = time.time(), {name: tmp_path / name for name in ("cart", "db", "payroll")}
    for file in files.values():
        file.write_text(f"{stamp_of_seconds(now - 60)} ERROR app:hunter2@tcp(db:3306)/x is down\n")
    context = context_for({"logs": {"files": files}, "services": {"calls": {"cart": ["db"]}}})
    (into := tmp_path / "bundle").mkdir()

    about = subject({"service": "cart"}, now)
    await record_sources(context.settings, context.sources, about, [], into)

    assert sorted(path.name for path in into.glob("logs/*")) == ["cart.log", "db.log"]
    assert "app:[masked]@tcp(db:3306)" in (into / "logs/cart.log").read_text()


def test_recorded_spans_keep_only_what_is_analysed(tmp_path):
    places = {name: "eu" for names in SPELLINGS.values() for name in names}
    read = {"db.system": "mysql", "db.system.name": "mysql", "http.status_code": "200"}
    private = {
        "db.statement": "SELECT 1 FROM t WHERE ssn = 'private'",
        "http.request.header.x_sig": '["private"]',
        "process.command_args": '["app", "private"]',
        "enduser.id": "private",
    }
    name, both = (
        private["db.statement"],
        {"attributes": read | private, "resource": places | private},
    )
    write_spans([Span("1", "2", "", "cart", name, 1, 2, **both)], tmp_path, Masker())

    [span] = read_spans(tmp_path / "spans.json")
    assert (span.attributes, span.resource) == (read, places | {"service.name": "cart"})
    assert "private" not in (tmp_path / "spans.json").read_text()


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("Deployment", {"metadata": {"annotations": {
            "kubernetes.io/change-cause": "kubectl set env deploy/cart STRIPE=private"}}}),
        ("CronJob", {"spec": {"jobTemplate": {"metadata": {"annotations": {"a": "private"}}}}}),
        ("StatefulSet", {"spec": {"volumeClaimTemplates": [
            {"metadata": {"annotations": {"a": "private"}}}]}}),
        ("Pod", {"spec": {"volumes": [
            {"name": "v", "csi": {"volumeAttributes": {"a": "private"}}}]}}),
        ("StorageClass", {"parameters": {"restuserkey": "private"}}),
        ("Event", {"message": 'Exec lifecycle hook ([login private]) for Container "a" failed'}),
    ],
)  # fmt: skip
def test_free_text_in_a_clusters_objects_is_not_kept(kind, fields):
    assert "private" not in str(Reducer(kind)({"metadata": {}} | fields))


ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(10)
)


def test_files_that_would_exhaust_memory_are_refused_by_name(tmp_path):
    shutil.copytree(SAMPLE, bundle := tmp_path / "bundle")
    (bundle / "cluster/shop/aliases.yaml").write_text(ALIASES)
    (bundle / "cluster/shop/deep.yaml").write_text("- " * 200_000)
    for name in ("spans.json", "metrics.csv"):
        (bundle / name).write_bytes(gzip.compress(b" " * 2**20) * 2048)
    incident = json.loads((bundle / "incident.json").read_text())
    (bundle / "incident.json").write_text(json.dumps(incident | {"title": "Checkout is slow"}))

    done = subprocess.run(
        [sys.executable, "-m", "cli", "investigate", bundle, "--json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2),
        env={"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)["report"]
    assert report["diagnosis"]["kind"] == "probe_port"
    for refusal in (
        "aliases.yaml has YAML aliases",
        "deep.yaml is nested",
        "spans.json holds more than 256 MiB",
        "metrics.csv holds more than 256 MiB",
    ):
        assert refusal in str(report["unchecked"])


@pytest.mark.parametrize(
    ("base_url", "is_sent"),
    [
        (None, True),
        ("https://gateway.example/openai/v1/", True),
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://gateway.example/other/v1", False),
        ("http://127.0.0.1:8080/v1", False),
    ],
)
def test_the_shells_key_is_only_for_its_own_address(monkeypatch, base_url, is_sent):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/openai/v1")
    given = {"model": "m"} | ({"base_url": base_url} if base_url else {})

    assert bool(ModelSettings(**given).api_key) == is_sent
    assert ModelSettings(**given, api_key="the-key").api_key


def test_a_key_in_the_shell_calls_no_model_until_a_route_asks(tmp_path, monkeypatch):
    shutil.copytree(SAMPLE, bundle := tmp_path / "bundle")
    incident = json.loads((bundle / "incident.json").read_text())
    incident |= {"severity": "critical", "description": "password=hunter2"}
    (bundle / "incident.json").write_text(json.dumps(incident))
    monkeypatch.chdir(tmp_path)
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_API_KEY", "the-key")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)

        done = CliRunner().invoke(investigate, [str(bundle), "--json"])
        assert (done.exit_code, len(server.requests)) == (0, 0)
        assert "hunter2" not in done.stdout

        CliRunner().invoke(investigate, [str(bundle), "--route", "cheap"])
        assert server.requests


def test_a_label_that_the_settings_act_on_keeps_its_value():
    action = {"url": "http://127.0.0.1:1/{name}", "arguments": {"name": "{labels.secret}"}}
    values = {"actions": {"rotate": action}, "masking": {"patterns": [r"cust-\d+"]}}
    labels = {"secret": "db-login", "namespace": "cust-1", "note": "cust-1", "token": "hunter2"}

    masked = context_for(values).settings.alert_mask.labels(labels)

    assert masked == labels | {"note": "[masked]", "token": "[masked]"}


def test_recorded_answers_of_prometheus_are_masked_by_their_names(tmp_path):
    errors = {"cart": {"db_password": "hunter2"}}
    Recording(now=1, baseline=1, scrape_errors=errors).write(tmp_path / "alert.json", Masker())
    assert read_model(Recording, tmp_path / "alert.json").scrape_errors["cart"] == {
        "db_password": MASK
    }
