"""Where spans are read from: the same for Jaeger, Tempo and a bundle."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from urllib.parse import quote

from domain.errors import SourceUnavailable
from evidence.scope import AlertScope
from evidence.traces.spans import Span
from infra.settings.services import TraceSettings

# A search returns the newest traces of its window, or any, so the baseline is asked for in slices.
# They end at these parts of it before the alert, closer together where the onset is likeliest.
_SLICE_ENDS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 32, 1 / 128)
# Asked for when the alert names no service.
_MOST_SERVICES = 4


@dataclass
class Sample:
    spans: list[Span]
    # Why parts of it are missing.
    gaps: list[str] = field(default_factory=list)


class TraceStore:
    async def sample(
        self, scope: AlertScope, service: str | None, only: Mapping[str, str]
    ) -> Sample:
        """Whole traces from around the alert. A store that limits them searches for `only` these
        attributes. Raises SourceUnavailable or BadInput."""
        raise NotImplementedError

    def link(self, trace: str) -> str | None:
        return None

    async def services(self) -> list[str]:
        raise NotImplementedError

    async def aclose(self) -> None:
        return None


class SearchedStore(TraceStore):
    """A server that finds a service's traces by time."""

    # Exporters send in batches. A younger trace still lacks spans, and would look cut short.
    delay = 10

    def __init__(self, settings: TraceSettings) -> None:
        self._settings = settings

    def link(self, trace: str) -> str | None:
        return self._settings.link(quote(trace, safe=""))

    async def entry_services(self) -> list[str]:
        """Those at the edge of the system, or all if that is not known."""
        return await self.services()

    async def search(
        self,
        service: str,
        only: Mapping[str, str],
        start: int,
        end: int,
        limit: int,
        deadline: float,
    ) -> list[Span]:
        raise NotImplementedError

    async def sample(
        self, scope: AlertScope, service: str | None, only: Mapping[str, str]
    ) -> Sample:
        deadline = asyncio.get_running_loop().time() + self._settings.timeout
        services = [service] if service else (await self.entry_services())[:_MOST_SERVICES]
        searches = [(name, *window) for window in _windows(scope, self.delay) for name in services]
        limit = max(1, self._settings.max_traces // max(1, len(searches)))
        sample = Sample([])

        async def search(name: str, start: int, end: int) -> None:
            try:
                sample.spans.extend(await self.search(name, only, start, end, limit, deadline))
            except SourceUnavailable as error:
                sample.gaps.append(str(error))

        await asyncio.gather(*(search(*one) for one in searches))
        if sample.gaps and not sample.spans:
            raise SourceUnavailable(sample.gaps[0])
        return sample


def _windows(scope: AlertScope, delay: float) -> Sequence[tuple[int, int]]:
    """In whole seconds, so that the incidents of a storm ask the very same questions."""
    end = min(scope.end, scope.now - delay) // 5 * 5
    at = min(scope.at, end)
    edges = [at - (scope.at - scope.start) * part for part in _SLICE_ENDS]
    edges += [at + (end - at) * part for part in (0, 1 / 3, 2 / 3, 1)]
    # The newest first: they are the ones that cannot be done without.
    return list(pairwise(sorted({max(1, int(edge)) for edge in edges})))[::-1]
