"""`tocsin graph`."""

import asyncio
import json
from typing import BinaryIO

import click

from domain.errors import BadInput


@click.group("graph", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """Print the graph as a Mermaid diagram. A dotted edge is a choice."""
    if context.invoked_subcommand is None:
        _print_diagram()


@command.command()
@click.argument("node")
@click.option("--state", "file", type=click.File("rb"), required=True, help="JSON, or - for stdin.")
def run(node: str, file: BinaryIO) -> None:
    """Run one node on a state, and print its update.

    The state is written by hand, or is what `tocsin incidents history ID --json` prints. The node
    reads the configured sources and may ask a model, but nothing is stored and no action is run.
    """
    from incidents.single_node import run_node
    from infra.settings import load_settings

    try:
        given = json.load(file)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file.name} is not JSON: {error}") from None
    update = asyncio.run(run_node(load_settings(), node, given))
    click.echo(json.dumps(update, indent=2, ensure_ascii=False))


def _print_diagram() -> None:
    from graphs.investigation import build_graph

    click.echo("flowchart TD")
    # From the builder: LangGraph's own drawing simulates a run, and misses edges of cycles.
    builder = build_graph().builder
    names = {"__start__": "start([alert])", "__end__": "done([done])"}
    for source in ("__start__", *builder.nodes):
        for target in sorted(end for start, end in builder.edges if start == source):
            click.echo(f"    {names.get(source, source)} --> {names.get(target, target)}")
        for branch in builder.branches.get(source, {}).values():
            click.echo(f"    {source} -.-> {' & '.join((branch.ends or {}).values())}")
