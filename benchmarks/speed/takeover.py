"""How long an incident waits for another worker, with default settings."""

import signal
import time
from collections import defaultdict

from benchmarks.speed import load
from benchmarks.speed.figures import Figure, percentile, spread
from benchmarks.speed.systems import running
from infra.settings.runtime import WorkerSettings
from testsupport.chaos.cases import number_in
from testsupport.installation import holds_within
from testsupport.model_server import ModelServer

_INCIDENTS = 20


def takeover(options):
    """From the signal until the model is asked again by another worker."""
    with ModelServer() as model, running(settings={"models": model.models()}, workers=2) as system:
        time.sleep(WorkerSettings().settle)
        for name, number, rounds, limit in (
            ("kill -9", signal.SIGKILL, options.repeats + 2, 3),
            ("a freeze", signal.SIGSTOP, options.repeats, 15),
        ):
            waits = [wait for _ in range(rounds) for wait in _lose_one(system, model, number)]
            p95 = percentile(waits, 95)
            shown = f"{spread(waits, ' s')}; p95 {p95:.1f} s"
            target = f"p95 at most {limit} s"
            yield Figure(f"after {name}, {rounds} times", shown, target, p95 <= limit)


def _lose_one(system, model, number):
    """The second worker is harmed: a sweeper suspects nobody in its own first seconds."""
    asked, held = defaultdict(list), model.held()

    def reply(request):
        (times := asked[number_in(request.text)]).append(time.monotonic())
        return held if len(times) == 1 else None

    model.script = reply
    before, victim, ids = system.finished(), system.workers.pop(), []
    while len(ids) < _INCIDENTS or not any(_holds(system, victim, one) for one in ids):
        ids.extend(load.post(system.port, 1, severity="low").ids)
        holds_within(60, lambda: len(asked) == len(ids), pause=0.01)
    signalled = time.monotonic()
    victim.signal(number)
    held.release()
    system.await_finished(before + len(ids))
    victim.kill()
    system.add_worker()
    return [times[1] - signalled for times in asked.values() if len(times) > 1]


def _holds(system, worker, incident_id):
    return f"-{worker.pid}-" in system.events(incident_id, "node_started")[0]["worker"]
