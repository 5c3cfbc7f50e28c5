"""`tocsin coverage`: which alert rules could not be explained, and what to add."""

import asyncio
import json
from contextlib import aclosing
from dataclasses import asdict

import click

from cli import printing
from cli.connecting import connected_settings
from cli.options import as_json
from domain.errors import BadSettings
from domain.wording import counted, listed
from evidence.alert.coverage import RuleCoverage, summary
from evidence.alert.source import AlertSource
from evidence.sources import Sources
from infra.settings import Settings

_MOST_SHOWN = 5


@click.command()
@as_json
def command(as_json: bool) -> None:
    """For each of Prometheus' alert rules: its components, their evidence, and what is missing."""
    settings = connected_settings()
    rules = asyncio.run(_covered(settings))
    if as_json:
        document = {"rules": [asdict(rule) for rule in rules]}
        click.echo(json.dumps(settings.mask.within(document), indent=2))
        return
    console = printing.terminal()
    for line, style in _lines(rules):
        console.print(printing.one_line(settings.mask(line), style), soft_wrap=True)


async def _covered(settings: Settings) -> list[RuleCoverage]:
    async with aclosing(Sources(settings)) as sources:
        if (source := sources.get(AlertSource)) is None:
            raise BadSettings("coverage reads the rules of a Prometheus: set prometheus.url")
        return await source.coverage()


def _lines(rules: list[RuleCoverage]) -> list[tuple[str, str]]:
    if not rules:
        return [("Prometheus lists no alert rules.", "")]
    lines = []
    for rule in rules:
        lines.append((f"{'gap' if rule.gaps else 'ok'}: {rule.rule}", "bold"))
        for one in rule.components[:_MOST_SHOWN]:
            needs = f"; needs {listed(one.needs)}" if one.needs else ""
            lines.append((f"- {one.name} has {listed(one.evidence, 9)}{needs}", ""))
        if more := len(rule.components[_MOST_SHOWN:]):
            lines.append((f"- and {counted(more, 'more component')}", ""))
        lines += [(f"-> {gap.missing}. {gap.mend}", "yellow") for gap in rule.gaps[:_MOST_SHOWN]]
        if more := len(rule.gaps[_MOST_SHOWN:]):
            lines.append((f"-> and {counted(more, 'more gap')}, which --json lists", "yellow"))
    return [*lines, ("", ""), (f"{summary(rules)[0].detail}.", "")]
