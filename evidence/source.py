"""What the graph, the investigator, the doctor and the recorder ask of an evidence source."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from domain.diagnosis import DATA_KINDS, Claim
from domain.findings import Evidence, Unchecked
from domain.incidents import Subject
from evidence.checks import CheckResult
from evidence.findings import merged
from evidence.mentions import Mention
from evidence.recheck import FaultState, Recheck, in_present_state
from evidence.tools import Tool
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.scope import AlertScope
    from evidence.sources import Sources


class EvidenceSource:
    """One for each process, shared by its incidents. Override what the source can do.

    Every command that builds the graph imports a source's module, so slow imports belong in
    `configured`. What cannot be read comes back as `unchecked`, never as clean.
    """

    # The name of its node in the graph, and so part of the stored format.
    name: ClassVar[str]
    # It holds nothing that a limited asker may not see, or sees to that itself.
    is_common: ClassVar[bool] = False
    # It tells how things are now, so a fault that it no longer finds has cleared.
    reads_state: ClassVar[bool] = False

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        """None if it is switched off. With `sources.bundle`, it reads that and nothing live."""
        raise NotImplementedError

    def keeps_to(self, labels: Mapping[str, str]) -> set[str]:
        """The levels of place, and of `service`, `table` and `warehouse`, that bound its reading.

        A limited asker's questions reach it only if these cover the limit.
        """
        return set()

    async def applies(self, subject: Subject) -> bool:
        """Whether to gather for this subject. It is asked of every incident, so keep it quick."""
        return True

    async def gather(self, subject: Subject) -> Evidence:
        return merged()

    async def follow(self, subject: Subject, suspect: Claim) -> Evidence:
        """Take a closer look at a component that some source suspects, or at its dependency.

        It is asked whether or not the source applied. Leave out what `gather` has covered.
        """
        return merged()

    async def recheck(self, asked: Recheck) -> FaultState:
        """Whether a fault that it found is still there. It may raise SourceUnavailable."""
        return await in_present_state(self, asked) if self.reads_state else "unknown"

    async def calls(self, scope: "AlertScope") -> list[tuple[str, str]]:
        """The callers and callees that it sees around the alert, for other sources to use."""
        return []

    async def container_log(
        self, scope: "AlertScope", workload: str, pod: str, container: str
    ) -> str | None:
        """Its last lines up to the scope's end, dated and not masked, for other sources to use.

        None if the source has no logs of that workload. It may raise SourceUnavailable.
        """
        return None

    async def recognise(self, question: str) -> list[Mention]:
        """Those of its own names that a question holds: `mentions_in(question, names)`.

        Their labels become the subject's, and `gather` goes on as for an alert. It may raise
        SourceUnavailable.
        """
        return []

    async def origin(self, subject: Subject) -> Evidence:
        """Where the subject comes from, for a person who asks that."""
        return merged()

    def tools(self, subject: Subject) -> list[Tool]:
        return []

    def bears_on(self, suspect: Claim) -> bool:
        """Whether the specialist who looks into this suspect gets the source's tools."""
        return suspect["kind"] not in DATA_KINDS

    async def check(self) -> list[CheckResult]:
        """For `tocsin doctor`."""
        return []

    async def record(self, subject: Subject, suspects: list[Claim], into: Path) -> list[Unchecked]:
        """Write its raw material, masked, into a bundle's folder. Returns what it left out."""
        return []

    async def aclose(self) -> None:
        return None
