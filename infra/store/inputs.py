"""Input from outside. It is stored beside the run, and the lease holder applies it (G2)."""

from secrets import token_hex
from typing import Any

import orjson

from domain.clock import stamp
from domain.limits import Limit
from domain.reviews import Decision
from infra.settings import Settings
from infra.store.database import Database
from infra.store.ids import checked_id, no_such_incident
from infra.store.lifetimes import lifetimes
from infra.store.records import read_decision


class Inputs:
    """All but `decide` return None when done, or the word that says why not, often a status."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    async def decide(
        self, incident_id: str, review_id: str, verdict: str, by: str, given: dict[str, Any]
    ) -> Decision | None:
        """The decision that stands, which may be an earlier one; None for an unknown review."""
        decision = {"decision": verdict, "by": by, "given": orjson.dumps(given).decode()}
        stored = await self._database.call(
            "decide", id=checked_id(incident_id), review=review_id, decision=decision
        )
        return read_decision(stored) if stored else None

    async def add_message(
        self, incident_id: str, text: str, by: str, limit: Limit | None = None
    ) -> str | None:
        return await self._add_turn(incident_id, "message", text, by, limit)

    async def propose_again(self, incident_id: str, action_id: str, by: str) -> str | None:
        return await self._add_turn(incident_id, "propose_again", action_id, by)

    async def detach(self, incident_id: str, by: str) -> str | None:
        return await self._ask("outage_detach", incident_id, by=by)

    async def _add_turn(
        self, incident_id: str, kind: str, text: str, by: str, limit: Limit | None = None
    ) -> str | None:
        turn = orjson.dumps(
            {"kind": kind, "text": text, "by": by, "id": token_hex(8), "at": stamp()}
            | ({"limit": limit} if limit else {})
        )
        most = self._settings.incidents.max_messages
        return await self._ask("message", incident_id, by=by, turn=turn.decode(), most=most)

    async def cancel(self, incident_id: str, by: str) -> str | None:
        return await self._ask("cancel", incident_id, by=by, **lifetimes(self._settings))

    async def retry(self, incident_id: str, by: str) -> str | None:
        return await self._ask("retry", incident_id, by=by, request=token_hex(8))

    async def resolve(self, incident_id: str, by: str) -> None:
        cursor, spans = None, lifetimes(self._settings)
        while cursor != "0":
            cursor = await self._ask("resolve", incident_id, by=by, cursor=cursor or "0", **spans)

    async def _ask(self, script: str, incident_id: str, **named: Any) -> str | None:
        word: bytes = await self._database.call(script, id=checked_id(incident_id), **named)
        if word == b"missing":
            raise no_such_incident(incident_id)
        return None if word == b"done" else word.decode()
