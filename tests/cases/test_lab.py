"""What `make lab` makes of a report's step, and that its scenarios are whole."""

import pytest

from testsupport.lab.first_step import NeedsPerson, commands_in, only_looks, stays_in
from testsupport.lab.scenario import scenarios


def test_a_third_of_the_scenarios_are_set_aside_and_each_has_its_own_namespace():
    found = scenarios()
    assert 3 * sum(one.set_aside for one in found) >= len(found) >= 27
    assert len({one.namespace for one in found}) == len(found)
    assert all(bool(one.recovered) == bool(one.mend) for one in found)


def test_a_blank_is_filled_by_the_words_before_it_and_a_variable_is_no_blank():
    step = "Mend it: `kubectl -n a set env deployment/b DB_HOST=ADDRESS`, not `systemctl stop b`."
    assert commands_in(step, {"DB_HOST": "db"}, '{"name": "DB_HOST"}') == [
        ["-n", "a", "set", "env", "deployment/b", "DB_HOST=db"]
    ]


@pytest.mark.parametrize(
    ("step", "why"),
    [
        ("Run `systemctl restart kubelet` on it.", "advice"),
        ("Change it: `kubectl -n a edit quota team`.", "advice"),
        ("Set one: `kubectl -n a set image deployment/b b=IMAGE`.", "blank"),
    ],
)
def test_a_step_that_needs_a_person_is_not_run(step, why):
    with pytest.raises(NeedsPerson, match=why):
        commands_in(step, {"memory": "64Mi"}, "")


@pytest.mark.parametrize(
    ("command", "looks", "stays"),
    [
        ("-n a logs b --previous", True, True),
        ("-n a rollout history deployment/b", True, True),
        ("rollout undo deployment/b --namespace=a", False, True),
        ("-n kube-system delete pod a", False, False),
        ("cordon a", False, False),
    ],
)
def test_a_command_is_known_to_change_something_and_where(command, looks, stays):
    assert (only_looks(command.split()), stays_in(command.split(), "a")) == (looks, stays)
