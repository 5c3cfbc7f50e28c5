"""An action's intent, stored before the call, and its outcome, stored after (G5)."""

from secrets import token_hex
from typing import Literal

import orjson

from domain.reviews import ActionRecord
from infra.store.run import Run


async def intend(run: Run, key: str, number: int) -> Literal["first", "again", "cancelled"] | ActionRecord:
    """Declare one approved try of an action. Only `first` means that it has not been called."""
    # The token tells a repeat of this very request, after a lost reply, from an earlier intent.
    known = await run.call("intend", **{"try": f"{key}:{number}"}, intent=token_hex(8))
    answer: Literal["first", "again", "cancelled"] | ActionRecord = (
        orjson.loads(known) if known.startswith(b"{") else known.decode()
    )
    return answer


async def store_outcome(run: Run, action: ActionRecord) -> None:
    field = f"{action['id']}:{action['tries']}"
    await run.write(("HSET", run.key("actions"), field, orjson.dumps(action)))
