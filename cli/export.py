"""`tocsin export`: stored incidents and decisions, for the team's own tools."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from cli.connecting import connected_settings
from cli.output import whole_file
from domain.errors import BadInput
from incidents.archive import stored_incidents
from incidents.export import Document, as_bulk, as_line, documents
from infra.store.database import Database
from infra.store.incident_reader import IncidentReader
from observability.moments import FORMS, read_period


@click.command("export")
@click.option("--only", type=click.Choice(["incidents", "decisions"]), help="By default, both.")
@click.option("--since", metavar="TIME", help=f"Incidents opened from then on: {FORMS}.")
@click.option("--until", metavar="TIME", help="Incidents opened before then.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["ndjson", "elasticsearch"]),
    default="ndjson",
    show_default=True,
    help="elasticsearch is the body of a _bulk request.",
)
@click.option("--index", default="tocsin", show_default=True, help="The start of index names.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="A file.")
@click.option("--mask", is_flag=True, help="Hide credentials and e-mail addresses, as in prompts.")
def command(
    mask: bool,
    only: str | None,
    since: str | None,
    until: str | None,
    form: str,
    index: str,
    output: Path | None,
) -> None:
    """Write incidents and decisions as NDJSON, newest incident first.

    Decisions are the router's choices and the answers to reviews.
    """
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", index):
        raise BadInput("--index takes lower-case letters and digits, then also . _ and -")
    period = read_period(since, until)
    encode = partial(as_bulk, index=index) if form == "elasticsearch" else as_line
    with whole_file(output) as sink:
        written = asyncio.run(_export(sink, encode, only, *period, mask=mask))
    counts = (f"{count:,} {kind}{'' if count == 1 else 's'}" for kind, count in written.items())
    click.echo(f"Exported {' and '.join(counts) or 'nothing: no incident fits'}.", err=True)


async def _export(
    sink: BinaryIO,
    encode: Callable[[Document], bytes],
    only: str | None,
    since: float | None,
    until: float | None,
    *,
    mask: bool,
) -> Counter[str]:
    written: Counter[str] = Counter()
    settings = connected_settings()
    async with aclosing(Database(settings)) as database:
        async for incident in stored_incidents(IncidentReader(database), (), since, until):
            for document in documents(incident):
                if only in (None, f"{document['type']}s"):
                    sink.write(encode(settings.mask.within(document) if mask else document))
                    written[document["type"]] += 1
    sink.flush()
    return written
