"""One stored incident, run again from its evidence by one variant."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from domain.clock import millis_of_stamp
from domain.errors import Conflict, TocsinError
from domain.incidents import Incident
from graphs.variants import STALE, pinned
from incidents.checkpoints import fork
from incidents.stores import IncidentStores
from infra.store.ledger import OVER_CAP, read_ledger
from observability.experiments import Score

CAPPED = "a spending cap was reached"

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Trial:
    """An unlisted, quiet fork that has come to rest."""

    incident: Incident
    # Why it says nothing about its variant.
    unfair: str | None
    # From its first claim, since the wait in the queue is not the variant's doing.
    seconds: float

    def score(self, right: bool | None) -> Score:
        usage = self.incident["usage"]
        tokens = usage["input_tokens"] + usage["output_tokens"]
        return Score(right, usage["cost_usd"], usage["unpriced_calls"], tokens, self.seconds)


async def run_trial(stores: IncidentStores, incident_id: str, variant: str) -> Trial:
    name = pinned(variant, stores.settings.experiments.known[variant])
    trial_id = await fork(stores, incident_id, changes={"variant": name}, by="replay", listed=False)
    status = "queued"
    events: list[dict[str, Any]] = []
    try:
        while status in ("queued", "running"):
            await asyncio.sleep(_POLL_SECONDS)
            status, more = await stores.incidents.events(trial_id, len(events))
            events += more
    finally:
        if status != "completed":
            with suppress(TocsinError):
                await stores.inputs.cancel(trial_id, "replay")
    incident = await stores.incidents.get(trial_id)
    if any(STALE in decision["reason"] for decision in incident["decisions"]):
        raise Conflict(
            f"a worker does not have the variant {variant} as these settings define it: "
            "restart the workers with them, then replay again"
        )
    ended = incident["ended_at"] or incident["updated_at"]
    began = next((event["at"] for event in events if event.get("status") == "running"), ended)
    seconds = (millis_of_stamp(ended) - millis_of_stamp(began)) / 1000
    return Trial(incident, await _unfairness(stores, incident), seconds)


async def _unfairness(stores: IncidentStores, trial: Incident) -> str | None:
    """A wrong or garbled answer is the variant's own. A cap, a crash or an outage is not."""
    if trial["status"] != "completed" or not trial["report"]:
        return f"a trial did not finish ({trial['error'] or trial['status']})"
    if any(OVER_CAP in gap for gap in trial["report"]["unchecked"]):
        return CAPPED
    calls = await read_ledger(stores.database, trial["id"])
    answered = {call["tier"] for call in calls if call["state"] == "answered"}
    for decision in trial["decisions"]:
        tier = decision["wanted"]
        troubled = any(
            gap.startswith(f"model: the {tier} ") for gap in trial["report"]["unchecked"]
        )
        if troubled and tier not in answered:
            return f"the {tier} model did not answer"
    return None
