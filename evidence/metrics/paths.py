"""Follows a symptom along the call graph.

Who passes it on, and how much of it reaches the alert.
"""

from collections import defaultdict
from collections.abc import Set
from itertools import permutations

from evidence.metrics.callgraph import CallGraph
from evidence.metrics.troubles import Parameters, Trouble

_MOST_GUESSED = 30


class Paths:
    """Of one symptom. A service that is not `measured` for it is seen through."""

    def __init__(
        self,
        served: dict[str, Trouble],
        waits: dict[str, Trouble],
        strained: dict[str, Trouble],
        measured: Set[str],
        graph: CallGraph,
        alerted: str | None,
        tuning: Parameters,
    ) -> None:
        self._graph, self._measured, self._tuning = graph, measured, tuning
        self._waits = waits
        # What callers feel of a service. Where that is not measured, its own waiting stands in.
        self._felt = {name: one for name, one in waits.items() if name not in measured} | served
        # Delay on a service's network shows in its own calls, and not in the work that it times.
        self.ill = waits | {
            name: one
            for name, one in served.items()
            if name not in waits or one.strength >= tuning.enough * waits[name].strength
        }
        # For each service, the part of its trouble that each callee accounts for.
        self.explained_by: defaultdict[str, dict[str, float]] = defaultdict(dict)
        self._callers: defaultdict[str, set[str]] = defaultdict(set)
        self._link(graph)
        for name in self.ill:
            # A database has no latency of its own on show, but may be short of CPU.
            for callee in graph.callees(name) & strained.keys() - measured - self.ill.keys():
                self.explained_by[name][callee] = strained[callee].strength
        self._reach = self._reach_from(alerted)

    def own(self, service: str) -> float:
        """The strength of its trouble, less what its callees account for."""
        explained = max(self.explained_by[service].values(), default=0)
        if service not in self.ill:
            return 0
        trouble, tuning = self.ill[service], self._tuning
        own = trouble.strength + min(1, trouble.strength / tuning.enough) * self.support(service)
        if waiting := self._waits.get(service):
            if service not in self._felt:
                # A wait that nobody feels is a long poll, or an export in the background.
                own *= max(tuning.untied, self.reach(service))
            if self._graph.callees(service):
                # The delay is at one end of its calls or at the other.
                own *= 1 - self._explains(waiting, trouble) / 2
        return own * (1 - explained)

    def felt(self, service: str) -> float:
        """How surely it suffers in a way that its callers can feel."""
        return self._felt[service].strength if service in self._felt else 0

    def support(self, service: str) -> float:
        """From 0 to 1: how much of its callers' trouble, and of theirs, it accounts for."""
        shares, waiting = {service: 1.0}, [service]
        while waiting:
            callee = waiting.pop()
            for caller in self._callers[callee] - shares.keys():
                shares[caller] = shares[callee] * self.explained_by[caller].get(callee, 0)
                waiting += [caller] if shares[caller] else []
        del shares[service]
        total = sum(
            share * self._felt[n].strength for n, share in shares.items() if n in self._felt
        )
        return total / (1 + total)

    def reach(self, service: str) -> float:
        """From 0 to 1: how well its trouble is felt all the way up to the alert."""
        return self._reach.get(service, 0)

    def felt_above(self, service: str) -> float:
        """How surely a caller of it suffers, on the way to the alert."""
        callers = self._graph.callers(service) & self._felt.keys()
        return max((self._felt[one].strength * self.reach(one) for one in callers), default=0)

    def follows(self, service: str) -> list[str]:
        return sorted(name for name, share in self.explained_by[service].items() if share >= 0.5)

    def quiet_callees(self) -> dict[str, tuple[float, list[str]]]:
        """A network fault, or one in a service with no metrics, shows only in the callers."""
        unexplained = {name for name in self.ill if not self.follows(name)}
        untied, leads = self._tuning.untied, {}
        for callee in {one for name in unexplained for one in self._graph.callees(name)}:
            callers = self._graph.callers(callee) & (self._measured | self.ill.keys())
            suffering = sorted(callers & self.ill.keys())
            # A caller whose own calls are slow points outwards. Any other may be slow by itself.
            evidence = sum(
                max(self.own(name), self.ill[name].strength * (name in self._waits))
                * (untied + (1 - untied) * self.reach(name))
                * (1 - untied if name in self._waits else untied)
                for name in suffering
            )
            leads[callee] = evidence * len(suffering) / len(callers), suffering
        return leads

    def _link(self, graph: CallGraph) -> None:
        for name, trouble in self.ill.items():
            for callee in graph.dependencies(name, stop_at=self._measured) & self.ill.keys():
                self._callers[callee].add(name)
                self.explained_by[name][callee] = self._explains(self.ill[callee], trouble)
        unknown = sorted(self.ill.keys() - graph.services, key=lambda n: (-self.ill[n].strength, n))
        for outer, inner in permutations(unknown[:_MOST_GUESSED], 2):
            if _could_cause(self.ill[inner], self.ill[outer]):
                self._callers[inner].add(outer)
                # A guess is never enough to call the other a victim.
                share = self._explains(self.ill[inner], self.ill[outer])
                self.explained_by[outer][inner] = self._tuning.enough * share
        # Two services that call each other cannot both be victims: the worse hit is not excused.
        for name in sorted(self.ill, key=lambda name: -self.ill[name].shifts[0].factor):
            for callee in [
                one for one in self.explained_by[name] if name in self.explained_by[one]
            ]:
                del self.explained_by[name][callee]

    def _explains(self, inner: Trouble, outer: Trouble) -> float:
        if any(shift.is_silence for shift in outer.shifts):
            return 0  # What stops answering also stops calling.
        enough = self._tuning.enough
        ratio = _ratio(inner, outer)
        # A move far greater than the caller's was not on the way of the caller's requests.
        by_size = min(1, ratio / enough, 1 / (ratio * enough**3) if ratio else 0)
        return by_size * min(1, inner.strength / outer.strength / enough)

    def _reach_from(self, alerted: str | None) -> dict[str, float]:
        graph = self._graph
        # Calls to other services are made for requests, so waiting on them carries a symptom too.
        felt = {name: one for name, one in self.ill.items() if graph.callees(name)} | self._felt
        if alerted in felt:
            reach = {alerted: 1.0}
        else:
            # With no symptom to start from, any service where requests come in may be the one.
            below = graph.dependencies(alerted) if alerted and alerted in graph else None
            known = self._measured | felt.keys()
            reach = {
                name: 1.0
                for name in felt
                if (name in below if below is not None else name in graph or not graph.services)
                and (below is not None or not graph.callers(name) & known)
            }
            if alerted in self._measured:
                return {}
        if alerted in felt and alerted not in graph:
            for name in self.ill:
                self._callers[name].add(alerted)
        waiting = list(reach)
        callees = defaultdict(list)
        for name, callers in self._callers.items():
            for caller in callers & felt.keys():
                callees[caller].append(name)
        while waiting:
            caller = waiting.pop()
            for name in callees[caller]:
                carried = self._explains(self.ill[name], felt[caller])
                sure = min(1, felt[caller].strength / self._tuning.enough)
                if (value := reach[caller] * carried * sure) > reach.get(name, 0):
                    reach[name] = value
                    waiting.append(name)
        return reach


def _ratio(inner: Trouble, outer: Trouble) -> float:
    """The size of one move against the other's, by the same statistic where there is one."""
    moves = [shift for shift in inner.shifts if not shift.is_silence]
    sizes = {shift.metric.name: shift.size for shift in moves}
    ratios = [sizes[s.metric.name] / s.size for s in outer.shifts if s.metric.name in sizes]
    if not ratios:
        clearest = outer.shifts[0]
        alike = (clearest.metric.signal, clearest.metric.unit)
        ratios = [
            s.size / clearest.size for s in moves if (s.metric.signal, s.metric.unit) == alike
        ]
    return max(ratios, default=1)


def _could_cause(inner: Trouble, outer: Trouble) -> bool:
    """For services that the call graph lacks. Trouble is diluted on its way up.

    A caller's latency contains its callee's, so it grows by a smaller factor, however often it
    calls. Of two services that fail alike, the usually faster one is likelier to be the inner.
    """
    if inner.shifts[0].onset > max(shift.onset for shift in outer.shifts):
        return False
    theirs = {shift.metric.name: shift for shift in outer.shifts}
    pairs = [(s, theirs[s.metric.name]) for s in inner.shifts if s.metric.name in theirs]
    if not pairs:
        return False
    # The lowest statistic that moved: a tail jumps when a mere few of the requests are slow.
    own, its = min(pairs, key=lambda pair: pair[0].before)
    if own.onset < its.onset:
        return True
    if own.metric.signal == "latency":
        return own.factor > its.factor
    return own.size > its.size * (0.75 if inner.pace < outer.pace else 1 / 0.75)
