"""Follows docs/extending.md in a copy of the source tree."""

import json
import re
import shutil
import tomllib

from tests.cli.commands import ROOT
from testsupport.http import LocalServer
from testsupport.model_server import answer, calls

PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["mypy"]["packages"]


def extend(tree):
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tree / package)
    page = (ROOT / "docs/extending.md").read_text()
    for path, code in re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.S):
        (tree / path).parent.mkdir(exist_ok=True)
        (tree / path).write_text(code)
    for path, lines in re.findall(r"```diff\n--- (\S+)\n(.*?)```", page, re.S):
        text = (tree / path).read_text()
        for kept, added in re.findall(r"^ (.*\n)\+(.*\n)", lines, re.M):
            assert text.count(kept) == 1, kept
            text = text.replace(kept, kept + added)
        (tree / path).write_text(text)


def test_one_folder_one_section_and_one_registration_reach_everything(stack, model_server):
    extend(tree := stack.folder / "tree")
    page = json.dumps({"status": {"indicator": "major", "description": "Partial System Outage"}})
    model_server.queue(calls("vendor_status"), answer())
    with LocalServer(lambda call: (200, page)) as vendor:
        settings = {
            "vendor": {"url": vendor.url},
            "models": model_server.models(),
            "services": {"calls": {"checkout": ["vendor"]}},
        }
        stack.start(settings, environment={"PYTHONPATH": str(tree)})
        incident = stack.settled(stack.open(severity="critical", labels={"service": "checkout"}))
        doctor = stack.command("doctor").stdout

    assert incident["report"]["diagnosis"]["component"] == "vendor"
    assert "Partial System Outage" in model_server.requests[1].tool_results[0]["content"]
    assert re.search(r"vendor +Partial System Outage", doctor)
    assert "vendor --> weigh" in stack.command("graph").stdout
    assert re.search(
        r"Path through the graph[^>]*vendor", stack.http.get(f"/incidents/{incident['id']}").text
    )
