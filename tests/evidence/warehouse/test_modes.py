"""Random tables in each load mode: healthy ones raise nothing, and planted faults are found."""

import random

import pytest

from tests.evidence.warehouse.world import day

COLUMNS = {"customer_id": "INTEGER", "tier": "TEXT", "credit": "DOUBLE", "updated_at": "TIMESTAMP"}
MODES = ("append", "snapshot", "upsert", "history")


def version(chance, key, on):
    return {
        "customer_id": key,
        "tier": chance.choice(["gold", "silver", "bronze"]),
        "credit": chance.randrange(100, 900_000) / 100,
        "updated_at": f"{on} {chance.randrange(24):02}:{chance.randrange(60):02}:00",
    }


def loaded(world, mode, chance):
    """Writes four days of files. Returns the table's rows, and those that the last day wrote."""
    current, rows, size = {}, [], chance.randrange(30, 80)
    for back in range(-3, 1):
        on = day(back)
        new = range(len(current), len(current) + (size if mode == "append" or back == -3 else 6))
        changed = [] if mode == "append" else chance.sample(list(current), min(6, len(current)))
        fresh = [version(chance, key, on) for key in [*changed, *new]]
        for row in fresh if mode == "history" else ():
            current.get(row["customer_id"], {})["valid_to"] = on
        current |= {row["customer_id"]: row for row in fresh}
        rows += fresh
        sent = fresh if mode in ("append", "upsert") else list(current.values())
        if mode == "upsert":  # an exact repeat, and a version that the same day replaced
            older = fresh[1] | {"credit": 1.5, "updated_at": f"{day(back - 1)} 23:59:59"}
            sent = [older, *sent, fresh[0]]
        world.file([{name: row[name] for name in COLUMNS} for row in sent], f"{on}.csv")
    return rows if mode in ("append", "history") else list(current.values()), fresh


def lose(rows, fresh):
    for row in fresh[-3:]:
        rows.remove(row)


def double(rows, fresh):
    rows += fresh[-4:]


def scale(rows, fresh):
    for row in fresh:
        row["credit"] *= 100


PLANTS = {None: lambda rows, fresh: None, "missing_rows": lose, "duplicate_rows": double}
PLANTS["scaled"] = scale


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", PLANTS)
@pytest.mark.parametrize("mode", MODES)
def test_only_what_was_planted_is_found(world, mode, kind, seed):
    rows, fresh = loaded(world, mode, random.Random(f"{mode} {seed}"))
    PLANTS[kind](rows, fresh)
    world.source(rows, columns=COLUMNS | ({"valid_to": "DATE"} if mode == "history" else {}))
    world.options = {"tables": {"orders": {"mode": mode, "key": "customer_id"}}}

    result = world.compare()

    assert [fault["kind"] for fault in result["faults"]] == ([kind] if kind else []), result
    assert result["status"] == ("faulty" if kind else "ok")
