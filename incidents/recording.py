"""Has each source write an incident's raw material into a bundle's folder."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter
from tzlocal import get_localzone_name

from domain.diagnosis import Claim
from domain.errors import TocsinError
from domain.findings import Finding, Unchecked, current
from domain.incidents import Subject
from evidence.bundle import INCIDENT
from evidence.source import EvidenceSource
from evidence.sources import Sources
from infra.settings import Settings
from infra.settings.section import Zone


def write_incident(settings: Settings, subject: Subject, into: Path) -> None:
    kept = ("title", "description", "severity", "labels", "started_at", "recorded_at")
    fields = {name: value for name, value in subject.items() if name in kept}
    fields |= {"question": subject["asked"], "alert_count": subject["alert_count"]}
    # A machine may have a zone with no name. The recorded logs have their times in UTC anyway.
    with suppress(LookupError, ValueError):
        fields["timezone"] = TypeAdapter(Zone).validate_python(get_localzone_name())
    document = settings.mask.within(fields | {"alerts": subject["alerts"]})
    (into / INCIDENT).write_text(json.dumps(document, indent=2))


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
