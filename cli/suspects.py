"""`tocsin suspects`: the ranking of a live incident, run on an exported file."""

import json
from difflib import get_close_matches
from pathlib import Path

import click

from domain.clock import stamp_of_millis
from domain.errors import BadInput
from domain.wording import listed
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.exports import read_call_graph, read_export
from evidence.metrics.ranking import rank
from evidence.metrics.sheet import read_time
from evidence.prometheus.signals import symptoms_named


@click.command("suspects")
@click.argument("metrics", type=click.Path(path_type=Path))
@click.option("--at", required=True, metavar="TIME", help="The alert's time: Unix or RFC 3339.")
@click.option("--topology", type=click.Path(path_type=Path), help="JSON: [{caller, callee}].")
@click.option("--service", help="The service that the alert named.")
@click.option(
    "--signal",
    type=click.Choice(["latency", "errors", "availability"]),
    help="The symptom that the alert named.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    metrics: Path,
    at: str,
    topology: Path | None,
    service: str | None,
    signal: str | None,
    as_json: bool,
) -> None:
    """Rank services in exported metrics, likeliest cause first.

    METRICS is a CSV file, gzipped or not, with `time` and then one column for each
    `service::metric` or `metric{service="name"}`; or with `time`, `service` and the metrics.
    """
    moment = read_time(at)
    graph = read_call_graph(topology) if topology else CallGraph()
    export = read_export(metrics, graph.services | {service or ""})
    table = export.table
    if export.inferred_from:
        told = f"{table.metrics[0].service}::{table.metrics[0].name}"
        click.echo(f"tocsin: reading names like {export.inferred_from} as {told}", err=True)
    services = {metric.service for metric in table.metrics}
    graph = graph.spelt_as(services)
    if service and service not in services and service not in graph:
        nearest = get_close_matches(service, services, n=1)
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        raise BadInput(f"--service {service} is in neither the metrics nor the topology{hint}")
    if topology and (strangers := sorted(name for name in services if name not in graph)):
        click.echo(f"tocsin: {topology} does not name {listed(strangers)}", err=True)
    try:
        ranking = rank(table, moment, graph, service, symptoms=symptoms_named(signal or ""))
    except BadInput as error:
        first, last, asked = (_stamp(time) for time in (table.times[0], table.times[-1], moment))
        raise BadInput(f"{error}: --at is {asked}; {metrics} covers {first} to {last}") from None

    if as_json:
        suspects = [
            {"service": suspect.service, "score": suspect.score, "reason": suspect.reason}
            for suspect in ranking.suspects
        ]
        click.echo(json.dumps({"suspects": suspects}, indent=2))
        return
    for place, suspect in enumerate(ranking.suspects, 1):
        note = ", a victim" if suspect.is_victim else ", weak" if suspect.is_weak else ""
        click.echo(f"{place:>2}. {suspect.service} (score {suspect.score:.1f}{note})")
        click.echo(f"    {suspect.reason}")
    verdict = "Compared" if ranking.suspects else "Nothing stands out in"
    click.echo(f"{verdict} {ranking.series:,} series of {ranking.services:,} services.")


def _stamp(seconds: float) -> str:
    return stamp_of_millis(int(seconds) * 1000).replace(".000", "")
