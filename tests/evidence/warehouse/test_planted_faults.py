from datetime import timedelta

import pytest

from evidence.warehouse import day_boundary, row_pairing, sides
from tests.evidence.warehouse.planting import PLANTS, planted
from tests.evidence.warehouse.world import World, day, kinds, orders


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", PLANTS)
def test_a_fault_planted_in_a_random_schema_is_found_and_classified(tmp_path, name, seed):
    result, expected = planted(tmp_path, seed, [name])
    assert kinds(result) == expected
    assert "reason" not in result


@pytest.mark.parametrize(
    ("seed", "names"),
    [
        *((101, [name]) for name in PLANTS),
        (102, ["merged"]),
        (103, ["merged", "doubled"]),
        (116, ["date nulled", "doubled"]),
        (11, ["shifted", "doubled"]),
    ],
    ids=str,
)
def test_the_short_ways_for_large_tables_give_the_same_answer(tmp_path, monkeypatch, seed, names):
    for module in (day_boundary, row_pairing, sides):
        monkeypatch.setattr(module, "SMALL_ROWS", 5)
    result, expected = planted(tmp_path, seed, names)
    assert kinds(result) == expected


@pytest.mark.parametrize(
    ("engine", "hours", "lost", "also"),
    [
        ("duckdb", 8, None, []),
        ("sqlite", -5, None, []),
        ("duckdb", 8, 79, [("missing_rows", None, 1)]),
    ],
)
def test_a_zone_that_is_wrong_every_day_is_told_alike_in_a_large_table(
    tmp_path, monkeypatch, engine, hours, lost, also
):
    world, loaded = World(tmp_path, engine), []
    for on in map(day, (-1, 0, 1)):
        world.file(rows := orders(on=on), f"{on}.csv")
        loaded += [row | {"placed_at": row["placed_at"] + timedelta(hours=hours)} for row in rows]
    world.source([row for number, row in enumerate(loaded) if number != lost])
    as_small = world.compare()
    for module in (day_boundary, row_pairing, sides):
        monkeypatch.setattr(module, "SMALL_ROWS", 5)

    as_large = world.compare()

    assert kinds(as_large) == [*also, ("time_shift", "placed_at", 40 - len(also))]
    assert as_large == as_small


@pytest.mark.parametrize(
    "names",
    [
        ["by value", "truncated"],
        ["after a line", "in cents", "nulled"],
        ["by value", "shifted"],
        ["by threshold", "extra", "doubled"],
    ],
    ids=" and ".join,
)
def test_several_faults_in_one_table_are_all_reported(tmp_path, names):
    result, expected = planted(tmp_path, 1, names)
    assert {found[:2] for found in kinds(result)} == {found[:2] for found in expected}


@pytest.mark.parametrize("seed", range(12))
def test_a_clean_pair_in_a_random_schema_raises_nothing(tmp_path, seed):
    result, _ = planted(tmp_path, seed, [])
    assert (result["status"], result["faults"]) == ("ok", [])
    assert result["file_rows"] == result["table_rows"] > 0
