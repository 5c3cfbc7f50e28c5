"""The tests' stack of real processes, as the benchmarks need it."""

import time

from testsupport.stack import Process, Stack


class Installation(Stack):
    def __init__(self, folder, worker_command=None):
        super().__init__(folder)
        self._worker_command = worker_command

    def __exit__(self, *_):
        """The logs stay in the folder."""
        self.http.close()
        for process in (*self._started, self.redis):
            if process:
                process.kill()

    def count(self, *statuses):
        bounds = [(f"[status={status}\0", f"(status={status}\1") for status in statuses]
        with self.redis.client.pipeline() as pipe:
            for low, high in bounds:
                pipe.zlexcount("tocsin:index", low, high)
            return sum(pipe.execute())

    def deaths(self):
        for process in (self.api, *self.workers):
            if (status := process.popen.poll()) is not None:
                yield f"{process.log.name} ended with status {status}: {process.output[-300:]}"

    def spawn(self, name, argv):
        log = self.folder / f"{name}-{time.monotonic_ns()}.log"
        self._started.append(process := Process(argv, log, self.environment))
        return process

    def _launch(self, command, *arguments):
        if command == "worker" and self._worker_command:
            return self.spawn(command, [*self._worker_command, *arguments])
        return super()._launch(command, *arguments)


def holds_within(seconds, condition, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (held := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return held
