"""dbt, in an environment of its own: its pins and ours do not agree."""

import subprocess
import sys
from importlib.metadata import version

from cli.local.cache import cached
from cli.local.children import CannotStart

_PINS = ("dbt-core==1.10.23", "dbt-duckdb==1.12.0", f"duckdb=={version('duckdb')}")


def dbt_program():
    def install(folder):
        python = str(folder / "bin" / "python")
        for command in (
            [sys.executable, "-m", "venv", "--without-pip", str(folder)],
            [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *_PINS],
        ):
            done = subprocess.run(command, capture_output=True, text=True, timeout=600)
            if done.returncode:
                raise CannotStart(f"dbt could not be installed: {done.stderr[-500:]}")

    return cached("-".join(_PINS).replace("==", "-"), install, 600) / "bin" / "dbt"
