"""What is done to the installation. Each fault returns once it has been mended."""

import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

from redis import RedisError

from testsupport.waiting import wait_for

_WAKEUPS = "tocsin:broker:wakeups"

KINDS = (
    *("kill_worker", "freeze_worker", "deploy_worker", "kill_api", "kill_redis"),
    *("cut_connections", "lose_replies", "lose_wakeups", "double_wakeups", "model_outage"),
)


class Faults:
    """Faults may overlap, unless they have the same target."""

    def __init__(self, stack, relay, witnesses, lease):
        self._stack, self._relay, self._witnesses, self._lease = stack, relay, witnesses, lease
        self._redis = stack.redis.client
        self._locks = defaultdict(threading.Lock)
        self.done = Counter()

    def inflict(self, kind, chance):
        getattr(self, kind)(chance)
        self.done[kind] += 1

    def kill_worker(self, chance):
        with self._busiest_worker() as worker:
            worker.kill()
        self._stack.add_worker()

    def freeze_worker(self, chance):
        with self._busiest_worker() as worker:
            worker.signal(signal.SIGSTOP)
        # Others must have time to take over, and may or may not have finished.
        time.sleep(self._lease + chance.uniform(1, 3))
        worker.signal(signal.SIGCONT)
        self._stack.workers.append(worker)

    def deploy_worker(self, chance):
        with self._busiest_worker() as worker:
            worker.popen.terminate()
        self._stack.add_worker()
        if status := worker.popen.wait(60):
            raise RuntimeError(f"a worker ended with status {status} after SIGTERM: {worker.log}")

    def kill_api(self, chance):
        with self._locks["api"]:
            self._stack.api.kill()
            self._stack.start_api()

    def kill_redis(self, chance):
        with self._locks["redis"]:
            self._stack.redis.kill()
            time.sleep(chance.uniform(0, 2))
            self._stack.redis.start()

    def cut_connections(self, chance):
        with self._locks["relay"]:
            self._relay.cut()

    def lose_replies(self, chance):
        with self._locks["relay"]:
            self._relay.cut(losing_replies_for=chance.uniform(0.1, 0.5))

    def lose_wakeups(self, chance):
        # Waiting beside the workers, it gets its share of even the messages that never queue.
        for _ in _for_seconds(2):
            with suppress(RedisError):
                self._redis.brpop(_WAKEUPS, 0.1)

    def double_wakeups(self, chance):
        for _ in _for_seconds(2):
            with suppress(RedisError):
                if taken := self._redis.brpop(_WAKEUPS, 0.1):
                    self._redis.lpush(_WAKEUPS, taken[1], taken[1])
                    time.sleep(0.02)

    def model_outage(self, chance):
        with self._locks["model"]:
            self._witnesses.model_is_down = True
            time.sleep(chance.uniform(0.5, 3))
            self._witnesses.model_is_down = False

    @contextmanager
    def _busiest_worker(self):
        """Takes it off the stack's list. Harming an idle worker would prove nothing."""
        with self._locks["workers"]:
            wait_for(lambda: self._stack.workers, "a worker to be back", timeout=120)
            for _ in _for_seconds(3):
                if held := self._holdings():
                    break
                time.sleep(0.05)
            worker = max(self._stack.workers, key=lambda one: held[one.pid])
            self._stack.workers.remove(worker)
            yield worker

    def _holdings(self):
        """How many incidents each worker holds, by process id."""
        with suppress(RedisError), self._redis.pipeline(transaction=False) as pipe:
            for incident_id in self._redis.zrange("tocsin:leases", 0, -1):
                pipe.hget(b"tocsin:incident:" + incident_id, "worker")
            pids = [int(name.split(b"-")[-2]) for name in pipe.execute() if name]
            listed = {worker.pid for worker in self._stack.workers}
            return Counter(pid for pid in pids if pid in listed)
        return Counter()


def _for_seconds(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
