import pytest

from testsupport.receiver import Receiver


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(params=["core", "modules"])
def backend(request):
    return request.param
