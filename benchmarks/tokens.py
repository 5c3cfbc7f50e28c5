"""Input tokens of a data incident with a runbook, beside a prompt that holds the source files.

python -m benchmarks.tokens [--rows 80,1000000] [--real]

The scripted server counts a token for every four characters. With --real, the same requests are
also counted by a real model's tokenizer, through llama.cpp.
"""

import argparse
import asyncio
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

import duckdb
import httpx

from cli.local.llama import LocalModel, local_model
from cli.local.redis import local_redis
from cli.samples import warehouse as demo
from graphs.context import GatherContext
from graphs.gather import data, runbooks
from tests.graphs.reasoning.bench import Worker, incident
from tests.support.model_server import ModelServer, Request, count_tokens

DAY = "2026-04-26"
RUNBOOK = """\
# RevenueDrop

Daily revenue is far below its usual level. Most often a loader dropped or changed orders, and
sales are as usual. Finance reads this figure at nine, so tell them before you mend anything.

## Steps

1. Tell #finance that the day's revenue is not to be trusted.
2. Compare each source table's row count with its file for the day.
3. Read the loader's log for rejected rows, and look for a recent deploy of it.
4. Mend the loader, and run it again for the day.
5. Rebuild `daily_metrics`, and check that revenue is back within its usual range.
"""


def build(folder: Path, rows: int) -> tuple[str, dict]:
    """A loader that dropped every order in euros. Returns the warehouse's URL and the alert."""
    file = folder / "sources" / f"{DAY}.csv"
    file.parent.mkdir()
    with duckdb.connect(folder / "warehouse.duckdb") as db:
        db.execute(
            f"""SET enable_progress_bar = false;
            COPY (SELECT n AS order_id, (hash(n) % 9900 + 100) / 100 AS amount,
                CASE WHEN n % 4 = 0 THEN 'USD' ELSE 'EUR' END AS currency,
                TIMESTAMP '{DAY}' + to_seconds(n % 86400) AS placed_at
            FROM range({rows}) AS numbers(n)) TO '{file}';
            CREATE TABLE orders AS FROM '{file}' WHERE currency = 'USD';
            CREATE TABLE _source_registry AS SELECT 'orders' AS source_table, '' AS source_uri,
                'sources' AS file_dir, 'load_orders' AS loader, '' AS schema_note"""
        )
    alert = {
        "title": "Daily revenue is down 75%",
        "description": f"Revenue for {DAY} is far below its usual level.",
        "labels": {"table": "orders", "field": "amount", "date": DAY},
    }
    return f"duckdb:///{folder / 'warehouse.duckdb'}", alert


async def requests_of(folder: Path, url: str, alert: dict, redis_url: str) -> dict[str, Request]:
    """The cheap route's only request, and the strong route's first, with its tools."""
    (folder / "runbooks").mkdir()
    (folder / "runbooks" / "RevenueDrop.md").write_text(RUNBOOK)
    labels = alert["labels"] | {"alertname": "RevenueDrop"}
    subject = alert | {"labels": labels, "started_at": "2026-04-27T07:00:00.000Z"}
    with ModelServer() as server:
        worker = Worker(
            {
                "redis_url": redis_url,
                "models": server.models(),
                "runbooks": {"dir": folder / "runbooks"},
                "warehouses": {"main": {"url": url}},
                "router": {"rules": [{"risk": "high", "route": "strong", "tools": True}]},
            }
        )
        try:
            context = GatherContext(worker.settings, worker.sources, lambda *_: None)
            evidence = {"findings": [], "unchecked": []}
            for gatherer in (data, runbooks):
                found = await gatherer.graph.ainvoke(incident(subject=subject), context=context)
                evidence = {name: kept + found[name] for name, kept in evidence.items()}
            for risk in ("medium", "high"):
                report = (await worker.reason(incident(risk, subject=subject, **evidence))).report
                assert "Measured: " in report["summary"], report
        finally:
            await worker.aclose()
    cheap, strong = server.requests
    assert any(name.startswith("rb-") for name in cheap.finding_ids), cheap.text
    return {"cheap": cheap, "strong": strong}


def real_count(model: LocalModel, request: Request) -> int:
    """The messages, the tools and the schema, since a hosted model bills all three."""
    parts = [request.body.get(part) for part in ("tools", "response_format")]
    text = "\n".join([request.text, *(json.dumps(part) for part in parts if part)])
    reply = httpx.post(
        f"{model.base_url.removesuffix('/v1')}/tokenize",
        json={"content": text},
        headers={"Authorization": f"Bearer {model.api_key}"},
        timeout=60,
    )
    return len(reply.raise_for_status().json()["tokens"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="80,1000000")
    parser.add_argument("--real", action="store_true")
    given = parser.parse_args()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(local_redis(root / "redis"))
        model = stack.enter_context(local_model()) if given.real else None
        print(f"{'':22}{'cheap, in all':>16}{'strong, first':>16}{'files in prompt':>18}")
        for case in [*given.rows.split(","), "demo"]:
            (folder := root / case).mkdir()
            if case == "demo":
                name, alert = "the demo, 4 sources", demo.build(folder)
                url = f"sqlite:///{folder / 'warehouse.db'}"
            else:
                name, (url, alert) = f"{int(case):,} rows", build(folder, int(case))
            sent = asyncio.run(requests_of(folder, url, alert, redis.url)).values()
            files = folder.glob(f"sources/**/{alert['labels']['date']}.*")
            baseline = count_tokens(RUNBOOK + "".join(file.read_text() for file in files))
            counts = "".join(f"{request.input_tokens:>16,}" for request in sent)
            print(f"{name:22}{counts}{baseline:>18,}")
            if model:
                counts = "".join(f"{real_count(model, request):>16,}" for request in sent)
                print(f"{'  real tokenizer':22}{counts}")


if __name__ == "__main__":
    main()
