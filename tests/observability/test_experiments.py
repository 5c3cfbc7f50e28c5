import random
from collections import Counter

import pytest

from domain.errors import BadSettings
from graphs.variants import assign, settings_for
from incidents import scoring
from incidents.scoring import words_match
from infra.settings import settings_from
from observability.experiments import Score, compare_groups, compare_trials, wilson

MAIN = {"model": "a", "base_url": "http://127.0.0.1:1/v1", "api_key": "key", "input_price": 1}


def with_variants(**variants):
    return settings_from({"models": {"cheap": MAIN}, "experiments": {"variants": variants}})


def scores(verdicts):
    return [Score(right, 0.01, 0, 100, 1.0) for right in verdicts]


def test_incidents_fall_into_groups_by_their_shares_whatever_the_order_of_the_settings():
    one = with_variants(a={"share": 0.1}, b={"share": 0.3}, idle={})
    other = with_variants(b={"share": 0.3}, a={"share": 0.1})
    ids = [f"01K{number:023}" for number in range(4000)]
    groups = [assign(one, each) for each in ids]
    assert groups == [assign(other, each) for each in ids]
    assert Counter(groups) == pytest.approx({"a": 400, "b": 1200, "control": 2400}, abs=80)
    assert assign(with_variants(idle={}), ids[0]) is None


def test_a_variant_changes_only_what_it_names():
    settings = with_variants(
        terse={"models": {"instructions": "Be terse."}, "investigator": {"max_rounds": 2}},
        warm={"models": {"cheap": {"model": "a", "temperature": 1}}},
    )
    terse, warm = settings_for(settings, "terse"), settings_for(settings, "warm").models.cheap
    assert (terse.models.instructions, terse.investigator.max_rounds) == ("Be terse.", 2)
    assert terse.models.cheap == settings.models.cheap
    assert (warm.temperature, warm.input_price) == (1, 1)
    assert settings_for(settings, "removed") is settings


def test_a_key_does_not_follow_to_another_address_nor_a_price_to_another_model():
    settings = with_variants(
        sibling={"models": {"cheap": {"model": "b"}}},
        elsewhere={"models": {"cheap": {"model": "a", "base_url": "http://127.0.0.1:2/v1"}}},
    )
    sibling = settings_for(settings, "sibling").models.cheap
    assert (sibling.base_url, sibling.input_price) == (MAIN["base_url"], None)
    assert sibling.api_key.get_secret_value() == "key"
    assert settings_for(settings, "elsewhere").models.cheap.api_key is None


@pytest.mark.parametrize(
    ("variants", "complaint"),
    [
        ({"a": {"share": 0.6}, "b": {"share": 0.5}}, "add up to 1.1"),
        ({"a": {"route": "cheap", "router": {}}}, "not both"),
        ({"a": {"models": {"instruction": "x"}}}, "did you mean instructions"),
        ({"a|b": {}}, "should match pattern"),
    ],
)
def test_a_wrong_variant_is_explained(variants, complaint):
    with pytest.raises(BadSettings, match=complaint):
        with_variants(**variants)


def test_wilson_intervals_match_newcombes_worked_examples():
    for right, scored, ends in [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611))]:
        interval = wilson(right, scored)
        assert (interval["low"], interval["high"]) == pytest.approx(ends, abs=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ([True] * 3, [False] * 3, "too_few"),
        ([True] * 3 + [None] * 20, [False] * 3 + [None] * 20, "too_few"),
        ([True] * 12, [True] * 7 + [False] * 5, "no_clear_difference"),  # p = 0.0625
        ([True] * 12, [True] * 6 + [False] * 6, "ranked"),  # p = 0.031
        ([True] * 12, [True] * 12, "no_clear_difference"),
        ([], [], "too_few"),
    ],
)
def test_variants_are_ranked_only_on_enough_cases_that_differ(first, second, verdict):
    comparison = compare_trials({"b": scores(second), "a": scores(first)}, "word-matched", 10)
    assert comparison["verdict"] == verdict
    assert comparison["beats"] == ([("a", "b")] if verdict == "ranked" else [])


def test_equally_good_variants_are_seldom_ranked():
    chance, ranked = random.Random(4), Counter()
    for _ in range(200):
        draws = {name: [chance.random() < 0.7 for _ in range(40)] for name in "abcd"}
        trials = {name: scores(each) for name, each in draws.items()}
        groups = {
            name: Counter(incidents=40, right=sum(each), wrong=40 - sum(each))
            for name, each in draws.items()
        }
        ranked["paired"] += bool(compare_trials(trials, "word-matched", 10)["beats"])
        ranked["live"] += bool(compare_groups(groups, 10)["beats"])
    assert max(ranked.values()) <= 10


@pytest.mark.parametrize(
    ("truth", "answer", "right"),
    [
        ("The connection pool was exhausted", "Checkout exhausted its DB connections.", True),
        ("Checkout ran out of memory", "Checkout is slow because of its latency.", False),
        ("A bad deploy of payments", "A bad deploy of the cart.", False),
        ("A bad deploy of payments", "The payments deploy.", True),
        ("disk full on db-2", None, False),
        ("disk full on db-2", "The disk of db-3 is full", False),
        ("disk full on db-2", "The disk of DB2 is full, unlike db-3's", True),
        ("证书已过期", "网关的证书已过期", True),
    ],
)
def test_an_answer_must_have_the_words_that_set_the_true_cause_apart(truth, answer, right):
    incident = {
        "title": "Checkout latency is high",
        "labels": {},
        "report": {"cause": "A bad deploy of the cart."},
        "feedback": {"correct": False, "cause": truth},
    }
    assert words_match(incident, {"cause": answer}) is right
    unlabelled = incident | {"feedback": {"correct": False, "cause": None}}
    assert words_match(unlabelled, {"cause": answer}) is None


def test_where_there_is_a_diagnosis_a_denial_with_the_right_words_is_not_right():
    diagnosis = {"component": "orders-db", "kind": "lock"}
    judged = {"cause": "A replication slot", "diagnosis": diagnosis}
    incident = {"title": "Disk", "report": judged, "feedback": {"correct": True, "cause": None}}
    incident["labels"] = {}
    denial = {"cause": "The cause is not a replication slot", "diagnosis": None}
    assert scoring.is_right(incident, denial) is False


def blaming(cause, component="checkout", kind="other"):
    return {"cause": cause, "diagnosis": {"component": component, "kind": kind}}


POOL = "checkout leaked its connection pool after the upgrade"


@pytest.mark.parametrize(
    ("original", "truth"),
    [(blaming(POOL), None), (blaming("A bad deploy"), POOL), ({"cause": None}, POOL)],
)
@pytest.mark.parametrize(
    ("cause", "right"),
    [
        ("The connection pool of checkout has leaked", True),
        ("checkout was hit by sunspots", False),
        ("checkout holds too many connections", None),
    ],
)
def test_answers_that_blame_one_service_are_told_apart_by_their_causes(
    original, truth, cause, right
):
    incident = {"title": "Latency", "labels": {"service": "checkout"}, "report": original}
    incident["feedback"] = {"correct": truth is None, "cause": truth}
    assert scoring.is_right(incident, blaming(cause)) is right


def test_naming_the_culprit_with_another_fault_is_not_a_right_answer():
    incident = {"title": "Latency", "labels": {"service": "checkout"}, "report": {"cause": None}}
    incident["feedback"] = {"correct": False, "cause": "payments leaked"}
    assert scoring.is_right(incident, blaming("payments has a full disk", "payments")) is None
    incident["feedback"]["cause"] = "checkout"
    assert scoring.is_right(incident, blaming("checkout has a full disk")) is None
