"""How long the cost dashboard takes over a year of roll-ups: `python -m benchmarks.costs`."""

import random
import statistics
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from domain.reports import ROUTES
from graphs.investigation import build_graph
from infra.store.periods import DAY
from testsupport.browser import chromium, watched_page
from testsupport.stack import Stack

PATHS = ("/costs?since=365d", "/costs?since=30d", "/v1/costs", "/metrics")
LOADED = "performance.getEntriesByType('navigation')[0].loadEventStart"
MODELS = {
    tier: {"model": name, "input_price": price, "output_price": price * 5}
    for tier, name, price in (("cheap", "small", 0.1), ("strong", "large", 2))
}


def busy_day(chance: random.Random, nodes: list[str]) -> Counter[str]:
    """As full as a day gets: every service row in use, and wide histograms."""
    day: Counter[str] = Counter()

    def spend(row: str, calls: int, price: int) -> None:
        sent, written = calls * chance.randrange(600, 900), calls * chance.randrange(80, 140)
        amounts = {"model_calls": calls, "input_tokens": sent, "output_tokens": written}
        amounts["cost_nano"] = (sent + 5 * written) * price
        day.update({f"{row}|{name}": amount for name, amount in amounts.items()})

    groups = [f"route|{route}" for route in ROUTES] + ["variant|control", "variant|thrifty"]
    for row, price, right in zip(groups, (0, 300, 2000, 700, 200), (9, 7, 9, 8, 6), strict=True):
        count = chance.randrange(200, 1200)
        day.update({f"{row}|incidents": count, f"{row}|right": right, f"{row}|wrong": 10 - right})
        spend(row, count if price else 0, price)
        for unit in ("ms", "nano") if row.startswith("variant") else ("ms",):
            day.update(f"{row}|{unit}:{round(chance.gauss(85, 15))}" for _ in range(count))
    for row in ("model|cheap|small", "model|strong|large", "node|diagnose", "node|consult"):
        spend(row, chance.randrange(200, 1200), 1000)
    for number in range(100):
        day[f"service|service-{number}|incidents"] = calls = chance.randrange(1, 40)
        spend(f"service|service-{number}", calls, 1000)
    for risk in ("low", "medium", "high"):
        day.update({f"risk|{risk}|{route}": chance.randrange(500) for route in ROUTES})
    for node in nodes:
        for outcome, count in {"cut_off": 1, "finished": 1998, "failed": 1}.items():
            day[f"step|{node}|{outcome}"] = count
    return +day


def fill(stack: Stack, days: int) -> None:
    chance, today, redis = random.Random(0), int(time.time() // 86400), stack.redis.client
    nodes = [name for name in build_graph().nodes if not name.startswith("__")]
    blocks: dict[int, Counter[str]] = {}
    for number in range(today - days, today):
        day = busy_day(chance, nodes)
        redis.hset(f"tocsin:rollup:{DAY}:{number}", mapping=day)
        blocks.setdefault(number // 16, Counter()).update(day)
    for number, block in blocks.items():
        redis.hset(f"tocsin:rollup:{16 * DAY}:{number}", mapping=block)
    redis.zadd("tocsin:rollup:first", {"day": today - days})


def report(what: str, millis: list[float]) -> None:
    print(f"{what:32} median {statistics.median(millis):4.0f} ms, slowest {max(millis):4.0f} ms")


@click.command()
@click.option("--days", default=366)
@click.option("--loads", default=20)
@click.option("--screenshot", type=click.Path(path_type=Path))
def main(days: int, loads: int, screenshot: Path | None) -> None:
    with TemporaryDirectory() as folder, Stack(Path(folder)) as stack:
        stack.start({"models": MODELS}, workers=0)
        before = stack.redis.client.info("memory")["used_memory"]
        fill(stack, days)
        used = stack.redis.client.info("memory")["used_memory"] - before
        print(f"{days} days of roll-ups take {used / 1e6:.1f} MB in Redis")
        for path in PATHS:
            replies = [stack.http.get(path).raise_for_status() for _ in range(loads)]
            report(path, [reply.elapsed.total_seconds() * 1000 for reply in replies])
        with chromium() as browser, watched_page(browser) as page:
            for what, path in (
                ("an empty period", "/costs?since=2999-01-01"),
                ("a year", PATHS[0]),
            ):
                times = []
                for _ in range(loads):
                    page.goto(stack.url + path)
                    times.append(page.evaluate(LOADED))
                report(f"{what}, in Chromium", times)
            if screenshot:
                page.screenshot(path=screenshot, full_page=True)


if __name__ == "__main__":
    main()
