"""Finds the estate's programs, or says what to install."""

import os
import shutil
from pathlib import Path

from cli.local.children import CannotStart
from testsupport import separate

_EXPORTERS = ("node", "process", "postgres", "redis", "nginx", "blackbox")
_PACKAGES = {
    **{name: name for name in ("haproxy", "pgbouncer", "memcached", "openssl", "redis-server")},
    **{name: name for name in ("prometheus", "prometheus-alertmanager")},
    **{f"prometheus-{kind}-exporter": f"prometheus-{kind}-exporter" for kind in _EXPORTERS},
    **dict.fromkeys(("rabbitmq-server", "rabbitmqctl", "epmd"), "rabbitmq-server"),
    **dict.fromkeys(("initdb", "postgres"), "postgresql"),
    "nginx": "nginx-light",
    "setpriv": "util-linux",
}


def find_programs(folder):
    """Their paths, by name. Raises CannotStart, naming every package that is missing."""
    # RabbitMQ's scripts on PATH switch to the system's own user and folders.
    postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = os.pathsep.join(["/usr/lib/rabbitmq/bin", os.environ["PATH"], "/usr/sbin", *postgres])
    found = {name: shutil.which(name, path=path) for name in _PACKAGES}
    if absent := sorted({_PACKAGES[name] for name in found if not found[name]}):
        raise CannotStart(f"The second estate needs Linux, and: apt install {' '.join(absent)}")
    # Tracebacks show this path. The cache's own name lists every library, which would mislead.
    (venv := folder / "venv").symlink_to(separate.gunicorn().parents[1])
    return found | {
        "python": venv / "bin/python",
        "pgbouncer-exporter": separate.pgbouncer_exporter(),
    }
