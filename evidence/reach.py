"""Which components can have a part in an alert: those it names, and what they depend on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum

from domain.diagnosis import Claim, Dependency
from domain.labels import PLACE_LABELS, WORKLOAD_LABELS, service_named


class Link(IntEnum):
    """How well a component is tied to the alert."""

    NONE = 0
    # It moves with the alert, and nothing is known of who calls whom.
    CORRELATED = 1
    # The alert names it, or something that depends on it.
    DEPENDED_ON = 2
    # A source followed the alert to it.
    TRACED = 3


def key_of(component: str | None) -> str:
    """Traces, metrics and labels often write one name in different cases."""
    return (component or "").casefold()


class Reach:
    def __init__(
        self,
        labels: Mapping[str, str],
        dependencies: Iterable[Dependency],
        service_labels: Sequence[str],
    ) -> None:
        named = (service_named(labels, names) for names in (service_labels, WORKLOAD_LABELS))
        # As the alert spells them.
        self.services = list(dict.fromkeys(filter(None, named)))
        self._namespace = key_of(labels.get("namespace"))
        self._needs: defaultdict[str, dict[str, Dependency]] = defaultdict(dict)
        self._below: dict[str, set[str]] = {}
        contained, in_calls = set(), set()
        for edge in dependencies:
            component, needs = key_of(edge["component"]), key_of(edge["needs"])
            if edge["how"] != "contains":
                self._needs[component][needs] = edge
            elif component == self._namespace:
                contained.add(needs)
            if edge["how"] == "calls":
                in_calls |= {component, needs}

        places = [labels[name] for name in PLACE_LABELS if labels.get(name)]
        places += [place.rpartition(":")[0] for place in places if ":" in place]
        self._alerted = {*map(key_of, [*self.services, *places])}
        self._alerted |= {
            needs
            for name in self._alerted
            for needs, edge in self._needs[name].items()
            if edge["how"] == "watches"
        }
        # An alert about one workload is not about its whole namespace.
        starts = self._alerted if self.services else self._alerted | contained
        self._reached = starts.union(*map(self._all_below, starts))
        self._knows_calls = not in_calls.isdisjoint(map(key_of, self.services))

    def names(self, component: str | None) -> bool:
        """Whether the alert is about the component itself, or about its exporter."""
        return key_of(component) in self._alerted

    def is_alerted(self, claim: Claim) -> bool:
        if claim["kind"] == "quota":
            return key_of(claim["component"]) == self._namespace
        return self.names(claim["component"])

    def link(self, claim: Claim) -> Link:
        if claim.get("link") == "traced":
            return Link.TRACED
        if self.is_alerted(claim) or key_of(claim["component"]) in self._reached:
            return Link.DEPENDED_ON
        if claim.get("link") == "correlated" and not self._knows_calls:
            return Link.CORRELATED
        return Link.NONE

    def needs_of(self, component: str | None) -> list[str]:
        """What it calls or watches, as the sources spell it."""
        edges = self._needs.get(key_of(component), {}).values()
        return [edge["needs"] for edge in edges if edge["how"] != "runs_on"]

    def is_below(self, lower: str | None, upper: str | None) -> bool:
        """Whether `upper` depends on `lower`. Of two that depend on each other, neither is."""
        lower, upper = key_of(lower), key_of(upper)
        return lower in self._all_below(upper) and upper not in self._all_below(lower)

    def _all_below(self, name: str) -> set[str]:
        if name not in self._below:
            found, waiting = set[str](), [name]
            while waiting:
                new = self._needs.get(waiting.pop(), {}).keys() - found
                found |= new
                waiting += new
            self._below[name] = found
        return self._below[name]
