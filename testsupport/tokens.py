"""A data incident of any size, and the requests that it makes of a model."""

from pathlib import Path

import duckdb

from graphs.context import GatherContext
from graphs.gather import data, runbooks
from testsupport.model_server import ModelServer, Request
from testsupport.reasoning import Worker, incident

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
                found = await gatherer.flow.graph.ainvoke(
                    incident(subject=subject), context=context
                )
                evidence = {name: kept + found[name] for name, kept in evidence.items()}
            for risk in ("medium", "high"):
                report = (await worker.reason(incident(risk, subject=subject, **evidence))).report
                assert "Measured: " in report["summary"], report
        finally:
            await worker.aclose()
    cheap, strong = server.requests
    assert any(name.startswith("rb-") for name in cheap.finding_ids), cheap.text
    return {"cheap": cheap, "strong": strong}
