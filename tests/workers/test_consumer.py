"""Celery's threads, which the interpreter waits for as it exits."""

import threading
from types import SimpleNamespace

from celery import Celery

from infra.wakeups import TASK
from workers.consumer import Consumer


async def test_a_wake_up_during_a_drain_does_not_wait_for_a_loop_that_may_have_ended(monkeypatch):
    async def work():
        return None

    # It would make this app the default of every later test.
    monkeypatch.setattr("workers.consumer.setup_worker_optimizations", lambda app, name: None)
    app = Celery(broker="memory://", set_as_current=False)
    Consumer(app, SimpleNamespace(free_slots=1, draining=True, work=work), "test")
    thread = threading.Thread(target=app.tasks[TASK].run, daemon=True)

    thread.start()
    thread.join(10)  # holds the loop up, as its end would

    assert not thread.is_alive()
