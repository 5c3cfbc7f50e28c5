"""Makes one attempt at a claim from the outbox, and says what became of each delivery."""

import logging
import random
from dataclasses import dataclass
from typing import Literal

from domain.clock import stamp
from domain.incidents import Incident
from incidents.stores import IncidentStores
from infra.notify.notices import Channel, Notice, Undelivered
from infra.store.outbox import Claim, Entry, Settlement

log = logging.getLogger(__name__)

_INCIDENTS_PER_READ = 50
_UNTIL_AT_REST = 0.1


@dataclass
class Round:
    settlements: list[Settlement]
    sent: bool = False
    # Seconds for which the destination asks to be left alone.
    pause: float = 0


@dataclass(frozen=True)
class _Parcel:
    entry: Entry
    notice: Notice
    settlement: Settlement


class DeliveryAttempt:
    def __init__(self, stores: IncidentStores, name: str, channel: Channel) -> None:
        self._catalogue = stores.incidents
        self._name = name
        self._channel = channel
        self._destination = stores.settings.notifications.destinations[name]
        self._retry_after = stores.settings.notifications.retry_after

    async def deliver(self, claim: Claim) -> Round:
        settlements = {incident_id: Settlement(incident_id) for incident_id in claim.entries}
        done, ids, parcels = Round(list(settlements.values())), list(settlements), []
        for start in range(0, len(ids), _INCIDENTS_PER_READ):
            some = ids[start : start + _INCIDENTS_PER_READ]
            for incident in await self._catalogue.get_many(some):
                parcels += self._owed(incident, claim, settlements[incident["id"]])
        if not parcels:
            return done
        digest = len({parcel.settlement.id for parcel in parcels}) > 1
        parcels = parcels if digest else parcels[:1]
        try:
            await (self._send_digest(parcels) if digest else self._send(parcels[0], claim))
        except Undelivered as refusal:
            self._note_failure(parcels, refusal)
            done.pause = refusal.pause
        except Exception as error:
            # Counted as an attempt, so that it ends, and ends visibly.
            log.exception("cannot write to %s", self._name)
            self._note_failure(parcels, Undelivered(f"failed with {type(error).__name__}"))
        else:
            done.sent = True
        return done

    def _owed(self, incident: Incident, claim: Claim, settlement: Settlement) -> list[_Parcel]:
        """What is pending and still worth telling, oldest first."""
        if incident["status"] in ("queued", "running"):  # taken up again since the claim
            settlement.delay = _UNTIL_AT_REST
            return []
        owed, entries = [], claim.entries[incident["id"]]
        is_in_outage = incident["part_of"] or incident["members"]
        thread = claim.threads.get(incident["id"])
        was_asked_here = thread is not None and "asked_in" in thread
        thread = thread if is_in_outage or was_asked_here else None
        is_covered = was_asked_here or self._destination.covers(incident)
        has_spoken = any(entry.delivery["status"] == "delivered" for entry in entries)
        is_graver = bool(is_in_outage) and incident["id"] in claim.graver
        is_news = has_spoken or is_graver or thread is None or incident["actions"]
        is_told = self._channel.tells_outage_once and not is_news
        pending = [entry for entry in entries if entry.delivery["status"] == "pending"]
        latest = {entry.delivery["kind"]: entry for entry in pending}
        for entry in pending:
            notice = Notice(entry.delivery, incident, thread, is_graver)
            kind = entry.delivery["kind"]
            overtaken = kind in ("report", "failed") and entry is not latest[kind]
            if overtaken or not (is_covered and _still_holds(notice)):
                settlement.dropped.append(entry.delivery["id"])
            elif is_told and kind == "report":
                self._note_end(_Parcel(entry, notice, settlement), "digested", None)
            else:
                owed.append(_Parcel(entry, notice, settlement))
        return owed

    async def _send(self, parcel: _Parcel, claim: Claim) -> None:
        earlier = [entry for entry in claim.entries[parcel.settlement.id] if entry.receipt]
        receipts = [entry.receipt for entry in earlier]
        parcel.entry.receipt = await self._channel.send(parcel.notice, receipts)
        parcel.settlement.changed += earlier
        parcel.settlement.thread = parcel.entry.receipt
        self._note_end(parcel, "delivered", None)

    async def _send_digest(self, parcels: list[_Parcel]) -> None:
        await self._channel.send_digest([parcel.notice for parcel in parcels])
        for parcel in parcels:
            self._note_end(parcel, "digested", None)

    def _note_failure(self, parcels: list[_Parcel], refusal: Undelivered) -> None:
        # One factor for all, so that a digest's members come due together.
        jitter, given_up = random.uniform(0.9, 1.1), 0
        for parcel in parcels:
            delivery = parcel.entry.delivery
            if refusal.final or delivery["attempts"] >= len(self._retry_after):
                self._note_end(parcel, "failed", str(refusal))
                given_up += 1
                continue
            gap = self._retry_after[delivery["attempts"]] * jitter
            parcel.settlement.delay = max(gap, refusal.pause)
            delivery["attempts"] += 1
            delivery["error"] = str(refusal)
            parcel.settlement.changed.append(parcel.entry)
        log.log(
            logging.ERROR if given_up else logging.WARNING,
            "%s was not told (%s): %s",
            self._name,
            "given up" if given_up else "will be tried again",
            refusal,
            extra={"incident_id": parcels[0].settlement.id, "deliveries": len(parcels)},
        )

    def _note_end(
        self, parcel: _Parcel, status: Literal["delivered", "digested", "failed"], error: str | None
    ) -> None:
        delivery = parcel.entry.delivery
        delivery["attempts"] += 1
        delivery["status"], delivery["error"], delivery["ended_at"] = status, error, stamp()
        event = {"type": "notified"} if error is None else {"type": "not_notified", "error": error}
        parcel.settlement.changed.append(parcel.entry)
        parcel.settlement.events.append(
            event | {"destination": self._name, "kind": delivery["kind"]}
        )


def _still_holds(notice: Notice) -> bool:
    """False if the incident has moved on, or if the run died before it published this."""
    match notice.delivery["kind"]:
        case "review":
            return notice.review is not None
        case "answer":
            return notice.exchange is not None
        case "report":
            report = notice.incident["report"]
            return report is not None and not report.get("draft")
        case "failed":
            return notice.incident["status"] == "failed"
