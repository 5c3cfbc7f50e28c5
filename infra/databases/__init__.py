"""Reads what a PostgreSQL, MySQL or Redis server is doing. Nothing here writes."""
