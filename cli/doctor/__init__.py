"""`tocsin doctor`: whether all that the settings name is there, and how to mend what is not."""

import asyncio
import json
import sys
from contextlib import aclosing
from dataclasses import asdict

import click

from cli.connecting import connected_settings
from cli.doctor.store import check_store
from cli.doctor.tracing import check_tracing
from evidence.checks import Check, CheckResult, guarded, switched_off, together
from evidence.sources import Sources
from infra.settings import Settings
from infra.settings.loading import settings_path

_COLOURS = {"ok": "green", "off": None, "warn": "yellow", "fail": "red"}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def command(as_json: bool) -> None:
    """Check Redis, workers, models, sources and tracing, and say how to mend each.

    Each model is sent one short request, and the trace endpoint one span. No action is
    called and nobody is notified. Exits 1 if a check fails; a warning does not.
    """
    results = asyncio.run(_examine(connected_settings()))
    if as_json:
        click.echo(json.dumps({"checks": [asdict(result) for result in results]}, indent=2))
    else:
        _print(results)
    sys.exit(1 if any(result.status == "fail" for result in results) else 0)


async def _examine(settings: Settings) -> list[CheckResult]:
    groups = await asyncio.gather(
        guarded("redis", check_store(settings)),
        *_model_checks(settings),
        _check_sources(settings),
        guarded("tracing", check_tracing()),
    )
    origin = f"{path} and the environment" if (path := settings_path()) else "the environment alone"
    results = [CheckResult("settings", "ok", f"read from {origin}")]
    results += [result for group in groups for result in group]
    return [result.masked(settings.mask) for result in results]


async def _check_sources(settings: Settings) -> list[CheckResult]:
    """Each evidence source, by the code that incidents use."""
    async with aclosing(Sources(settings)) as sources:
        checks = [guarded(source.name, source.check()) for source in sources.all]
        results = await together(*checks, *_mcp_checks(settings))
    mend = "Add [runbooks], [warehouses.main] or [prometheus]; `tocsin init` writes examples."
    return results or await switched_off("sources", "none, so reports will have no evidence", mend)


def _mcp_checks(settings: Settings) -> list[Check]:
    checks: list[Check] = []
    for name, server in settings.mcp.items():
        from cli.doctor.mcp import check_mcp  # slow to import

        mend = "Check {0}.url and {0}.headers." if server.url else "Check {0}.command and {0}.args."
        checks.append(guarded(f"mcp.{name}", check_mcp(settings, name), mend.format(f"mcp.{name}")))
    return checks


def _model_checks(settings: Settings) -> list[Check]:
    if not settings.models.configured:
        mend = "For a model's help, set OPENAI_API_KEY or add [models.cheap]."
        return [switched_off("models", "code writes each report, from the findings", mend)]
    from cli.doctor.models import check_model  # slow to import

    return [
        guarded(name := f"models.{tier}", check_model(name, model, tools=tier == "strong"))
        for tier, model in settings.models.configured.items()
    ]


def _print(results: list[CheckResult]) -> None:
    width = max(len(result.name) for result in results)
    for result in results:
        status = click.style(f"{result.status:<4}", fg=_COLOURS[result.status])
        click.echo(f"{status}  {result.name:<{width}}  {result.detail}")
        if result.mend:
            click.echo(f"{'':<{width + 8}}{click.style('-> ' + result.mend, dim=True)}")
    statuses = [result.status for result in results]
    click.echo(f"\nFailed: {statuses.count('fail')}. Warnings: {statuses.count('warn')}.")
