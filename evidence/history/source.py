"""Recalls what people confirmed to be behind similar incidents."""

from typing import TYPE_CHECKING, Self

from domain.findings import Evidence
from domain.incidents import Subject, reading_limit
from domain.limits import Match, is_within, may_share
from evidence.history.past_causes import recalled, terms_of
from evidence.source import EvidenceSource
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.sources import Sources
    from infra.store.causes import Causes


class HistorySource(EvidenceSource):
    name = "history"
    is_common = True

    def __init__(self, causes: "Causes", matches: list[Match]) -> None:
        self._matches = matches
        self._causes = causes

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        if sources.database is None:
            return None
        from infra.store.causes import Causes

        return cls(Causes(sources.database, settings), settings.access_matches)

    async def applies(self, subject: Subject) -> bool:
        return await self._causes.exist()

    async def gather(self, subject: Subject) -> Evidence:
        candidates = await self._causes.sharing(terms_of(subject["title"], subject["labels"]))
        candidates = [
            cause
            for cause in candidates
            if may_share(self._matches, cause["labels"], subject["labels"])
            and is_within(reading_limit(subject), cause["labels"])
        ]
        return Evidence(findings=recalled(subject, candidates), unchecked=[])
