"""Waiting on conditions, and on programs that may be missing."""

import os
import shutil
import socket
import time

import pytest

from cli.local.children import CannotStart
from cli.local.programs import find


def wait_for(condition, what="the condition", timeout=60):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s waiting for {what}"
        time.sleep(0.05)
    return value


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def missing(advice):
    """Skip for want of an optional program. In CI that is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)


def program(*names, install):
    """The path of the first of these programs on PATH."""
    found = next(filter(None, map(shutil.which, names)), None)
    return found or missing(f"{names[0]} is missing: {install}")


def require(wanted):
    """The path of a program that Tocsin can fetch by itself."""
    try:
        return str(find(wanted))
    except CannotStart as error:
        missing(str(error))
