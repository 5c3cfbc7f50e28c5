"""An action's intent, stored before the call, and its outcome, stored after (G5)."""

from secrets import token_hex
from typing import Literal

import orjson

from domain.alerts import digest_of
from domain.clock import millis_of_stamp
from domain.reviews import ActionRecord
from infra.settings import Settings
from infra.store.lifetimes import lifetimes
from infra.store.run import Run

# Whatever was decided longer ago has lain through an outage of the workers, or comes from a backup.
APPROVAL_MINUTES = 15

Refusal = Literal["cancelled", "resolved", "reassessed", "retried", "late", "unheard", "called"]
Known = Literal["first", "again"] | Refusal | ActionRecord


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

    An approval holds only while `alert` fires, not across a cancel (`retried`), and not for long
    (`late`). With no person behind it, it holds only soon after an alert (`unheard`), until a
    graver one arrives, and once in an outage (`called`).
    """
    # The token tells a repeat of this very request, after a lost reply, from an earlier intent.
    intent = f"intent {token_hex(8)} {orjson.dumps(action).decode()}"
    reply = await run.call(
        "intend",
        call=_field(action),
        intent=intent,
        alert=alert,
        approved_at=millis_of_stamp(approved_at),
        lasts=APPROVAL_MINUTES * 60_000,
        name=action["name"],
        digest=digest_of([action["name"], sorted(action["arguments"].items())]),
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
