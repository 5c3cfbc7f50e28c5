"""What readers learn of a run: its published state, its timeline, notifications and roll-ups."""

import time
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, cast

import orjson

from domain.findings import note_of
from domain.incidents import NoticeKind, Status, Turn
from graphs.left_out import without_left_out
from graphs.reporting import as_first_cited
from graphs.state import State, merge_by_id
from graphs.summary import from_findings
from infra.settings import Settings
from infra.store.database import Command
from infra.store.intents import calls_made
from infra.store.leases import Claim, Outcome
from infra.store.outbox import announce
from infra.store.publishing import progress, publication
from infra.store.rollups import count_event, count_incident
from workers.bundles import BundleKeeper

_FAILED = "the investigation failed: "
# The channels that make these nodes due.
_AFTER_GATHERING = {"branch:to:route_model", "branch:to:compare"}


class RunPublisher:
    """After a crash any of this may be repeated, to no effect."""

    def __init__(self, settings: Settings, claim: Claim, bundles: BundleKeeper | None) -> None:
        self._settings = settings
        self._record, self._run = claim.record, claim.run
        self._state = {"subject": claim.record.subject(), **claim.record.published()}
        # A fork's evidence is its origin's.
        self._bundles = None if claim.record.json("forked_from") else bundles

    def beside_checkpoint(self, namespace: str, changed: Mapping[str, Any]) -> list[Command]:
        commands = [progress(self._run)] if self._record.count("crashes") else []
        if namespace == "":
            self._state |= changed
            if self._bundles and _AFTER_GATHERING & changed.keys() and self._is_look:
                self._bundles.keep(self._state)
            commands += publication(self._run, changed)
        return commands

    def record_event(self, kind: str, fields: dict[str, Any]) -> None:
        self._run.record(kind, fields)
        count_event(self._run, kind, fields)

    async def end_turn(self, state: Mapping[str, Any]) -> None:
        turn: Turn = state["turn"]
        if turn["kind"] == "message":
            await self._tell("answer", str(turn["number"]), "completed")
        else:
            if self._bundles and self._run.fence > 1 and self._is_look:
                self._bundles.keep(state)  # the worker that gathered may have died first
            await self._tell("report", _digest(state), "completed")

    async def end_attempt(self, outcome: Outcome) -> None:
        if outcome.review:
            await self._tell("review", outcome.review["id"], "waiting")
        elif outcome.status == "cancelled":
            await self._publish_calls()
            await count_incident(self._run, self._state, None, "cancelled")
        elif outcome.status == "failed":
            await self._publish_calls()
            self._publish_failure(outcome.error or "")
            await self._tell("failed", str(self._run.fence), "failed")

    @property
    def _is_look(self) -> bool:
        return self._state["turn"]["kind"] in ("open", "second_look", "reassess")

    async def _tell(self, kind: NoticeKind, key: str, status: Status) -> None:
        if not self._record.count("quiet"):
            announce(self._run, self._settings, kind, key)
        seconds = max(0.0, time.time() - self._record.count("created_at") / 1000)
        await count_incident(self._run, self._state, seconds, status)

    async def _publish_calls(self) -> None:
        """An action's step may never be stored now, yet readers must know that a call went out."""
        if called := await calls_made(self._run):
            actions = merge_by_id(self._state.get("actions", []), called)
            self._run.stage(*publication(self._run, {"actions": actions}))

    def _publish_failure(self, error: str) -> None:
        """A failed incident still shows what it had found, and what it could not check."""
        state = cast(State, self._state)
        report = state.get("report") or from_findings(state, self._settings)
        notes = [note for note in report["unchecked"] if not note.startswith(_FAILED)]
        notes += map(note_of, state.get("unchecked", []))
        report["unchecked"] = [*dict.fromkeys(notes), _FAILED + error]
        self._run.stage(*publication(self._run, {"report": report}))


def _digest(state: Mapping[str, Any]) -> str:
    """The same for a second look that changed nothing."""
    report = as_first_cited(without_left_out(state["report"]))
    told = [report, state.get("actions", []), state["risk"]["level"]]
    return blake2b(orjson.dumps(told, option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()
