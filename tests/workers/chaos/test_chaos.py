import sys
from pathlib import Path

import pytest

from testsupport.chaos.driver import Plan, run
from testsupport.chaos.faults import KINDS

pytestmark = pytest.mark.timeout(420)


@pytest.mark.parametrize(("backend", "seed"), [("core", 1), ("modules", 2)])
def test_every_promise_holds_through_every_kind_of_fault(tmp_path, backend, seed):
    verdict = run(Plan(incidents=80, seed=seed, backend=backend, lease=3, workers=2), tmp_path)

    assert verdict.broken == {}
    assert set(verdict.faults) == set(KINDS)
    assert verdict.counts["incidents completed"] == 80
    for witnessed in ("takeovers", "model calls", "reviews", "action calls"):
        assert verdict.counts[witnessed] > 0


def test_without_the_fence_the_checker_catches_a_thawed_worker(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    plan = Plan(
        incidents=30,
        faults=("freeze_worker",),
        lease=2,
        workers=2,
        patience=10,
        worker_command=(sys.executable, "-P", "-m", "tests.workers.chaos.unfenced", "worker"),
    )

    # Where the freeze lands is up to the scheduler, and one between two incidents does no harm.
    verdicts = (run(plan, tmp_path_factory.mktemp("unfenced")) for _ in range(3))

    breaches = {"no forked history", "no finished step repeated"}
    assert any(breaches <= verdict.broken.keys() for verdict in verdicts)
