"""`tocsin graph`."""

import click


@click.command("graph")
def command() -> None:
    """Print the graph as a Mermaid diagram. A dotted edge is a choice."""
    from graphs.gathering import GATHERERS
    from graphs.investigation import build_graph
    from graphs.steps import FORMER_NAMES

    click.echo("flowchart TD")
    # From the builder: LangGraph's own drawing simulates a run, and misses edges of cycles.
    builder = build_graph().builder
    names = {"__start__": "start([alert])", "__end__": "done([done])"}
    for source in ("__start__", *builder.nodes):
        if source in FORMER_NAMES:
            continue
        if source in GATHERERS:  # their other ways on are for turns that the first release began
            click.echo(f"    {source} --> weigh")
            continue
        for target in sorted(end for start, end in builder.edges if start == source):
            click.echo(f"    {names.get(source, source)} --> {names.get(target, target)}")
        for branch in builder.branches.get(source, {}).values():
            ends = [end for end in (branch.ends or {}).values() if end not in FORMER_NAMES]
            click.echo(f"    {source} -.-> {' & '.join(ends)}")
