"""A client for Jaeger, with the call graph that Jaeger derives."""

import time
from typing import Any

from domain.wording import counted
from evidence.checks import CheckResult
from evidence.json_client import JsonClient
from infra.settings.services import ServerSettings

_DAY_MILLIS = 86_400_000
_FRESH_SECONDS = 300


class Jaeger(JsonClient):
    def __init__(self, settings: ServerSettings, section: str = "services.jaeger") -> None:
        super().__init__("Jaeger", section, settings, envelope=None)
        self._calls: list[tuple[str, str]] = []
        self._fresh_until = 0.0

    async def calls(self) -> list[tuple[str, str]]:
        """Caller and callee, over two days: most storage backends derive them once a day."""
        if time.monotonic() >= self._fresh_until or not self._calls:
            parameters = {"endTs": (int(time.time()) + 1) * 1000, "lookback": 2 * _DAY_MILLIS}
            self._calls = await self.ask("/api/dependencies", parameters, self.deadline(), _calls)
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        return self._calls

    async def check(self) -> list[CheckResult]:
        if calls := await self.calls():
            return [CheckResult("services.jaeger", "ok", f"knows {counted(len(calls), 'call')}")]
        mend = "Run Jaeger's dependency job, or list the calls under services.calls."
        return [CheckResult("services.jaeger", "warn", "answers, but knows of no calls", mend)]


def _calls(answer: Any) -> list[tuple[str, str]]:
    return [(str(call["parent"]), str(call["child"])) for call in answer["data"] or ()]
