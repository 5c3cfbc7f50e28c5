"""Chooses the databases that may bear on an alert, and takes their snapshots."""

import asyncio
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from domain.errors import BadInput
from domain.incidents import Subject
from domain.labels import service_named
from domain.names import is_named_for, key_of
from domain.text import decoded
from domain.wording import counted
from evidence.checks import CheckResult
from evidence.databases.findings import Seen, alerted_databases, with_callees
from infra.databases.reader import DatabaseReader
from infra.databases.snapshot import Snapshot
from infra.settings import Settings

# Where the settings do not say who calls a database, its sessions may. So many are asked.
_MOST_SEARCHED = 8
_STORED = TypeAdapter(dict[str, Seen])


class Survey:
    async def look(self, subject: Subject, troubled: list[str]) -> dict[str, Seen]:
        """By name. Raises BadInput."""
        raise NotImplementedError

    async def check(self) -> list[CheckResult]:
        return []


class LiveSurvey(Survey):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._readers = {
            name: DatabaseReader(name, own, settings.mask)
            for name, own in settings.databases.items()
        }

    async def look(self, subject: Subject, troubled: list[str]) -> dict[str, Seen]:
        settings = self._settings
        alerted = alerted_databases(subject, settings.databases)
        if alerted:
            scraped = service_named(subject["labels"], settings.services.labels)
            services, names = {key_of(scraped)} - {""}, alerted
        else:
            services = with_callees(troubled, settings)
            known = [n for n in self._readers if any(is_named_for(n, s) for s in services)]
            others = [name for name in self._readers if services and name not in known]
            names = [*known, *others[:_MOST_SEARCHED]]
        calls = [(key_of(k), key_of(v)) for k, vs in settings.services.calls.items() for v in vs]
        snapshots = await asyncio.gather(*(self._readers[name].snapshot() for name in names))
        return {
            name: Seen(
                snapshot=snapshot,
                is_alerted=name in alerted,
                services=sorted(services),
                callers=sorted(one for one in services if (one, key_of(name)) in calls),
            )
            for name, snapshot in zip(names, snapshots, strict=True)
        }

    async def check(self) -> list[CheckResult]:
        snapshots = await asyncio.gather(*(one.snapshot() for one in self._readers.values()))
        return list(map(_checked, self._readers, snapshots))


class RecordedSurvey(Survey):
    def __init__(self, file: Path) -> None:
        self._file = file

    async def look(self, subject: Subject, troubled: list[str]) -> dict[str, Seen]:
        try:
            seen = _STORED.validate_json(decoded(await asyncio.to_thread(self._file.read_bytes)))
        except OSError as error:
            raise BadInput(f"{self._file.name} cannot be read: {error.strerror}") from None
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))[:80]
            raise BadInput(f"{self._file.name} cannot be read: {place} {first['msg']}") from None
        return {name: one for name, one in seen.items() if troubled or one.is_alerted}


def write_survey(seen: dict[str, Seen], file: Path) -> None:
    file.write_bytes(_STORED.dump_json(seen, exclude_defaults=True))


def _checked(name: str, snapshot: Snapshot) -> CheckResult:
    section = f"databases.{name}"
    if snapshot.failure:
        mend = f"Check {section}.url, and that the server runs."
        return CheckResult(section, "fail", snapshot.error, mend)
    if snapshot.hidden:
        mend = "Give its login that right."
        return CheckResult(section, "warn", f"cannot see {'; '.join(snapshot.hidden)}", mend)
    return CheckResult(section, "ok", counted(len(snapshot.sessions), "session"))
