"""`tocsin graph`."""

import click


@click.command("graph")
def command() -> None:
    """Print the graph as a Mermaid diagram. A dotted edge is a choice."""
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
