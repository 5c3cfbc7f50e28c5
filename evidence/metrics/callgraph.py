"""Who calls whom."""

from collections import defaultdict
from collections.abc import Container, Iterable

from domain.names import spelt_as


class CallGraph:
    def __init__(self, calls: Iterable[tuple[str, str]] = ()) -> None:
        self._callees: defaultdict[str, set[str]] = defaultdict(set)
        self._callers: defaultdict[str, set[str]] = defaultdict(set)
        for caller, callee in calls:
            if caller != callee:
                self._callees[caller].add(callee)
                self._callers[callee].add(caller)

    def __contains__(self, service: str) -> bool:
        return service in self._callees or service in self._callers

    @property
    def services(self) -> set[str]:
        return {*self._callees, *self._callers}

    def spelt_as(self, services: Iterable[str]) -> "CallGraph":
        """Traces and metrics often name one service in two spellings."""
        known = set(services)
        new = {
            name: spelt_as(name, known - self.services) or name for name in self.services - known
        }
        return CallGraph((new.get(one, one), new.get(other, other)) for one, other in self.pairs())

    def pairs(self) -> list[tuple[str, str]]:
        return sorted((one, other) for one, others in self._callees.items() for other in others)

    def callers(self, service: str) -> set[str]:
        return self._callers.get(service, set())

    def callees(self, service: str) -> set[str]:
        return self._callees.get(service, set())

    def dependencies(self, service: str, stop_at: Container[str] = ()) -> set[str]:
        """All that the service depends on, looking no further than any service in `stop_at`."""
        found, waiting = {service}, [service]
        while waiting:
            for callee in self.callees(waiting.pop()) - found:
                found.add(callee)
                if callee not in stop_at:
                    waiting.append(callee)
        return found - {service}
