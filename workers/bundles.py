"""Keeps each investigation's evidence in `bundles.dir`. No incident waits for that."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from domain.clock import stamp
from domain.errors import StoreUnavailable
from domain.findings import Evidence, current
from domain.incidents import Subject, reading_limit
from evidence.bundle import FINDINGS
from evidence.findings import dependency
from evidence.sources import Sources
from incidents.recording import record_sources, write_incident
from infra.bundle_folder import BundleFolder
from infra.priority import current_risk
from infra.settings import Settings
from infra.store.database import Database

log = logging.getLogger(__name__)

_AT_ONCE = 2
# Seconds. In a storm, a bundle that has waited so long for its turn goes without the raw parts.
_LONGEST_WAIT = 30
_DRAIN = 3
_SHORTEST_REST = 5
_FILES_A_SECOND = 200
_PER_TRIP = 1000


class BundleKeeper:
    def __init__(self, settings: Settings, sources: Sources, folder: Path) -> None:
        self._settings, self._sources, self._folder = settings, sources, BundleFolder(folder)
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._keeping: dict[Path, asyncio.Task[None]] = {}
        self._deadlines: set[asyncio.Timeout] = set()

    def keep(self, state: Mapping[str, Any]) -> None:
        """Returns at once. A look that has been kept is left as it is."""
        subject: Subject = state["subject"]
        subject = subject | {"recorded_at": max(stamp(), subject["started_at"])}
        look = state.get("look", 0)
        if (path := self._folder.path(subject["incident_id"], look)) in self._keeping:
            return
        calls = self._settings.services.calls
        declared = [dependency(caller, callee) for caller in calls for callee in calls[caller]]
        evidence = Evidence(
            findings=[f for f in current(state.get("findings", [])) if "tool" not in f["data"]],
            unchecked=state.get("unchecked", []),
            dependencies=[*declared, *state.get("dependencies", [])],
        )
        # Outside the run's context, whose trace and risk are not its own.
        keeping = self._keep(subject, evidence, look)
        self._keeping[path] = task = asyncio.create_task(keeping, context=contextvars.Context())
        task.add_done_callback(lambda _: self._keeping.pop(path))

    async def aclose(self) -> None:
        """What is under way is written with the parts that it has."""
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)
        if self._keeping:
            await asyncio.wait(self._keeping.values(), timeout=_DRAIN)

    async def keep_pruning(self, database: Database) -> None:
        while True:
            count = 0
            try:
                with suppress(StoreUnavailable):
                    count = await self._prune(database)
            except OSError as error:
                log.warning("cannot delete old bundles: %s", error)
            # By the files and not by the time taken, which a busy worker stretches.
            await asyncio.sleep(min(3600, max(_SHORTEST_REST, count / _FILES_A_SECOND)))

    async def _prune(self, database: Database) -> int:
        """Deletes those past their retention or their incident. Returns how many it looked at."""
        files = await asyncio.to_thread(self._folder.files)
        oldest = time.time() - self._settings.retention.bundles
        for start in range(0, len(files), _PER_TRIP):
            batch = files[start : start + _PER_TRIP]
            asked = [("EXISTS", database.keys.incident(owner)) for _, owner, _ in batch]
            for (path, _, written), exists in zip(
                batch, await database.pipeline(asked), strict=True
            ):
                if written < oldest or not exists:
                    await asyncio.to_thread(path.unlink, missing_ok=True)
        return len(files)

    async def _keep(self, subject: Subject, evidence: Evidence, look: int) -> None:
        current_risk.set("low")
        incident_id = subject["incident_id"]
        try:
            if await asyncio.to_thread(self._folder.path(incident_id, look).exists):
                return
            with TemporaryDirectory(prefix="tocsin-bundle-", ignore_cleanup_errors=True) as scratch:
                # Recording does not keep to an asker's limit, as the findings did.
                if not reading_limit(subject):
                    await self._record(subject, evidence, Path(scratch))
                await asyncio.to_thread(self._write, subject, evidence, look, Path(scratch))
        except Exception as error:  # noqa: BLE001
            reason = self._settings.mask.error(error)
            log.warning("could not keep the bundle: %s", reason, extra={"incident_id": incident_id})

    async def _record(self, subject: Subject, evidence: Evidence, into: Path) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT) as deadline:
                self._deadlines.add(deadline)
                try:
                    async with self._turns:
                        deadline.reschedule(None)
                        findings = evidence["findings"]
                        await record_sources(self._settings, self._sources, subject, findings, into)
                finally:
                    self._deadlines.discard(deadline)

    def _write(self, subject: Subject, evidence: Evidence, look: int, parts: Path) -> None:
        write_incident(self._settings, subject, parts)
        (parts / FINDINGS).write_bytes(orjson.dumps(self._settings.mask.within(evidence)))
        self._folder.put(subject["incident_id"], look, parts)
