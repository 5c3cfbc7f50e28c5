"""Runs the real graph in this process: no Redis, no action and no notification."""

import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

from domain.clock import stamp
from domain.incidents import Incident, Subject, Turn
from domain.reports import Route
from domain.usage import Usage
from evidence.bundle import Bundle
from evidence.findings import unchecked
from evidence.sources import Sources
from graphs.context import OfflineContext
from graphs.investigation import build_flow
from infra.models import Models
from infra.models.ledger import Allowance, MemoryLedger
from infra.settings import Settings


class OfflineRunner:
    """All its runs share one allowance, by default that of a day."""

    def __init__(self, settings: Settings, allowance: Allowance | None = None) -> None:
        self.allowance = allowance or Allowance.of_a_day(settings.budget)
        self.flow = build_flow()
        self._settings = settings.model_copy(update={"actions": {}})
        self._models = Models(settings)

    @asynccontextmanager
    async def context(
        self, bundle: Bundle | None, route: Route | None = None
    ) -> AsyncIterator[OfflineContext]:
        """With no bundle, the sources are the live ones.

        With no route, only models that the settings name are called: a key that happens to be
        in the shell is no consent to send evidence away.
        """
        # An MCP server tells of the present, which a recorded incident must not be judged by.
        settings = self._settings.model_copy(update={"mcp": {}} if bundle else {})
        if route is None:
            settings = settings.model_copy(update={"models": settings.models.if_named()})
        ledger = MemoryLedger(settings.budget, self.allowance)
        async with aclosing(Sources(settings, bundle=bundle)) as sources:
            yield OfflineContext(settings, sources, lambda *_: None, ledger, self._models)

    async def investigate(
        self, subject: Subject, bundle: Bundle | None, route: Route | None = None
    ) -> Incident:
        """By `route`, or else by the router's policy."""
        began = stamp()
        state, usage = await self.run(subject, bundle, route)
        return _incident(state, usage, began)

    async def run(
        self, subject: Subject, bundle: Bundle | None, route: Route | None = None
    ) -> tuple[Mapping[str, Any], Usage]:
        """The graph's final state, and what it took."""
        start: dict[str, Any] = {
            "subject": self._settings.alert_mask(subject),
            "turn": Turn(number=0, kind="open"),
            "effects": False,
            "forced_route": route,
            "unchecked": [
                unchecked("bundle", path, self._settings.mask(f"{path} was not read: {reason}"))
                for path, reason in (bundle.unread if bundle else {}).items()
            ],
        }
        if bundle and (kept := bundle.evidence):
            start |= {**kept, "unchecked": [*kept["unchecked"], *start["unchecked"]]}
        async with self.context(bundle, route) as context:
            state = await self.flow.run(start, context)
            return state, context.ledger.usage

    async def aclose(self) -> None:
        await self._models.aclose()


def _incident(state: Mapping[str, Any], usage: Usage, began: str) -> Incident:
    subject: Subject = state["subject"]
    return Incident(
        id=subject["incident_id"],
        title=subject["title"],
        description=subject["description"],
        labels=subject["labels"],
        trace_id=secrets.token_hex(16),
        created_at=began,
        updated_at=(ended := stamp()),
        ended_at=ended,
        alert_count=subject["alert_count"],
        firing_count=subject.get("firing_count", subject["alert_count"]),
        repeats=0,
        alerts=subject["alerts"],
        severity=subject["severity"],
        status="completed",
        error=None,
        alert_status="firing",
        resolved_at=None,
        asked=subject["asked"],
        risk=state["risk"],
        route=state.get("route"),
        final_route=state.get("final_route"),
        decisions=state.get("decisions", []),
        findings=state.get("findings", []),
        report=state["report"],
        review=None,
        reviews=[],
        actions=[],
        messages=[],
        usage=usage,
        variant=None,
        forked_from=None,
        forked_by=None,
        linked=[],
        part_of=None,
        members=[],
        feedback=None,
        outcome=None,
        deliveries=[],
    )
