"""Proves which loader damaged a table, by comparing it with its source files.

A worker imports only these classes; DuckDB and the drivers are loaded in child processes.
"""

from evidence.warehouse.warehouse import Warehouse
from evidence.warehouse.warehouses import Warehouses

__all__ = ["Warehouse", "Warehouses"]
