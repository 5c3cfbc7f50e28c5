"""What the tests that run the whole service share."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from cli import main
from testsupport.forks import TOCSIN
from testsupport.stack import Process

RUNBOOK = "# Checkout is slow\n\nWhen checkout is slow:\n\n1. Look at the connection pool.\n"


def runbooks(stack):
    """Settings under which an incident titled "Checkout is slow" has a finding to cite."""
    (stack.folder / "runbooks").mkdir(exist_ok=True)
    (stack.folder / "runbooks" / "checkout.md").write_text(RUNBOOK)
    return {"runbooks": {"dir": "runbooks"}}


@contextmanager
def command(stack, *arguments):
    """A `tocsin` command running in the stack's folder, with both its outputs in one."""
    argv = [*TOCSIN, *arguments]
    process = Process(argv, stack.folder / "command.log")
    try:
        yield process
    finally:
        process.kill()


def tocsin(stack, *arguments):
    """Run a command in this process, which spares its imports. `output` has both streams."""
    environment = {"TOCSIN_CONFIG": str(stack.folder / "tocsin.toml")}
    environment |= dict.fromkeys(("REDIS_URL", "TOCSIN_REDIS_URL"))
    words = [str(each) for each in arguments]
    # On a thread of its own, since Playwright may be holding this one's event loop.
    with ThreadPoolExecutor(1) as pool:
        invoke = CliRunner(env=environment, catch_exceptions=False).invoke
        return pool.submit(invoke, main.tocsin, words).result()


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
