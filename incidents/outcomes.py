"""Whether a resolved incident bears its diagnosis out. No model is asked."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from typing import Any

from domain.diagnosis import Claim, Diagnosis
from domain.errors import TocsinError
from domain.fault_names import fault_name
from domain.findings import Finding, current, is_weak_lead
from domain.incidents import Outcome, Subject
from domain.names import spelt_as
from domain.reports import Report
from evidence.alert.source import AlertSource
from evidence.confinement import limited, refusal
from evidence.recheck import LONGEST_LAG, FaultState, Recheck, claims_about
from evidence.sources import Sources
from infra.settings import Settings
from infra.store.records import Record

log = logging.getLogger(__name__)

# Seconds from the resolve: before a fault counts as having outlasted its symptom, for which a rule
# may still be true, and after which no further look is made.
_OUTLASTS, _RULE_LAGS, _PATIENCE = 8, 20, 180
_MOST_FINDINGS = 4
# They see only the symptom, which has gone whatever its cause was.
_OF_SYMPTOM = ("alert", "traces")


def pause_after(waited: float) -> float:
    """Seconds to the next look. They grow, but the last look is not put off."""
    return min(2 * waited, _PATIENCE - waited)


async def outcome_of(
    record: Record, sources: Sources, settings: Settings, now: float, firing: Collection[str] = ()
) -> Outcome | None:
    """None if it is too soon to tell. `firing` is what the rest of its outage alerts about."""
    report: Report | None = record.json("report")
    if record.count("asked"):
        return _unclear("It was a question, with no alert whose end could tell.")
    if not (report and (diagnosis := report.get("diagnosis"))):
        return _unclear("The report blamed nothing.")
    if (waited := now - record.count("resolved_at") / 1000) > LONGEST_LAG:
        return _unclear("It could not be looked at soon after the alerts resolved.")
    held = _unclear("Other alerts of its outage still fire.") if waited >= _PATIENCE else None
    # The blamed component's own alert is no symptom. It only says that the fault remains.
    if any(not spelt_as(diagnosis["component"], [thing]) for thing in firing):
        return held
    try:
        outcome = await _Look(record, sources, now).outcome(report, diagnosis)
    except TocsinError as error:
        outcome = _unclear(f"The fault could not be looked at again: {error}")
    except Exception as error:
        log.exception("looking at a blamed fault failed", extra={"incident_id": record.id})
        outcome = _unclear(f"Looking at the fault again failed: {settings.mask.error(error)}")
    if firing and outcome and outcome["verdict"] == "borne_out":
        return held
    if outcome is None and waited >= _PATIENCE:
        outcome = _unclear("The fault neither plainly cleared nor plainly stayed.")
    return outcome and outcome | {"reason": settings.mask(outcome["reason"])[:500]}


class _Look:
    def __init__(self, record: Record, sources: Sources, now: float) -> None:
        self._record, self._sources, self._now = record, sources, now
        self._state: dict[str, Any] = record.published()
        self._subject: Subject = limited(record.subject())
        self._resolved_at = record.count("resolved_at") / 1000

    async def outcome(self, report: Report, diagnosis: Diagnosis) -> Outcome | None:
        fault, waited = fault_name(diagnosis), self._now - self._resolved_at
        if not (grounds := _grounds(report, diagnosis, self._state.get("findings", []))):
            return _unclear(f"The fault ({fault}) rests on nothing that code can measure again.")
        is_over = await self._is_rule_false()
        if is_over is False:
            still = _unclear("The alerts were resolved, but their rule is still true.")
            return still if waited >= _RULE_LAGS else None
        found = await asyncio.gather(*(self._state_of(one, is_over) for one in grounds))
        seen = {state: one["source"] for state, one in zip(found, grounds, strict=True)}
        if "cleared" in seen and "remains" in seen:
            return None
        if "cleared" in seen:
            reason = f"The fault ({fault}) has cleared, and the alerts went with it."
            return Outcome(verdict="borne_out", reason=f"{reason} Source: {seen['cleared']}.")
        if "remains" not in seen:
            untold = _unclear(f"The sources cannot tell whether the fault ({fault}) has cleared.")
            return None if "too_soon" in seen else untold
        if not (is_over or self._record.count("sender_resolved")):
            return _unclear(f"The fault ({fault}) remains, and nothing says that the symptom went.")
        reason = f"The alerts resolved, but the fault ({fault}) remains. Source: {seen['remains']}."
        return Outcome(verdict="refuted", reason=reason) if waited >= _OUTLASTS else None

    async def _is_rule_false(self) -> bool | None:
        """None if the rule cannot be evaluated, or was never seen to be true."""
        source = self._sources.get(AlertSource)
        if not source or refusal(source, self._subject) or not await source.applies(self._subject):
            return None
        for found in (await source.gather(self._subject))["findings"]:
            if found["data"].get("turned") is not None:
                return found["data"]["ended"] is not None
        return None

    async def _state_of(self, finding: Finding, is_rule_false: bool | None) -> FaultState:
        if finding["source"] == AlertSource.name:
            # "It fails" only repeats the alert, and would be borne out by any recovery.
            is_mechanism = finding["claim"]["kind"] not in ("errors", "slow", "other")
            return "cleared" if is_rule_false and is_mechanism else "unknown"
        source = next((one for one in self._sources.all if one.name == finding["source"]), None)
        if source is None or refusal(source, self._subject):
            return "unknown"
        gaps = self._state.get("unchecked", [])
        return await source.recheck(
            Recheck(self._subject, finding, self._resolved_at, self._now, gaps)
        )


def _grounds(report: Report, diagnosis: Diagnosis, findings: Sequence[Finding]) -> list[Finding]:
    """The findings that show the blamed fault. A caller's word counts only if there is no other."""
    component, kind = diagnosis["component"], diagnosis["kind"]
    blamed = Claim(component=component, kind=kind, strength="likely", since=diagnosis["since"])
    blamed["place"] = diagnosis.get("place", {})
    about = [one for one in current(findings) if claims_about(blamed, [one])]
    own = (
        [one for one in about if one["claim"]["kind"] == kind]
        or _quoted_log(report, blamed, findings)
        or [one for one in about if one["id"] in report["citations"]]
    )
    own = [one for one in own if not is_weak_lead(one)] or own
    direct = [f for f in own if f["source"] not in _OF_SYMPTOM and not f["claim"].get("hearsay")]
    return (direct or own)[:_MOST_FINDINGS]


def _quoted_log(report: Report, blamed: Claim, findings: Sequence[Finding]) -> list[Finding]:
    """The log line on which a model rested its cause, as a finding of the logs would claim it."""
    if not (quote := report.get("quote")):
        return []
    for one in (one for one in findings if one["id"] == quote["finding"]):
        data = one["data"]["arguments"] if one["data"].get("tool") == "read_logs" else None
        if data := data or (one["data"] if one["source"] == "logs" else None):
            claim = blamed | {"statement": f"“{quote['text'].strip('“”')}”"}
            return [one | {"source": "logs", "data": data, "claim": claim}]
    return []


def _unclear(reason: str) -> Outcome:
    return Outcome(verdict="unclear", reason=reason)
