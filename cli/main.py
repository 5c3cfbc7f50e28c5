"""The entry point. Commands are imported only when run, so that --help is instant."""

import gc
import io
import sys
from importlib import import_module

import click

from domain.errors import TocsinError

# Each is the attribute `command` of the module cli.<name>.
_COMMANDS = {
    "diagnose": "Find what is broken in your cluster, with no set-up.",
    "demo": "Run the whole stack on sample incidents.",
    "init": "Write a commented tocsin.toml.",
    "doctor": "Check Redis, workers, models, sources and tracing.",
    "coverage": "Say which alert rules could not be explained, and what to add.",
    "up": "Run the API and workers on this machine.",
    "api": "Run the HTTP API and the console.",
    "worker": "Run a worker.",
    "ask": "Open an incident from a question and follow it.",
    "incidents": "List, show, watch and decide on incidents.",
    "investigate": "Investigate recorded incidents or a cluster dump.",
    "record": "Write an incident's bundle.",
    "evaluate": "Score Tocsin on labelled bundles.",
    "check": "Compare source files with warehouse tables.",
    "suspects": "Rank services in exported metrics.",
    "replay": "Run stored incidents through experiment variants.",
    "export": "Write incidents and decisions as NDJSON.",
    "graph": "Print the graph as a Mermaid diagram, or run one node.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"cli.{cmd_name}").command if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(
    cls=_Commands,
    # Stand-ins, among which click finds the nearest to a mistyped name.
    commands=[click.Command(name) for name in _COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tocsin")
def tocsin() -> None:
    """Tocsin investigates incidents. Settings come from tocsin.toml and the environment."""


def main() -> None:
    # Imports make many objects and little garbage: collecting took a quarter of each start.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale that lacks a character must not cost the report.
        sys.stdout.reconfigure(errors="replace")
    try:
        tocsin(prog_name="tocsin")
    except TocsinError as error:
        click.echo(f"tocsin: {error}", err=True)
        # 1 is kept for an answer, such as a fault found by `tocsin check`.
        sys.exit(2)
