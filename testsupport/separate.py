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


def gunicorn():
    """With Flask and the clients of the drills' second estate."""
    web = ("gunicorn==27.0.1", "flask==3.1.3", "prometheus-flask-exporter==0.23.2")
    clients = ("pika==1.5.2", "pymemcache==4.0.0", "psycopg[binary]==3.3.11", "redis==8.2.1")
    return _installed("gunicorn", *web, *clients)


def pgbouncer_exporter():
    """Debian's exporter asks for columns that pgbouncer has dropped. This one's own pins would
    need a compiler."""
    needs = ("psycopg2-binary==2.9.13", "prometheus-client==0.8.0", "python-json-logger==0.1.11")
    own = "prometheus-pgbouncer-exporter==2.1.2"
    return _installed("pgbouncer-exporter", own, *needs, "pyyaml==6.0.3", "--no-deps")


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
