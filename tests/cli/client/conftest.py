import pytest
from click.testing import CliRunner

from cli.main import tocsin as root
from domain.errors import TocsinError
from testsupport.receiver import Receiver
from testsupport.stack import Stack

RUNBOOK = "# Rotate the TLS certificate\n\n1. Run `certbot renew`.\n2. Reload nginx.\n"
TOKEN = "secret-of-dana"


@pytest.fixture(scope="package")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="package")
def tocsin(tmp_path_factory, receiver):
    folder = tmp_path_factory.mktemp("commands")
    (folder / "runbooks").mkdir()
    (folder / "runbooks" / "tls.md").write_text(RUNBOOK)
    scale = {
        "url": f"{receiver.url}/scale",
        "match": {"fix": "scale"},
        "arguments": {"replicas": 2},
        "parameters": {"type": "object", "properties": {"replicas": {"type": "integer"}}},
    }
    chat = {"url": f"{receiver.url}/chat", "match": {"tell": "chat"}}
    settings = {
        "runbooks": {"dir": "runbooks"},
        "actions": {"scale": scale},
        "notifications": {"webhooks": {"chat": chat}},
        "tokens": [{"name": "dana", "secret": TOKEN, "role": "admin"}],
    }
    with Stack(folder) as stack:
        stack.http.headers["Authorization"] = f"Bearer {TOKEN}"
        yield stack.start(settings)


@pytest.fixture
def run(tocsin):
    """Runs a command in this process. A refusal is raised as the `TocsinError` that it is."""

    def run(*words, exit_code=0, **given):
        environment = {"TOCSIN_URL": tocsin.url, "TOCSIN_TOKEN": TOKEN}
        result = CliRunner().invoke(root, words, env=environment, **given)
        if isinstance(result.exception, TocsinError):
            raise result.exception
        assert result.exit_code == exit_code, (result.output, result.exception)
        assert isinstance(result.exception, SystemExit | None)
        return result

    return run
