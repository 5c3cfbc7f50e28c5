import pytest

from tests.support.model_server import ModelServer
from tests.support.stack import Stack


@pytest.fixture
def stack(tmp_path):
    """Not yet started: call `stack.start(settings)`."""
    with Stack(tmp_path) as stack:
        yield stack


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server
