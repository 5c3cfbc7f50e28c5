"""What the logs source asks of a server that stores logs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from evidence.checks import CheckResult
from evidence.logtext.events import Line


@dataclass(frozen=True)
class LogQuery:
    # The alert's, which say in which cluster and namespace to look.
    labels: Mapping[str, str]
    service: str
    # With these, one container's lines in place of the whole service's.
    pod: str | None = None
    container: str | None = None
    # Only lines that hold this text, in any case.
    containing: str = ""
    # Lines for each period. Default: the store's own setting.
    most: int | None = None
    # Levels of place that a line must be known to share with the labels.
    required: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Page:
    """The latest lines of a period."""

    # Each writer's lines, oldest first. They stay apart so that stack traces stay whole.
    streams: list[list[Line]]
    # Whether a limit left earlier lines out.
    is_cut: bool


class LogStore(Protocol):
    async def pages(self, query: LogQuery, periods: Sequence[tuple[float, float]]) -> list[Page]:
        """One for each period, which runs up to its end. Raises SourceUnavailable."""

    async def check(self) -> list[CheckResult]: ...

    async def aclose(self) -> None: ...
