"""Real Chromium, driven by Playwright. Import both fixtures into a test module or conftest."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from testsupport.waiting import program

PATIENCE_MS = 60_000


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome", install="apt install chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        try:
            yield launched
        finally:
            launched.close()


@contextmanager
def watched_page(launched, **options):
    """A page with cookies of its own. A script error, a dialog or a breach of the policy fails."""
    context = launched.new_context(**{"viewport": {"width": 1360, "height": 900}, **options})
    context.set_default_timeout(PATIENCE_MS)
    opened, faults = context.new_page(), []
    opened.on("pageerror", lambda error: faults.append(str(error)))
    opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    opened.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    try:
        yield opened
    finally:
        context.close()
    assert faults == []


# Not for the session: while Playwright runs, its event loop keeps async tests from starting theirs.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened
