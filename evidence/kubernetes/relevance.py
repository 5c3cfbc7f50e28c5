"""Which of the faults explains the alert. A cluster has many that are real and beside the point."""

from dataclasses import dataclass
from functools import cached_property

from evidence.kubernetes.calls import Call
from evidence.kubernetes.faults import CURRENT, RECENT, STRENGTHS, Fault
from evidence.kubernetes.survey import Survey


@dataclass
class Relevance:
    survey: Survey
    alerted_at: float
    # The alert speaks of errors or latency.
    has_symptoms: bool

    def ranked(self, faults: list[Fault]) -> list[Fault]:
        """Best first. All that does not explain the alert as well as the first is made weak."""
        target = self.survey.target
        unexplained = [one for one in faults if one.is_vague and one.workload in target.workloads]
        for fault in faults:
            if not self._can_explain(fault, unexplained):
                fault.strength = "weak"
        firm = [fault for fault in faults if fault.strength != "weak"]
        victims = [one for one in firm if any(self._explains(other, one) for other in firm)]

        def standing(fault: Fault) -> tuple[object, ...]:
            is_named = fault.workload in target.workloads
            # What rests on a failed call alone is not borne out by that call.
            is_felt = self._is_felt(fault) and (fault.strength == "proved" or not fault.caller)
            return (
                fault.strength != "weak",
                fault not in victims,
                not fault.has_passed,
                not fault.is_vague,
                target.is_of_state and is_named and bool(fault.pods or not fault.blocks_traffic),
                target.is_whole or is_felt or (is_named and _is_in_sight(fault)),
                self._is_recent(fault),
                not fault.is_standing,
                STRENGTHS.index(fault.strength),
                fault.is_outage,
            )

        standings = {fault: standing(fault) for fault in faults}
        best = max(standings.values(), default=None)
        for fault in faults:
            if standings[fault] != best:
                fault.strength = "weak"
            elif fault.strength == "proved" and not self._is_tied_to_alert(fault, victims):
                fault.strength = "likely"
        # Pods that restarted as a system came up would crowd out the leads.
        faults = [one for one in faults if one.strength != "weak" or not self._is_long_over(one)]
        return sorted(faults, key=standings.__getitem__, reverse=True)

    @property
    def _is_of_requests(self) -> bool:
        target = self.survey.target
        return self.has_symptoms and not (target.is_of_state or target.is_whole)

    @cached_property
    def _failing_calls(self) -> list[Call]:
        return [call for call in self.survey.all_calls if call.fails_anew(self.alerted_at)]

    def _is_own(self, fault: Fault) -> bool:
        return not fault.sufferers or not fault.sufferers.isdisjoint(self.survey.target.workloads)

    def _is_felt(self, fault: Fault) -> bool:
        return any(not fault.sufferers.isdisjoint(call.callees) for call in self._failing_calls)

    def _is_recent(self, fault: Fault) -> bool:
        return fault.since is None or fault.since > self.alerted_at - RECENT

    def _is_long_over(self, fault: Fault) -> bool:
        is_old = fault.since is not None and fault.since < self.alerted_at - CURRENT
        return fault.has_passed and is_old and self.survey.target.is_whole

    def _is_outage(self, fault: Fault) -> bool:
        """To a caller that asks for db-0 by name, the other replicas are of no use."""
        names = {pod.name for pod in fault.pods}
        hosts = (call.address.host for call in self.survey.all_calls if call.address)
        return fault.is_outage or any(host.partition(".")[0] in names for host in hosts)

    def _can_explain(self, fault: Fault, unexplained: list[Fault]) -> bool:
        target = self.survey.target
        if fault.has_passed:
            # A restart that is over explains an alert about that workload, and no other.
            is_named = fault.workload in target.workloads
            if not (target.is_whole or self._is_of_requests):
                return is_named
            is_close = fault.since is None or fault.since > self.alerted_at - CURRENT
            return is_named and is_close and not fault.is_vague
        if target.is_whole:
            return self._is_recent(fault)
        is_lived_with = not (self._is_recent(fault) or fault.is_outage or self._is_felt(fault))
        if self._is_of_requests and (is_lived_with or _is_of_spare_pods(fault)):
            return False
        if self._is_own(fault):
            # An address that nothing has failed on does not explain why a pod is not ready.
            is_guess = fault.blocks_traffic and fault.strength != "proved" and not fault.quoted
            return not is_guess or (not target.is_of_state and self._is_recent(fault))
        if self._is_felt(fault):
            return True
        if target.is_of_state:
            # Pods that wait or fail for no reason of their own may be doing so for a dependency.
            is_short = any(len(one.ready) < len(one.active) for one in target.workloads)
            is_stuck = any(not _had_ended_before(one, fault) for one in unexplained)
            return self._is_outage(fault) and (is_stuck or is_short)
        return self._is_outage(fault) and self._is_recent(fault)

    def _is_tied_to_alert(self, fault: Fault, victims: list[Fault]) -> bool:
        """A fault may be certain, and yet only the time suggests that it is the cause."""
        if fault.has_passed:
            return not (self.survey.target.is_whole or self._is_of_requests)
        if self.survey.target.is_whole or self._is_own(fault):
            return True
        has_rival = any(one.kind == "crash" and not one.is_vague for one in victims)
        return self._is_felt(fault) and not has_rival

    def _explains(self, cause: Fault, effect: Fault) -> bool:
        if cause is effect or not effect.workload:
            return False
        if effect.is_vague:
            if effect.workload in cause.sufferers:
                return not cause.is_vague
            is_below = not cause.sufferers.isdisjoint(self.survey.below(effect.workload))
            is_mutual = cause.workload and effect.workload in self.survey.below(cause.workload)
            return is_below and cause.is_outage and not (cause.is_vague and is_mutual)
        if effect.kind == "crash" and self._has_died_for_want_of(effect, cause):
            return True
        # A node that is down makes the calls of and to its pods fail in every way.
        return cause.kind in ("node_down", "node_runtime") and effect.strength == "likely"

    def _has_died_for_want_of(self, crash: Fault, cause: Fault) -> bool:
        """A framework may log the refused connection, and then die of something that follows."""
        needed = cause.workload
        if not (needed and crash.workload and cause.is_outage) or cause.caller or cause.is_vague:
            return False
        calls = [one for one in self.survey.calls.get(crash.workload, ()) if needed in one.callees]
        has_failed = any(one.pod in crash.pods for call in calls for one in call.failures)
        said = " ".join(line for line in crash.quoted if not line[:1].isspace()).lower()
        return has_failed or (bool(calls) and needed.name in said)


def _is_in_sight(fault: Fault) -> bool:
    """As against a setting that merely looks wrong."""
    return fault.is_outage and (bool(fault.pods) or fault.strength == "proved")


def _had_ended_before(job: Fault, other: Fault) -> bool:
    is_over = job.workload and job.workload.is_batch and not job.workload.active
    return bool(is_over and job.since and other.since and job.since < other.since)


def _is_of_spare_pods(fault: Fault) -> bool:
    """New pods that never ran fail no request while the old ones all serve."""
    workload = fault.workload
    if not (workload and workload.wanted) or fault.is_outage:
        return False
    has_run = any(pod.is_ready or pod.has_restarted for pod in fault.pods)
    return len(workload.ready) >= workload.wanted and not has_run
