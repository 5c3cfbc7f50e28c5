"""Runs the scenarios: most of them at once, then those that reach the whole cluster."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout

from testsupport.lab.cluster import PATIENCE
from testsupport.lab.trial import Trial
from testsupport.stack import Stack

# More pods starting at once only makes the runtime time out.
_STARTING_AT_ONCE = 5
_LONGEST_ALONE = 60


def run(plane, scenarios, *, at_once, ripen, patience, known_cures, recordings, finished):
    """Returns the trials, and calls `finished` with each as it ends.

    `recordings(scenario)` is the folder for its bundle, or None.
    """
    # Those that run alone are needed last.
    order = sorted(scenarios, key=lambda one: (one.alone, one.set_aside))
    trials = [Trial(scenario, plane) for scenario in order]
    starting, asking = threading.Semaphore(_STARTING_AT_ONCE), threading.Semaphore(2)

    def finish(trial):
        trial.follow_step(patience)
        is_untouched = trial.outcome in ("advice", "blank", "only looks")
        if trial.scenario.alone and trial.outcome != "cured":
            trial.mend(PATIENCE)
        elif known_cures and is_untouched and trial.scenario.mend:
            trial.mend(patience)
        finished(trial)
        trial.clear_away()

    def together(trial):
        with _noting_errors(trial):
            with starting:
                trial.set_up()
            if not trial.scenario.alone:
                trial.ripen(ripen)
                with asking:
                    trial.ask(stack, recordings(trial.scenario))
                if not trial.reaches_others:
                    finish(trial)

    with _tocsin(plane) as stack:
        list(ThreadPoolExecutor(at_once).map(together, trials))
        for trial in trials:
            if trial.error or not (trial.scenario.alone or trial.reaches_others):
                continue
            with _noting_errors(trial):
                if trial.scenario.alone:
                    trial.ripen(min(ripen, _LONGEST_ALONE))
                    trial.ask(stack, recordings(trial.scenario))
                finish(trial)
                trial.free_node()
    return trials


@contextmanager
def _noting_errors(trial):
    try:
        yield
    except Exception as error:  # noqa: BLE001 - one scenario must not cost the others their run
        trial.error = f"{type(error).__name__}: {error}"
        print(f"{trial.scenario.namespace} could not be run: {trial.error}", flush=True)


@contextmanager
def _tocsin(plane):
    """An API and a worker that have only the shipped rights."""
    reader = plane.write_kubeconfig("tocsin", {"token": plane.token_with("tocsin")})
    (folder := plane.folder / "tocsin").mkdir()
    stack = Stack(folder)
    try:
        yield stack.start({"kubernetes": {"kubeconfig": reader, "timeout": "60s"}})
    finally:
        with redirect_stdout(None):  # it prints every process's log
            stack.__exit__()
