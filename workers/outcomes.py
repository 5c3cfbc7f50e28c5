"""Looks once more at the incidents whose alerts have resolved. A look is safe to repeat."""

import asyncio
import logging
from contextlib import suppress

from domain.errors import NotFound, StoreUnavailable
from evidence.sources import Sources
from incidents.outcomes import outcome_of, pause_after
from incidents.stores import IncidentStores
from infra.priority import current_risk
from infra.store.outcomes import Outcomes

log = logging.getLogger(__name__)

_TICK = 1.0
_AT_ONCE = 8


async def keep_judging(stores: IncidentStores, sources: Sources) -> None:
    # At every shared limit, what is over yields to what is happening.
    current_risk.set("low")
    outcomes = Outcomes(stores.database, max(stores.settings.workers.lease, 3 * _TICK))
    looks: dict[str, asyncio.Task[None]] = {}

    async def look(incident_id: str, now: float) -> None:
        try:
            record = await stores.incidents.record(incident_id)
            if resolved_at := record.count("resolved_at") / 1000:
                firing = await outcomes.firing_in_outage(incident_id)
                outcome = await outcome_of(record, sources, stores.settings, now, firing)
                await outcomes.settle(record, outcome, wait=pause_after(now - resolved_at))
        except (NotFound, StoreUnavailable):
            pass
        except Exception:
            log.exception("could not store an outcome", extra={"incident_id": incident_id})
        finally:
            del looks[incident_id]

    async with asyncio.TaskGroup() as group:
        while True:
            due: list[str] = []
            with suppress(StoreUnavailable):
                if looks:
                    await outcomes.renew(looks)
                now, due = await outcomes.claim(_AT_ONCE - len(looks))
            for incident_id in set(due) - looks.keys():
                looks[incident_id] = group.create_task(look(incident_id, now))
            # When a storm resolves, there are more behind these.
            await asyncio.sleep(_TICK / 10 if due else _TICK)
