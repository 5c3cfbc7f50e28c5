"""Proves which loader damaged a table, by comparing it with its source files.

DuckDB and the drivers are loaded only in child processes. This module imports nothing, since each
child would pay for it as it starts.
"""
