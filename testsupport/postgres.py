"""A throwaway PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from testsupport.waiting import free_port


@contextmanager
def postgres_server(options=""):
    """Yields a URL with no database, or None if PostgreSQL is not installed."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb:
        yield None
        return
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "-U", "tocsin", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        flags = f"-p {port} -h 127.0.0.1 -k {folder} -F {options}"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", flags, "start")
        try:
            yield f"postgresql://tocsin@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
