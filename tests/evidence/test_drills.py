"""The quick form of `make drills`."""

import pytest

from testsupport.drills.outages import run


@pytest.mark.timeout(420)
def test_ordinary_outages_are_named_and_the_bystander_is_not(tmp_path):
    results = run(tmp_path, calm=30, window="10s", interval="1s")

    wrong = {
        one.drill.name: (one.blamed, one.report["summary"]) for one in results if not one.is_right
    }
    assert len(wrong) <= 1, wrong
    assert [one.blamed for one in results if not one.drill.component] == [(None, None)] * 3
    assert [one.report["summary"] for one in results if one.mentions_bystander] == []
