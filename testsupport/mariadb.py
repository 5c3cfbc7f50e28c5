"""A throwaway MariaDB server."""

import getpass
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql

from testsupport.stack import Process
from testsupport.waiting import free_port, program


def connect(port, **options):
    return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True, **options)


@contextmanager
def mariadb_server():
    """Yields its port. root has no password."""
    install = "apt-get install mariadb-server"
    server, port = program("mariadbd", "/usr/sbin/mariadbd", install=install), free_port()

    def answers():
        with suppress(pymysql.OperationalError), connect(port):
            return True

    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        options += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        login = "--auth-root-authentication-method=normal"
        setup = [program("mariadb-install-db", install=install), *options, login, "--skip-test-db"]
        subprocess.run(setup, check=True, capture_output=True, timeout=120)
        place = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        process = Process([server, *options, *place], Path(folder) / "log")
        try:
            process.wait_until(answers, "MariaDB answered")
            yield port
        finally:
            process.kill()
