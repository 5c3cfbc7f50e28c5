import signal

import pytest

from cli.local.jaeger import JAEGER, local_jaeger
from testsupport import forks
from testsupport.model_server import ModelServer
from testsupport.stack import Stack
from testsupport.waiting import require


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would every process that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    forks.enable()


@pytest.fixture(autouse=True)
def _no_ambient_model(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.fixture(scope="module")
def jaeger():
    require(JAEGER)
    with local_jaeger() as running:
        yield running


@pytest.fixture
def stack(tmp_path):
    """Not yet started: call `stack.start(settings)`."""
    with Stack(tmp_path) as stack:
        yield stack


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server
