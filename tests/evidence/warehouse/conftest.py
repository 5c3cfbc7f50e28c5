import itertools
import json
import tempfile
from pathlib import Path

import psycopg
import pytest

from domain.errors import SourceUnavailable
from evidence.warehouse.child import run_job
from evidence.warehouse.processes import Processes
from tests.evidence.warehouse.world import World
from testsupport.postgres import postgres_server
from testsupport.waiting import missing

_databases = itertools.count()


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


@pytest.fixture
def no_children(monkeypatch):
    """Jobs run in this process: starting their children takes longer than they do."""

    async def run(self, request, deadline, progress):
        with tempfile.TemporaryDirectory() as scratch:
            answer = run_job(request, Path(scratch), progress or (lambda stage: None))
        if "error" in answer:
            raise SourceUnavailable(answer["error"])
        return json.loads(json.dumps(answer["result"]))

    monkeypatch.setattr(Processes, "run", run)


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as url:
        yield url or missing("PostgreSQL is missing: apt-get install postgresql")


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def each_engine(request, tmp_path):
    if request.param != "postgres":
        return World(tmp_path, request.param)
    server, name = request.getfixturevalue("postgres"), f"test{next(_databases)}"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
        db.execute(f"CREATE DATABASE {name}")
    return World(tmp_path, f"{server}/{name}")
