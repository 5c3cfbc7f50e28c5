"""Loki's range query, for log lines."""

from typing import Any

from evidence.json_client import JsonClient
from infra.settings.services import LokiSettings


class Loki(JsonClient):
    def __init__(self, settings: LokiSettings) -> None:
        super().__init__("Loki", "loki", settings)

    async def latest(
        self, query: str, start: float, end: float, limit: int, deadline: float
    ) -> list[tuple[float, str]]:
        """The last `limit` lines before `end`, oldest first, each with its Unix time."""
        parameters = {
            "query": query,
            "start": int(start) * 10**9,
            "end": int(end) * 10**9,
            "limit": limit,
            "direction": "backward",
        }
        return (await self.ask("/loki/api/v1/query_range", parameters, deadline, _merged))[-limit:]


def _merged(data: dict[str, Any]) -> list[tuple[float, str]]:
    # Each stream is sorted by itself, and an entry may carry metadata as a third item.
    entries = (entry for stream in data["result"] for entry in stream["values"])
    return [(nanos / 1e9, line) for nanos, line in sorted((int(e[0]), str(e[1])) for e in entries)]
