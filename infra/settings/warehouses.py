"""Warehouses, their source files and the checks scheduled on them."""

from infra.settings.section import Section


class WarehouseSettings(Section):
    pass


class ScheduleSettings(Section):
    pass
