"""The runbook folder as a source. Its search is the subgraph in `graphs/gather/runbooks.py`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Self

from domain.incidents import Subject
from domain.wording import counted, listed
from evidence.checks import CheckResult, guarded
from evidence.runbooks.folder import Folder
from evidence.runbooks.library import Runbooks
from evidence.source import EvidenceSource
from evidence.tools import Tool
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.sources import Sources


class RunbookSource(EvidenceSource):
    name = "runbooks"
    is_common = True

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.library = Runbooks(settings)
        self._folder = folder

    @classmethod
    def configured(cls, settings: Settings, sources: "Sources") -> Self | None:
        return cls(settings, settings.runbooks.dir) if settings.runbooks.dir else None

    def tools(self, subject: Subject) -> list[Tool]:
        return self.library.tools()

    async def check(self) -> list[CheckResult]:
        mend = "Point runbooks.dir at a folder of Markdown; it counts from the settings file."
        return await guarded(self.name, asyncio.to_thread(self._check_folder), mend)

    def _check_folder(self) -> list[CheckResult]:
        contents = Folder(self._folder).scan()
        detail = f"{counted(len(contents.runbooks), 'runbook')} in {self._folder}"
        if contents.problems:
            mend = "Save these files as readable text, or remove them."
            return [CheckResult(self.name, "warn", f"{detail}; {listed(contents.problems)}", mend)]
        if not contents.runbooks:
            return [CheckResult(self.name, "warn", detail, "Add files that end in .md.")]
        return [CheckResult(self.name, "ok", detail)]
