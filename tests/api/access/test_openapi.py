"""Schemathesis against a running Tocsin, over every operation in its OpenAPI document."""

import subprocess
import sys

import pytest

from tests.api.senders.tokens import ADMIN, TOKENS

OPTIONS = [
    "--checks=all",
    # No schema can say which cursors, ids or senders' bodies mean something.
    "--exclude-checks=positive_data_acceptance",
    # The event stream has no end to wait for.
    "--exclude-path-regex=/events$",
    "--phases=examples,coverage,fuzzing",
    "--max-examples=10",
    "--seed=1",
    "--generation-database=none",
    "--no-color",
    f"--header=Authorization: {ADMIN['Authorization']}",
]


@pytest.mark.timeout(420)
def test_every_operation_keeps_to_its_description(stack, tmp_path):
    stack.start({"tokens": TOKENS})
    document = f"{stack.url}/openapi.json"
    command = [sys.executable, "-P", "-m", "schemathesis.cli", "run", document, *OPTIONS]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
