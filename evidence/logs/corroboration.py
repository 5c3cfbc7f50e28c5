"""Holds what each log claims against the other findings, which its reader could not see."""

from collections.abc import Iterator
from typing import Any, cast

from domain.clock import seconds_of_stamp
from domain.diagnosis import Claim
from domain.findings import Finding
from evidence.reach import Link, Reach, key_of

_GONE = ("down", "crash", "oom")
# With less than this part of its caller's errors, a dependency does not account for them.
_FEWEST_ERRORS = 0.3
# Any busy log has a few errors that the hour before had not: under this many, and this part of it.
_STRAYS, _PART_OF_LOG = 10, 0.01
# Timeouts and retries hold a fault's first error back by up to this many seconds.
_LOGGING_LAG = 300

# A finding, and what is different in its claim.
_Revision = tuple[Finding, dict[str, str]]


def corroborated(findings: list[Finding], reach: Reach) -> list[Finding]:
    revised: dict[str, dict[str, Any]] = {}
    for finding, change in _Witnesses(findings, reach).revisions():
        revised.setdefault(finding["id"], {**finding["claim"]}).update(change)
    return [
        one | {"claim": cast(Claim, revised[one["id"]])} if one["id"] in revised else one
        for one in findings
    ]


def _accused(finding: Finding) -> str:
    return key_of(finding["claim"]["component"])


def _is_firm(finding: Finding) -> bool:
    return finding["claim"]["strength"] != "weak"


class _Witnesses:
    def __init__(self, findings: list[Finding], reach: Reach) -> None:
        self._reach = reach
        self._claims = [one for one in findings if "claim" in one]
        self._logs = [one for one in self._claims if one["source"] == "logs" and _is_firm(one)]
        self._changed = {key_of(one["change"]["component"]) for one in findings if "change" in one}
        self._running = {
            key_of(one["data"].get("service")) for one in findings if one["data"].get("is_running")
        }
        turned = (one["data"].get("turned") for one in findings if "symptom" in one)
        self._turned: float | None = next(turned, None)

    def revisions(self) -> Iterator[_Revision]:
        for log in self._logs:
            doubts = self._is_late, self._is_stray, self._is_beside_the_point, self._is_misdialled
            if any(doubt(log) for doubt in doubts):
                yield log, {"strength": "weak"}
            elif call := log["data"].get("failed_call"):
                yield from self._behind(log, call["kind"], call["party"])

    def _is_late(self, log: Finding) -> bool:
        """Errors that begin when the rule has long been true did not make it so."""
        claim = log["claim"]
        if not (self._turned and claim["since"]):
            return False
        is_effect = claim["kind"] == "errors" or claim.get("hearsay", False)
        return is_effect and seconds_of_stamp(claim["since"]) > self._turned + _LOGGING_LAG

    def _is_stray(self, log: Finding) -> bool:
        """A few errors or mere warnings, which no other source bears out."""
        data = log["data"]
        if not data.get("errors") or log["claim"]["kind"] != "errors":
            return False
        measured = {
            one["claim"]["kind"]
            for one in self._claims
            if one["source"] != "logs" and _accused(one) == _accused(log)
        }
        if "errors" in measured:
            return False
        if data["errors"] < min(_STRAYS, _PART_OF_LOG * data["lines"]):
            return True
        call = data.get("failed_call", {}).get("kind")
        # A call that is waited for and tried again costs time, and no request need fail.
        is_borne_out = call in ("down", "dns") or (call is not None and "slow" in measured)
        return data.get("are_warnings", False) and not is_borne_out

    def _is_beside_the_point(self, log: Finding) -> bool:
        """A dependency's errors are too few for its caller's, or follow the caller's change."""
        name, count = _accused(log), log["data"].get("errors")
        if not count or log["claim"]["kind"] != "errors" or not self._stands_alone(log):
            return False
        return name not in self._changed and any(
            count < _FEWEST_ERRORS * caller["data"]["errors"]
            or (_accused(caller) in self._changed and "failed_call" not in caller["data"])
            for caller in self._logs
            if "errors" in caller["data"]
            and self._reach.is_below(name, _accused(caller))
            and self._reach.link(caller["claim"]) > Link.NONE
        )

    def _is_misdialled(self, log: Finding) -> bool:
        """A caller that was just changed is refused by something that goes on running."""
        return (
            log["claim"].get("hearsay", False)
            and log["claim"]["kind"] == "down"
            and key_of(log["data"].get("service")) in self._changed
            and _accused(log) in self._running - self._changed
            and self._stands_alone(log)
        )

    def _stands_alone(self, log: Finding) -> bool:
        return all(one is log or _accused(one) != _accused(log) for one in self._claims)

    def _behind(self, log: Finding, kind: str, party: str | None) -> Iterator[_Revision]:
        """Where a caller's line blames nobody else, what became of its dependencies may."""
        caller = _accused(log)
        below = [one for one in self._claims if self._reach.is_below(_accused(one), caller)]
        called = {key_of(party)} if party else {*map(key_of, self._reach.needs_of(caller))}
        gone = [one for one in below if _accused(one) in called and one["claim"]["kind"] in _GONE]
        own_kind = log["claim"]["kind"]
        # A pool runs dry behind a slow database, and a stopped container loses its name.
        if (own_kind == "connections" and any(map(_is_firm, below))) or (
            own_kind == "dns" and party and gone
        ):
            yield log, {"kind": "errors"}
        if (kind == "dns" and party) or (kind == "down" and not party):
            yield from ((one, {"strength": "likely"}) for one in gone if not _is_firm(one))
        if kind == "down" and not (party or gone or caller in self._changed):
            # It is the victim of something that has no name here.
            for one in self._claims:
                is_symptom = one["claim"]["kind"] in ("errors", "slow")
                if _accused(one) == caller and is_symptom and one["claim"]["strength"] == "likely":
                    yield one, {"strength": "weak"}
