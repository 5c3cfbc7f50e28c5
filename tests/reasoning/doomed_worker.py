"""Runs or resumes one incident's tool loop on the Redis checkpointer, in a process to be killed.

python -m tests.reasoning.doomed_worker SETTINGS_AS_JSON [QUERY_TO_DIE_IN]
"""

import asyncio
import json
import os
import signal
import sys

from infra.checkpoints.bodies import CoreBodies
from infra.checkpoints.saver import FencedSaver
from infra.store.journal import Journal
from infra.store.ledger import write_off
from tests.reasoning.bench import Lookup, Worker, incident


async def main(settings, fatal=None):
    def look_up(sql):
        print(sql, flush=True)
        if sql == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return "rows"

    worker = Worker(json.loads(settings), [Lookup(look_up)])
    run = await worker.claim("doomed")
    await write_off(run)
    stored = await worker.database.execute("LRANGE", run.key("journal"), 0, -1)
    journal = Journal(stored, run)
    worker.graph.checkpointer = FencedSaver(CoreBodies(), lambda _: asyncio.sleep(0, journal))
    outcome = await worker.reason(None if stored else incident("high"), run)
    print(json.dumps({"report": outcome.report, "totals": outcome.totals}))
    await worker.aclose()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
