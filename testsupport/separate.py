"""Python programs in environments of their own, since their pins and ours do not agree."""

import subprocess
import sys
from importlib.metadata import version

from cli.local.cache import cached
from cli.local.children import CannotStart


def dbt():
    return _installed(
        "dbt", "dbt-core==1.10.23", "dbt-duckdb==1.12.0", f"duckdb=={version('duckdb')}"
    )


def oidc_provider():
    return _installed("oidc-provider-mock", "oidc-provider-mock==0.3.4", "authlib==1.6.5")


def _installed(name, *pins):
    def install(folder):
        python = str(folder / "bin" / "python")
        for command in (
            [sys.executable, "-m", "venv", "--without-pip", str(folder)],
            [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *pins],
        ):
            done = subprocess.run(command, capture_output=True, text=True, timeout=600)
            if done.returncode:
                raise CannotStart(f"{name} could not be installed: {done.stderr[-500:]}")

    return cached("-".join(pins).replace("==", "-"), install, 600) / "bin" / name
