"""The configured warehouses, by name."""

from typing import TYPE_CHECKING

from domain.errors import BadInput
from evidence.warehouse.processes import Processes
from evidence.warehouse.tools import warehouse_tools
from evidence.warehouse.warehouse import Warehouse

if TYPE_CHECKING:
    from domain.incidents import Subject
    from evidence.tools import Tool
    from infra.settings import Settings


class Warehouses:
    def __init__(self, settings: "Settings") -> None:
        self._processes = Processes()
        self._all = {
            name: Warehouse(name, values, self._processes)
            for name, values in settings.warehouses.items()
        }

    def named(self, name: str | None) -> Warehouse:
        """With no name: the only one, or the one called main."""
        if not self._all:
            raise BadInput("no warehouse is configured; add [warehouses.main] to the settings")
        if len(self._all) == 1 and not name:
            return next(iter(self._all.values()))
        if (name or "main") not in self._all:
            problem = f"there is no warehouse {name}" if name else "no warehouse is named"
            raise BadInput(f"{problem}; the settings have {', '.join(self._all)}")
        return self._all[name or "main"]

    def tools(self, subject: "Subject") -> list["Tool"]:
        return warehouse_tools(self.named, list(self._all), subject["labels"])

    async def aclose(self) -> None:
        await self._processes.aclose()
