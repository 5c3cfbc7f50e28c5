"""Tocsin's own chart on the node: a diagnosis, a worker killed in mid-run, and an upgrade."""

import hashlib
import json
import re
import secrets
import shutil
import sys
import threading
import time
import tomllib
from pathlib import Path

import httpx
import yaml

from cli.bundles.scoring import judge
from cli.local.programs import find
from testsupport.http import LocalServer
from testsupport.lab import alerts, guest, images
from testsupport.lab.cluster import PATIENCE, until
from testsupport.lab.debian import run
from testsupport.lab.manifests import local_volume
from testsupport.lab.registry import REGISTRY
from testsupport.lab.scenario import scenarios
from testsupport.lab.stage import Stage, containers
from testsupport.lab.trial import Trial
from testsupport.programs import HELM
from testsupport.stack import AT_REST

_ROOT = Path(__file__).parents[2]
_PROJECT = tomllib.loads((_ROOT / "pyproject.toml").read_text())
_PACKAGES = _PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
_SITE = "usr/lib/python3/dist-packages"
_FAULT = "tag-never-pushed"


def _add_libraries(root):
    version = (root / "usr/bin/python3").readlink().name.removeprefix("python")
    run(
        *(sys.executable, "-m", "pip", "install", "--no-compile", "--only-binary", ":all:"),
        *("--python-version", version, "--target", root / _SITE, "--upgrade"),
        # redis needs async-timeout before Python 3.11.3, and pip judges that by this interpreter.
        *("-c", _ROOT / "constraints.txt", _ROOT, "async-timeout"),
    )
    for package in _PACKAGES:
        shutil.rmtree(root / _SITE / package)
    # Compiled here, since the emulated core would take minutes at every start.
    compile_all = "import compileall; compileall.compile_dir('/usr/lib', quiet=2)"
    run("chroot", root, "/usr/bin/python3", "-c", compile_all)


def programs():
    """The cached disk with Python and all that Tocsin depends on."""
    pins = hashlib.sha256((_ROOT / "constraints.txt").read_bytes()).hexdigest()[:10]
    return images.programs(f"chart-{pins}", ("python3", "libstdc++6"), _add_libraries)


def layers(scratch):
    """Tocsin's own layer, with the source as it is now."""
    root = scratch / "source"
    for package in _PACKAGES:
        shutil.copytree(_ROOT / package, root / "app" / package)
    run(sys.executable, "-m", "compileall", "-q", root)
    module, function = _PROJECT["project"]["scripts"]["tocsin"].split(":")
    (program := root / "usr/bin/tocsin").parent.mkdir(parents=True)
    lines = ["#!/usr/bin/python3 -u", "import sys", "sys.path.insert(0, '/app')"]
    program.write_text("\n".join([*lines, f"from {module} import {function}", f"{function}()"]))
    program.chmod(0o755)
    return {"ops/tocsin": images.pack(root, scratch / "source.tar")}


class _HeldPrometheus(LocalServer):
    """Has no series. While `released` is clear, it keeps the worker that asks in mid-run."""

    def __init__(self):
        super().__init__(address=guest.HOST_ADDRESS)
        self.asked, self.released = threading.Event(), threading.Event()
        self.released.set()

    def respond(self, call):
        self.asked.set()
        self.released.wait(PATIENCE)
        empty = {"resultType": "matrix", "result": [], "groups": []}
        return 200, json.dumps({"status": "success", "data": empty})


class _Release:
    def __init__(self, plane, prometheus):
        self.stage = Stage(plane, "ops")
        self._token = secrets.token_hex(16)
        self._chart = plane.folder / "chart"
        shutil.copytree(_ROOT / "infra/deploy/helm/tocsin", self._chart)
        # The only change to the chart: its probes wait as long as emulation needs.
        for template in self._chart.glob("templates/*.yaml"):
            text = re.sub(
                r"(failureThreshold|timeoutSeconds): \d+", r"\1: 600", template.read_text()
            )
            template.write_text(text)
        shipped = yaml.safe_load((self._chart / "values.yaml").read_text())["settings"]
        self._settings = shipped.replace("[kubernetes]", '[kubernetes]\ntimeout = "120s"')
        self._settings += f'\n[prometheus]\nurl = "{prometheus}"\ntimeout = "120s"\n'
        self._settings += '\n[workers]\nlease = "60s"\n'
        self.stage.kubectl("create namespace ops")
        self.stage.kubectl("label namespace ops pod-security.kubernetes.io/enforce=restricted")
        keys = {"ADMIN_TOKEN": self._token}
        keys |= {name: secrets.token_hex(16) for name in ("INTAKE_TOKEN", "REDIS_PASSWORD")}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tocsin"}}
        self.stage.apply(secret | {"stringData": keys})
        guest.shell("mkdir -p /mnt/ops")
        volume, _ = local_volume("ops", "data-tocsin-redis-0", "/mnt/ops", size="4Gi")
        self.stage.apply(volume)

    def install(self, tag):
        small = {"replicas": 1, "resources": {"requests": {"cpu": "100m"}}}
        values = {
            "image": {"repository": f"{REGISTRY}/ops/tocsin", "tag": tag},
            "redis": {"image": f"{REGISTRY}/ops/redis:7.0.0", "storageClass": "local"},
            "settings": self._settings,
            "api": small,
            "worker": small,
        }
        run(
            *(find(HELM), "upgrade", "--install", "tocsin", self._chart, "-n", "ops", "-f", "-"),
            f"--kubeconfig={self.stage.plane.kubeconfig}",
            input=json.dumps(values).encode(),
        )
        parts = ("statefulset/tocsin-redis", "deployment/tocsin-api", "deployment/tocsin-worker")
        self.stage.play([{"ready": part} for part in parts])
        until(lambda: len(self.stage.pods()) == len(parts), "the old pods to end")
        self.stage.play([{"logs": {"tocsin-worker": "worker ready"}}])

    def request(self, method, path, **options):
        address = self.stage.get("services", "tocsin-api").json()["spec"]["clusterIP"]
        headers = {"Authorization": f"Bearer {self._token}"}
        url = f"http://{address}:8000{path}"
        answer = httpx.request(method, url, headers=headers, timeout=300, **options)
        return answer.raise_for_status().json()

    def open(self, trial, key):
        (alert,) = alerts.notification(trial.stage, trial.scenario.alert)["alerts"]
        body = {"title": alert["annotations"]["summary"], "labels": alert["labels"]}
        return self.request("POST", "/v1/incidents", json=body | {"dedup_key": key})["id"]

    def report(self, incident_id):
        path = f"/v1/incidents/{incident_id}"
        until(lambda: self.request("GET", path)["status"] in AT_REST, "the chart's report")
        return self.request("GET", path)["report"]


def check(plane):
    """Prints each stage as it passes, and returns whether all did."""
    began, passed = time.monotonic(), []
    trial = Trial(next(one for one in scenarios() if one.name == _FAULT), plane)

    def note(what, holds):
        passed.append(holds)
        verdict = "yes" if holds else "NO"
        print(f"chart, {time.monotonic() - began:.0f} s: {what}: {verdict}", flush=True)

    def is_useful(report):
        return judge(trial.scenario.expected, report)["useful"]

    with _HeldPrometheus() as prometheus:
        release = _Release(plane, prometheus.url)
        trial.set_up()
        trial.ripen(0)
        release.install("1.0.0")
        first = release.open(trial, "first")
        note("installed, and its report is useful", is_useful(report := release.report(first)))

        prometheus.released.clear()
        prometheus.asked.clear()
        second = release.open(trial, "second")
        until(prometheus.asked.is_set, "the worker to be in mid-run")
        was_running = release.request("GET", f"/v1/incidents/{second}")["status"] == "running"
        (worker,) = containers(release.stage.pods("tocsin-worker")[0])
        task = worker["containerID"].removeprefix("containerd://")
        guest.shell(f"ctr -n k8s.io task kill --signal KILL {task}")
        prometheus.released.set()
        recovered = is_useful(release.report(second))
        note("the worker was killed in mid-run, and the run ended well", was_running and recovered)

        release.install("1.0.1")
        note("upgraded, and the first report is unchanged", release.report(first) == report)
        note("a new report is useful", is_useful(release.report(release.open(trial, "third"))))
    return all(passed)
