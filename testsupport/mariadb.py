"""Throwaway MariaDB and MySQL servers."""

import getpass
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql

from cli.local.programs import fetch
from testsupport.programs import MYSQL
from testsupport.stack import Process
from testsupport.waiting import free_port, program, require


def connect(port, **options):
    return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True, **options)


def mariadb_server(*more):
    install = "apt-get install mariadb-server"
    login = "--auth-root-authentication-method=normal"
    setup = program("mariadb-install-db", install=install), login, "--skip-test-db"
    server = program("mariadbd", "/usr/sbin/mariadbd", install=install)
    return _running(setup, [server, *more], "--innodb-log-file-size=8M")


def mysql_server(*more):
    require(MYSQL)
    server = fetch(MYSQL)  # the one on PATH may be MariaDB
    small = "--innodb-redo-log-capacity=8M", "--skip-log-bin", "--innodb-doublewrite=OFF"
    return _running([server, "--initialize-insecure"], [server, "--mysqlx=OFF", *more], *small)


@contextmanager
def _running(setup, server, *own):
    """Yields its port. root has no password."""
    port = free_port()

    def answers():
        with suppress(pymysql.OperationalError), connect(port):
            return True

    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        options += [*own, "--innodb-flush-log-at-trx-commit=0"]
        subprocess.run(
            [setup[0], *options, *setup[1:]], check=True, capture_output=True, timeout=150
        )
        place = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        process = Process([server[0], *options, *place, *server[1:]], Path(folder) / "log")
        try:
            process.wait_until(answers, "the database answered")
            yield port
        finally:
            process.kill()
