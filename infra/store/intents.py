"""An action's intent, stored before the call, and its outcome, stored after (G5)."""

from secrets import token_hex
from typing import Literal

import orjson

from domain.clock import millis_of_stamp
from domain.reviews import ActionRecord
from infra.settings import Settings
from infra.store.lifetimes import lifetimes
from infra.store.run import Run

Known = Literal["first", "again", "cancelled", "resolved", "reassessed", "retried"] | ActionRecord


async def intend(
    run: Run,
    settings: Settings,
    action: ActionRecord,
    *,
    alert: str | None,
    approved_at: str,
    turn: int,
    is_unattended: bool,
) -> Known:
    """Declare one approved try of an action. `again` means that it may have been called.

    An approval holds only while `alert` fires, and not across a cancel (`retried`). With no person
    behind it, it holds only until a graver alert arrives.
    """
    # The token tells a repeat of this very request, after a lost reply, from an earlier intent.
    intent = f"intent {token_hex(8)} {orjson.dumps(action).decode()}"
    reply = await run.call(
        "intend",
        call=_field(action),
        intent=intent,
        alert=alert,
        approved_at=millis_of_stamp(approved_at),
        turn=turn,
        is_unattended=is_unattended,
        **lifetimes(settings),
    )
    known: Known = orjson.loads(reply) if reply.startswith(b"{") else reply.decode()
    return known


async def store_outcome(run: Run, action: ActionRecord) -> None:
    await run.write(("HSET", run.key("actions"), _field(action), orjson.dumps(action)))


async def calls_made(run: Run) -> list[ActionRecord]:
    """Every try, earliest first. One with an intent and no outcome is `unknown`."""
    stored = await run.retry_while_unavailable(
        lambda: run.database.execute("HVALS", run.key("actions"))
    )
    calls: list[ActionRecord] = []
    for entry in stored:
        calls.append(orjson.loads(entry[entry.index(b"{") :]))
        if entry.startswith(b"intent"):
            calls[-1] |= {"status": "unknown", "detail": "the run stopped around the call"}
    return sorted(calls, key=lambda call: call["tries"])


def _field(action: ActionRecord) -> str:
    return f"{action['id']}:{action['tries']}"
