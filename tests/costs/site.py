"""What the tests that run the whole service share."""

import re
import subprocess
import sys
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.support.stack import Process

RUNBOOK = "# Checkout is slow\n\nWhen checkout is slow:\n\n1. Look at the connection pool.\n"


def runbooks(stack):
    """Settings under which an incident titled "Checkout is slow" has a finding to cite."""
    (stack.folder / "runbooks").mkdir(exist_ok=True)
    (stack.folder / "runbooks" / "checkout.md").write_text(RUNBOOK)
    return {"runbooks": {"dir": "runbooks"}}


@contextmanager
def command(stack, *arguments):
    """A `tocsin` command running in the stack's folder, with both its outputs in one."""
    argv = [sys.executable, "-P", "-m", "cli", *arguments]
    log = stack.folder / f"command-{len(list(stack.folder.glob('command-*')))}.log"
    process = Process(argv, log)
    try:
        yield process
    finally:
        process.kill()


def tocsin(stack, *arguments):
    with command(stack, *arguments) as process:
        return subprocess.CompletedProcess(arguments, process.popen.wait(120), process.output)


def scrape(stack):
    """A function that sums the samples of one name that have the labels given."""
    text = stack.http.get("/metrics").raise_for_status().text
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]

    def total(name, **labels):
        found = [one for one in samples if one.name == f"tocsin_{name}"]
        assert found, f"no metric {name}"
        return sum(one.value for one in found if labels.items() <= one.labels.items())

    return total


def figure(page, route, name):
    text = page.locator(f'[data-route="{route}"] [data-figure="{name}"]').inner_text()
    return float(re.search(r"[\d,.]+", text)[0].replace(",", ""))
