import asyncio

import pytest

from evidence.server_queue import ServerQueue
from infra.priority import PriorityLimit, Ticket, current_risk


async def in_line(limit, served, name, risk, ticket=None):
    current_risk.set(risk)
    async with limit.slot(ticket):
        served.append(name)


async def test_higher_risk_goes_first_also_by_sharing_a_low_incidents_work():
    limit, served, shared = PriorityLimit(1), [], Ticket(0)
    async with limit.slot():
        line = [("a", "low"), ("b", "low", shared), ("c", "medium"), ("d", "high"), ("e", "high")]
        tasks = [asyncio.create_task(in_line(limit, served, *one)) for one in line]
        await asyncio.sleep(0)
        current_risk.set("high")
        shared.share()
        tasks[-1].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert served == ["b", "d", "c", "a"]


async def test_a_slot_given_to_one_who_has_just_left_is_passed_on():
    limit, served = PriorityLimit(1), []
    async with limit.slot():
        tasks = [asyncio.create_task(in_line(limit, served, name, "low")) for name in "ab"]
        await asyncio.sleep(0)
    tasks[0].cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    assert served == ["b"]


async def test_low_risk_is_not_starved():
    limit, served = PriorityLimit(1), []
    async with limit.slot():
        line = [("low", "low"), *[("high", "high")] * 30]
        tasks = [asyncio.create_task(in_line(limit, served, *one)) for one in line]
        await asyncio.sleep(0)
    await asyncio.gather(*tasks)
    assert served.index("low") == 9


async def test_a_deadline_spent_in_line_counts_only_against_a_silent_server():
    queue, past = ServerQueue(1, timeout=60), asyncio.get_running_loop().time() - 1

    async def request():
        async with queue.turn():
            await asyncio.sleep(0.01)
            return "answer"

    with pytest.raises(TimeoutError):
        await queue.until_silent(request, past)
    await request()
    assert await queue.until_silent(request, past) == "answer"
