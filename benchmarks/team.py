"""Input tokens of the team and of the single loop, on three suspects: `python -m benchmarks.team`.

The scripted model makes four calls for each suspect, one a round, and each result is 500 tokens.
"""

import asyncio
import re
import tempfile
from pathlib import Path

from cli.local.redis import local_redis
from testsupport.model_server import ModelServer, answer, calls
from testsupport.reasoning import Lookup, Worker, accusing, incident

_NAMES, _CALLS_EACH = ("cart", "payments", "search"), 4


async def measure(redis_url, specialists):
    lookup = Lookup(lambda sql: f"{sql}: " + "a row of figures; " * 110)

    def script(request):
        names = re.findall(r"Look only into: component (\w+)", request.text) or _NAMES
        wanted = (f"{name} {number}" for name in names for number in range(_CALLS_EACH))
        if request.tools and (sql := next((one for one in wanted if one not in lookup.ran), None)):
            return calls("lookup", sql=sql)
        return answer(cause=None, citations=request.finding_ids[-1:])

    with ModelServer(script) as server:
        caps = {"specialists": specialists, "max_rounds": 20, "max_tokens": 200_000}
        worker = Worker(
            {"redis_url": redis_url, "models": server.models(), "investigator": caps}, [lookup]
        )
        await worker.reason(incident("high", [accusing(name) for name in _NAMES]))
        await worker.aclose()
    largest = max(request.input_tokens for request in server.requests)
    return (
        f"{len(lookup.ran)} tool calls, {len(server.requests)} requests,"
        f" {server.input_tokens:,} input tokens, the largest prompt {largest:,}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, local_redis(Path(folder)) as redis:
        for name, specialists in (("one loop", 0), ("the team", 3)):
            print(f"{name}: {asyncio.run(measure(redis.url, specialists))}")
