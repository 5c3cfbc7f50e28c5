"""Proves which loader damaged a table, by comparing it with its source files.

A worker imports only this front; DuckDB and the drivers are loaded in child processes.
"""

from evidence.warehouse.warehouses import Warehouse, Warehouses

__all__ = ["Warehouse", "Warehouses"]
