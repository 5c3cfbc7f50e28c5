"""Claims, their renewal and release, and taking them from the dead (G2, G3)."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

import orjson

from domain.clock import millis, millis_of_stamp
from domain.incidents import Status, Turn
from domain.reviews import Review
from infra.settings import Settings
from infra.store.database import Database
from infra.store.journal import Journal
from infra.store.keys import FORMAT
from infra.store.lifetimes import lifetimes
from infra.store.migrations import is_outdated, migrate
from infra.store.records import Record, pairs, read_reviews
from infra.store.run import Run

Standing = Literal["held", "lost", "cancel"]

# Whatever happens to the alert, someone must learn of these.
_LASTING_REVIEWS = ("unknown_outcome", "breakpoint")


@dataclass(frozen=True)
class Claim:
    """An incident as it stood when its lease was given."""

    run: Run
    record: Record
    journal: Journal
    turns: list[Turn]
    reviews: dict[str, Review]
    queued_for: float
    # In Unix seconds, on Redis's clock.
    claimed_at: float
    began: float = field(default_factory=time.monotonic)

    def now(self) -> float:
        """On Redis's clock, which decides when a review expires. The worker's own may be wrong."""
        return self.claimed_at + time.monotonic() - self.began


@dataclass(frozen=True)
class Outcome:
    status: Status
    # With `waiting`: the question, and the number of the turn that asks it.
    review: Review | None = None
    turn: int = 0
    error: str | None = None
    # With `queued`: seconds until the next attempt.
    delay: float = 0


class Leases:
    """One worker's dealings with leases."""

    def __init__(self, database: Database, settings: Settings, worker: str) -> None:
        self._database = database
        self._settings = settings
        self._worker = worker
        self._lease = millis(settings.workers.lease)

    async def claim(self, lanes: Sequence[str], *, oldest_first: bool = False) -> Claim | None:
        """The first due incident of the first lane that has one, or the oldest of all."""
        reply = await self._database.call(
            "claim",
            worker=self._worker,
            lease=self._lease,
            lanes=lanes,
            oldest_first=oldest_first,
            format=FORMAT,
        )
        if reply is None:
            return None
        incident_id, now, queued_for, parts = reply
        if is_outdated(parts[0]):
            await migrate(self._database, [incident_id.decode()])
            fence = pairs(parts[0])["fence"]
            parts = await self._database.call("claim_read", id=incident_id.decode())
            if not parts[0] or pairs(parts[0])["fence"] != fence:
                return None  # the lease ran out meanwhile, and another worker has it
        fields, alerts, turns, reviews, journal = parts
        record = Record(incident_id.decode(), fields, alerts)
        run = Run(self._database, record.id, record.count("fence"), self._worker)
        return Claim(
            run=run,
            record=record,
            journal=Journal(journal, run),
            turns=[_turn(number, turn) for number, turn in enumerate(turns, start=1)],
            reviews=read_reviews(reviews),
            queued_for=queued_for / 1000,
            claimed_at=now / 1000,
        )

    async def renew(self, runs: Sequence[Run]) -> list[Standing]:
        leases = [(run.incident_id, run.fence) for run in runs]
        standings = await self._database.call(
            "renew", worker=self._worker, lease=self._lease, leases=leases
        )
        return [standing.decode() for standing in standings]

    async def release(self, claim: Claim, outcome: Outcome, *, took_in: bool = False) -> Status:
        """Let go. Input that came meanwhile makes the status `queued` or `cancelled`."""
        await claim.run.write()
        review = outcome.review and {
            "id": outcome.review["id"],
            "stored": orjson.dumps(outcome.review).decode(),
            "expires": millis_of_stamp(outcome.review["expires_at"]),
            "lapses": outcome.review["kind"] not in _LASTING_REVIEWS,
        }
        packed = None if outcome.status == "queued" else claim.journal.packed()
        status = await claim.run.call(
            "release",
            *([packed] if packed else []),
            status=outcome.status,
            took_in=took_in,
            review=review,
            error=outcome.error,
            delay=millis(outcome.delay),
            ran=millis(time.monotonic() - claim.began),
            inputs=claim.record.count("inputs"),
            turn=outcome.turn,
            **lifetimes(self._settings),
        )
        released: Status = status.decode()
        return released

    async def reap(self, gone: Collection[str]) -> list[str]:
        """Make due again the incidents of these workers, and those whose lease has run out."""
        taken = await self._database.call(
            "reap",
            gone=list(gone),
            lease=self._lease,
            isolate_after=self._settings.workers.isolate_after,
            max_crashes=self._settings.workers.max_crashes,
        )
        return [incident_id.decode() for incident_id in taken]


def _turn(number: int, stored: bytes) -> Turn:
    given = orjson.loads(stored)
    turn = Turn(number=number, kind=given["kind"])
    if "text" in given:
        turn["text"], turn["by"] = given["text"], given["by"]
    if "limit" in given:
        turn["limit"] = given["limit"]
    return turn
