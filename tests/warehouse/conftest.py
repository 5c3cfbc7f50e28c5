import itertools

import psycopg
import pytest

from tests.support.waiting import missing
from tests.warehouse.postgres import postgres_server
from tests.warehouse.world import World

_databases = itertools.count()


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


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
