"""Runs `tocsin` as a user does, in an environment that holds none of this machine's settings."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOCSIN = [sys.executable, "-P", "-m", "cli"]
_SETTINGS = ("TOCSIN_", "OTEL_", "OPENAI_", "REDIS_URL", "PORT")


def environment(**variables):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_SETTINGS) or name == "TOCSIN_CONDA_CHANNEL"
    }
    return kept | {name: str(value) for name, value in variables.items()}


def run(command, folder, timeout=170, **variables):
    return subprocess.run(
        command,
        cwd=folder,
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def tocsin(folder, *arguments, **variables):
    done = run([*TOCSIN, *arguments], folder, **variables)
    assert "Traceback" not in done.stderr, done.stderr
    return done
