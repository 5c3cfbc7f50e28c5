"""The evidence sources of one process. A new source, and its tools, are added here."""

from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from domain.incidents import Subject
from evidence.tools import Tool
from infra.settings import Settings

if TYPE_CHECKING:
    from evidence.mcp import McpServers
    from evidence.runbooks import Runbooks
    from evidence.services.services import Services
    from evidence.warehouse import Warehouses
    from infra.store.database import Database


class Sources:
    """Each source is imported and built on first use: an unused one costs no time or memory."""

    def __init__(self, settings: Settings, database: "Database | None" = None) -> None:
        self._settings = settings
        self._database = database
        self._open = AsyncExitStack()

    @cached_property
    def runbooks(self) -> "Runbooks":
        from evidence.runbooks import Runbooks

        return Runbooks(self._settings)

    @cached_property
    def warehouses(self) -> "Warehouses":
        from evidence.warehouse import Warehouses

        warehouses = Warehouses(self._settings)
        self._open.push_async_callback(warehouses.aclose)
        return warehouses

    @cached_property
    def services(self) -> "Services":
        from evidence.services.services import Services

        services = Services(self._settings, self._database)
        self._open.push_async_callback(services.aclose)
        return services

    @cached_property
    def mcp(self) -> "McpServers":
        from evidence.mcp import McpServers

        servers = McpServers(self._settings)
        self._open.push_async_callback(servers.aclose)
        return servers

    def load(self) -> None:
        """Build the configured sources now, so that no import stalls a running event loop."""
        settings = self._settings
        _ = self.runbooks, self.services
        _ = settings.warehouses and self.warehouses, settings.mcp and self.mcp

    def tools(self, subject: Subject) -> list[Tool]:
        """The built-in tools that can answer something under these settings."""
        return [
            *self.runbooks.tools(),
            *(self.warehouses.tools(subject) if self._settings.warehouses else []),
            *self.services.tools(subject),
        ]

    async def aclose(self) -> None:
        await self._open.aclose()
