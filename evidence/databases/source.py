"""The databases in the settings, read live or from a bundle."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from domain.diagnosis import Claim
from domain.errors import BadInput
from domain.findings import Evidence, Unchecked
from domain.incidents import Subject
from domain.names import key_of
from domain.places import level_of, values_here
from evidence.checks import CheckResult
from evidence.findings import merged, not_checked
from evidence.mentions import Mention, services_in
from evidence.scope import AlertScope
from evidence.source import EvidenceSource
from evidence.tools import Tool, as_result, name_argument, text_parameters
from infra.settings import Settings
from infra.settings.section import matches

if TYPE_CHECKING:
    from evidence.databases.findings import Seen
    from evidence.databases.survey import Survey
    from evidence.sources import Sources

_FILE = "databases.json"
# What a database can do to those that use it.
_CLIENTS_FAULTS = ("errors", "slow", "down", "crash", "connections", "lock", "read_only", "other")


class DatabaseSource(EvidenceSource):
    name = "databases"
    reads_state = True

    def __init__(self, settings: Settings, survey: "Survey") -> None:
        self._settings = settings
        self._survey = survey

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        file = sources.bundle and sources.bundle.part(_FILE)
        if not (file if sources.bundle else settings.databases):
            return None
        from evidence.databases.survey import LiveSurvey, RecordedSurvey

        return cls(settings, RecordedSurvey(file) if file else LiveSurvey(settings))

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        return {"service"}

    async def gather(self, subject: Subject) -> Evidence:
        scope = AlertScope.of(subject, self._settings)
        # No lock explains a full disk or an old certificate.
        is_felt = scope.names_symptom or subject["asked"]
        return await self._look(subject, [scope.service] if scope.service and is_felt else [])

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        if not suspect["component"] or suspect["kind"] not in _CLIENTS_FAULTS:
            return merged()
        # With the alerted service, so that a second finding of one fault claims no less.
        return await self._look(subject, [suspect["component"], *self._alerted(subject)])

    def _alerted(self, subject: Subject) -> list[str]:
        """The alerted service and, of a pool's alert, the user whose clients wait."""
        scope = AlertScope.of(subject, self._settings)
        return [*filter(None, [scope.service, None if scope.limit else scope.labels.get("user")])]

    async def _look(self, subject: Subject, troubled: list[str]) -> Evidence:
        from evidence.databases.findings import evidence_of

        try:
            seen = await self._seen(subject, troubled)
        except BadInput as error:
            return not_checked(self.name, "bundle", error)
        return merged(*(evidence_of(name, one, subject) for name, one in seen.items()))

    async def _seen(self, subject: Subject, troubled: list[str]) -> dict[str, "Seen"]:
        """Without those whose `match` says that they are in another place than the alert."""
        spelt, elsewhere = {}, set()
        for name, own in self._settings.databases.items():
            for label, test in (own.match or {}).items():
                values = values_here(subject["labels"], label) if level_of(label) else []
                fitting = [one for one in values if matches({label: test}, {label: one}, "low")]
                if fitting:
                    spelt[label] = fitting[0]
                # A service may well use a database in another namespace.
                elif values and level_of(label) != "namespace":
                    elsewhere.add(name)
        about = subject.copy()
        about["labels"] = {**subject["labels"], **spelt}
        seen = await self._survey.look(about, troubled)
        return {name: one for name, one in seen.items() if name not in elsewhere}

    async def recognise(self, question: str) -> list[Mention]:
        return services_in(question, self._settings.databases)

    def tools(self, subject: Subject) -> list[Tool]:
        names = {key_of(name): name for name in self._settings.databases}

        async def run(arguments: dict[str, Any]) -> str:
            if (name := names.get(key_of(name_argument(arguments, "database")))) is None:
                raise BadInput(f"the databases are {', '.join(names.values())}")
            return as_result(await self._look(subject, [name]))

        description = f"Locks, connections and replication of {', '.join([*names.values()][:10])}."
        return (
            [Tool("check_database", description, text_parameters("database"), run)] if names else []
        )

    async def check(self) -> list[CheckResult]:
        return await self._survey.check()

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        from evidence.databases.survey import write_survey

        troubled = [*self._alerted(subject), *(suspect["component"] for suspect in suspects)]
        if seen := await self._seen(subject, list(filter(None, troubled))):
            await asyncio.to_thread(write_survey, seen, into / _FILE)
        return []
