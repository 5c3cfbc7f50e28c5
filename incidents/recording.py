"""Has each source write an incident's raw material into a bundle's folder."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from domain.diagnosis import Claim
from domain.errors import TocsinError
from domain.findings import Finding, Unchecked, current
from domain.incidents import Subject
from evidence.source import EvidenceSource
from evidence.sources import Sources
from infra.settings import Settings


async def record_sources(
    settings: Settings, sources: Sources, subject: Subject, findings: Iterable[Finding], into: Path
) -> list[Unchecked]:
    """Returns what was left out. A source that fails costs the bundle only its own part."""
    suspects: list[Claim] = [one["claim"] for one in current(findings) if "claim" in one]

    async def record(source: EvidenceSource) -> list[Unchecked]:
        try:
            return await source.record(subject, suspects, into)
        except TocsinError as error:
            reason = settings.mask(str(error))
        except Exception as error:  # noqa: BLE001
            reason = f"recording failed: {settings.mask.error(error)}"
        return [Unchecked(id=f"{source.name}-failed", source=source.name, reason=reason)]

    return [gap for gaps in await asyncio.gather(*map(record, sources.all)) for gap in gaps]
