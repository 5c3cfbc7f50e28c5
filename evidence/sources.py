"""The registry of evidence sources, and those of one process."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from domain.incidents import Subject
from evidence.alert.source import AlertSource
from evidence.bundle import Bundle
from evidence.changes.source import ChangeSource
from evidence.confinement import Confined
from evidence.databases.source import DatabaseSource
from evidence.history.source import HistorySource
from evidence.kubernetes.pod_source import PodSource
from evidence.kubernetes.source import ClusterSource
from evidence.logs.source import LogSource
from evidence.metrics.source import MetricSource
from evidence.runbooks.source import RunbookSource
from evidence.source import EvidenceSource
from evidence.tools import Tool
from evidence.traces.source import TraceSource
from evidence.warehouse.source import DataSource
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.mcp import McpServers
    from infra.store.database import Database

# The graph, the toolbox, the doctor, the recorder and the console all walk this.
SOURCES: tuple[type[EvidenceSource], ...] = (
    RunbookSource,
    DataSource,
    AlertSource,
    MetricSource,
    TraceSource,
    ClusterSource,
    PodSource,
    LogSource,
    DatabaseSource,
    ChangeSource,
    HistorySource,
)


class _Client(Protocol):
    async def aclose(self) -> None: ...


Source = TypeVar("Source", bound=EvidenceSource)
Client = TypeVar("Client", bound=_Client)


class Sources:
    """Each source is built on first use: an unused one costs no time or memory."""

    def __init__(
        self, settings: Settings, database: "Database | None" = None, bundle: Bundle | None = None
    ) -> None:
        self.database = database
        self.bundle = bundle
        self._settings = settings
        self._built: dict[type[EvidenceSource], EvidenceSource | None] = {}
        self._shared: dict[str, Any] = {}
        self._open = AsyncExitStack()

    def get(self, kind: type[Source]) -> Source | None:
        """None if that source is switched off."""
        if kind not in self._built:
            source = self._built[kind] = kind.configured(self._settings, self)
            if source:
                self._open.push_async_callback(source.aclose)
        return cast(Source | None, self._built[kind])

    def __getitem__(self, kind: type[Source]) -> Source:
        if (source := self.get(kind)) is None:
            raise LookupError(f"the {kind.name} source is not configured")
        return source

    @property
    def all(self) -> list[EvidenceSource]:
        """Those that are configured, in the registry's order. They keep to a subject's limit."""
        built = filter(None, map(self.get, SOURCES))
        return [cast(EvidenceSource, Confined(source)) for source in built]

    @property
    def gathering(self) -> list[EvidenceSource]:
        """Those to gather from: none, where a bundle has kept what they found."""
        return [] if self.bundle and self.bundle.evidence else self.all

    def shared(self, key: str, build: Callable[[], Client]) -> Client:
        """A client that several sources use, so that its limits hold for them together."""
        if key not in self._shared:
            client = self._shared[key] = build()
            self._open.push_async_callback(client.aclose)
        return cast(Client, self._shared[key])

    @property
    def mcp(self) -> "McpServers":
        from evidence.mcp import McpServers

        return self.shared("mcp", lambda: McpServers(self._settings))

    def load(self) -> None:
        """Build the configured sources now, so that no import stalls a running event loop."""
        _ = self.all, self._settings.mcp and self.mcp

    def tools(self, subject: Subject) -> list[Tool]:
        """The built-in tools that can answer something under these settings."""
        return [tool for source in self.all for tool in source.tools(subject)]

    async def aclose(self) -> None:
        await self._open.aclose()
