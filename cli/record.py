"""`tocsin record`: an incident's bundle, from the configured sources."""

import asyncio
from contextlib import aclosing
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from cli import printing
from cli.connecting import connected_settings
from cli.options import incident_id
from cli.output import whole_file
from domain.clock import stamp
from domain.findings import Unchecked, note_of
from evidence.sources import Sources
from incidents.recording import record_sources, write_incident
from incidents.stores import open_stores
from infra.archives import pack, unpack
from infra.bundle_folder import BundleFolder
from infra.settings import Settings


@click.command("record")
@incident_id
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(incident_id: str, file: Path) -> None:
    """Write the bundle of incident ID to FILE, a .tar.gz, with secrets masked.

    It holds what a worker kept in `bundles.dir`. Otherwise it holds what the sources have now, so
    record an incident before it is mended.
    """
    settings, console = connected_settings(), printing.terminal(stderr=True)
    with whole_file(file) as sink, TemporaryDirectory(prefix="tocsin-bundle-") as scratch:
        gaps = asyncio.run(_record(settings, incident_id, folder := Path(scratch)))
        parts = ", ".join(sorted(part.name for part in folder.iterdir()))
        pack(folder, sink)
    for gap in gaps:
        console.print(printing.one_line(f"Left out: {settings.mask(note_of(gap))}", "yellow"))
    console.print(printing.one_line(f"Wrote {file}: {parts}."))


async def _record(settings: Settings, incident_id: str, into: Path) -> list[Unchecked]:
    async with (
        open_stores(settings) as stores,
        aclosing(Sources(settings, stores.database)) as sources,
    ):
        subject = (await stores.incidents.record(incident_id)).subject()
        folder = settings.bundles.dir
        if folder and (kept := BundleFolder(folder).latest(subject["incident_id"])):
            unpack(kept, into)
            return []
        findings = (await stores.incidents.get(incident_id))["findings"]
        subject["recorded_at"] = max(stamp(), subject["started_at"])
        write_incident(settings, subject, into)
        return await record_sources(settings, sources, subject, findings, into)
