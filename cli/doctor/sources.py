"""Each evidence source, by the code that incidents use."""

import asyncio
import time
from contextlib import aclosing
from pathlib import Path
from typing import Any

from evidence.checks import Check, CheckResult, guarded, switched_off
from evidence.json_client import JsonClient
from evidence.logs.files import Tail
from evidence.logs.loki import Loki
from evidence.metrics.jaeger import Jaeger
from evidence.metrics.prometheus import Prometheus
from evidence.runbooks.folder import Folder
from evidence.warehouse import Warehouses
from evidence.warehouse.results import ALL
from evidence.warehouse.wording import counted, listed
from infra.settings import Settings
from infra.settings.services import LogSettings, ServerSettings

_WAREHOUSE_PATIENCE = 30
_LOG_SAMPLE_BYTES = 200_000


def source_checks(settings: Settings) -> list[Check]:
    checks: list[Check] = []

    def add(name: str, check: Check, mend: str) -> None:
        checks.append(guarded(name, check, mend.format(name)))

    server_mend = "Check {0}.url and {0}.headers, and that the server runs."
    if folder := settings.runbooks.dir:
        mend = "Point runbooks.dir at a folder of Markdown; it counts from the settings file."
        add("runbooks", asyncio.to_thread(_runbooks, folder), mend)
    for name in settings.warehouses:
        mend = "Check {0}.url, and see docs/data-checks.md for registering sources."
        add(f"warehouses.{name}", _warehouse(settings, name), mend)
    if settings.prometheus:
        add("prometheus", _prometheus(Prometheus(settings.prometheus)), server_mend)
    if settings.loki:
        add("loki", _loki(Loki(settings.loki)), server_mend)
    if settings.services.jaeger:
        add("services.jaeger", _call_graph(settings.services.jaeger), server_mend)
    for service, pattern in settings.logs.files.items():
        name = f"logs.files.{service}"
        check = asyncio.to_thread(_log_files, name, pattern, settings.logs)
        add(name, check, "Point {0} at a readable file or glob whose lines have times.")
    for name, server in settings.mcp.items():
        from cli.doctor.mcp import check_mcp  # slow to import

        mend = "Check {0}.url and {0}.headers." if server.url else "Check {0}.command and {0}.args."
        add(f"mcp.{name}", check_mcp(settings, name), mend)
    mend = "Add [runbooks], [warehouses.main] or [prometheus]; `tocsin init` writes examples."
    return checks or [switched_off("sources", "none, so reports will have no evidence", mend)]


def _runbooks(folder: Path) -> list[CheckResult]:
    contents = Folder(folder).scan()
    detail = f"{counted(len(contents.runbooks), 'runbook')} in {folder}"
    if contents.problems:
        mend = "Save these files as readable text, or remove them."
        return [CheckResult("runbooks", "warn", f"{detail}; {listed(contents.problems)}", mend)]
    if not contents.runbooks:
        return [CheckResult("runbooks", "warn", detail, "Add files that end in .md.")]
    return [CheckResult("runbooks", "ok", detail)]


async def _warehouse(settings: Settings, name: str) -> list[CheckResult]:
    own = settings.warehouses[name]
    hurried = {name: own.model_copy(update={"timeout": min(own.timeout, _WAREHOUSE_PATIENCE)})}
    async with aclosing(Warehouses(settings.model_copy(update={"warehouses": hurried}))) as known:
        warehouse = known.named(name)
        plan = await warehouse.plan(ALL)

        async def newest_file(table: str) -> list[CheckResult]:
            # A file's first rows, or else a sentence that says it is missing or empty.
            answer = await warehouse.ask("source_file", table, plan["date"], 1)
            if not answer.startswith(f"{table} has "):
                return []
            return [CheckResult(f"warehouses.{name}.{table}", "warn", answer, mend)]

        mend = "Check this source's file_dir and file_pattern; `tocsin check` says more."
        gaps = await asyncio.gather(
            *(guarded(f"warehouses.{name}.{t}", newest_file(t), mend) for t in plan["sources"])
        )
    detail = f"opened; {counted(len(plan['sources']), 'source')} registered"
    return [
        CheckResult(f"warehouses.{name}", "ok", detail),
        *(gap for found in gaps for gap in found),
    ]


async def _ask(server: JsonClient, path: str, **parameters: str) -> Any:
    async with aclosing(server):
        return await server.ask(path, parameters, server.deadline(), lambda data: data)


async def _prometheus(server: Prometheus) -> list[CheckResult]:
    found = (await _ask(server, "/api/v1/query", query="count(up == 1)"))["result"]
    if not found:
        mend = "Check its scrape targets; with several tenants, name one in prometheus.headers."
        return [CheckResult("prometheus", "warn", "answers, but has no target that is up", mend)]
    return [CheckResult("prometheus", "ok", f"{counted(int(found[0]['value'][1]), 'target')} up")]


async def _loki(server: Loki) -> list[CheckResult]:
    labels = await _ask(server, "/loki/api/v1/labels")
    return [CheckResult("loki", "ok", f"answers, with {counted(len(labels or ()), 'label')}")]


async def _call_graph(settings: ServerSettings) -> list[CheckResult]:
    async with aclosing(Jaeger(settings)) as server:
        calls = await server.calls()
    if not calls:
        mend = "Run Jaeger's dependency job, or list the calls under services.calls."
        return [CheckResult("services.jaeger", "warn", "answers, but knows of no calls", mend)]
    return [CheckResult("services.jaeger", "ok", f"knows {counted(len(calls), 'call')}")]


def _log_files(name: str, pattern: Path, limits: LogSettings) -> list[CheckResult]:
    sample = limits.model_copy(update={"max_bytes": _LOG_SAMPLE_BYTES})
    if next(iter(Tail(pattern, 0, sample, time.monotonic() + limits.timeout)), None):
        return [CheckResult(name, "ok", f"{pattern} is readable")]
    return [CheckResult(name, "warn", f"{pattern} is empty", "Check that the service logs there.")]
