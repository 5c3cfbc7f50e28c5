"""Which names stand for one thing, what depends on what, and what the alert is about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from domain.diagnosis import Dependency
from domain.findings import Finding
from domain.labels import (
    NO_SUBJECTS,
    PLACE_LABELS,
    WORKLOAD_LABELS,
    is_exporter,
    service_named,
    workload_of,
)
from domain.names import key_of, split_address, stem_of
from domain.places import WIDER, Place, are_apart, place_key, place_of


@dataclass(eq=False)
class Entity:
    """A workload, service, database, queue, host, node or third party."""

    name: str
    place: Place
    # What it calls or watches, and the machines that it runs on.
    callees: dict["Entity", None] = field(default_factory=dict, repr=False)
    hosts: dict["Entity", None] = field(default_factory=dict, repr=False)


class Topology:
    def __init__(
        self,
        labels: Mapping[str, str],
        findings: Iterable[Finding],
        dependencies: Iterable[Dependency],
        service_labels: Sequence[str],
    ) -> None:
        self.home = place_of(labels)
        self._by_key: defaultdict[str, list[Entity]] = defaultdict(list)
        self._below: dict[Entity, set[Entity]] = {}
        edges = sorted(dependencies, key=lambda edge: edge["id"])
        named = (service_named(labels, names) for names in (service_labels, WORKLOAD_LABELS))
        # As the alert spells them.
        self.services = list(dict.fromkeys(filter(None, named)))
        mentions = [*_mentions(findings, edges), *((name, None, "") for name in self.services)]
        self._keys = _merged_spellings(mentions, edges)
        # Those whose place is known first, so that the others can join them.
        for name, place, _ in sorted(mentions, key=lambda one: (one[1] is None, one[0])):
            self.entity(name, place)

        watched: defaultdict[Entity, list[Entity]] = defaultdict(list)
        contained = set()
        # Those in a call graph, as against a name that only an error gave.
        self.in_calls: set[Entity] = set()
        for edge in edges:
            one = self.entity(edge["component"], edge.get("place"))
            other = self.entity(edge["needs"], edge.get("needs_place"))
            if edge["how"] == "contains":
                contained |= {other} if edge["component"] == self.home.get("namespace") else set()
            elif one is not other:
                (one.hosts if edge["how"] == "runs_on" else one.callees)[other] = None
                watched[one] += [other] * (edge["how"] == "watches")
                if edge["how"] == "calls" and not edge.get("partial"):
                    self.in_calls |= {one, other}

        own = [self.entity(name) for name in self.services]
        alerted = [*own, *self._named_by(labels)]
        # In the order of the labels, the alerted service first.
        self.alerted = list(
            dict.fromkeys([*alerted, *(w for one in alerted for w in watched[one])])
        )
        # An alert about one workload is not about its whole namespace.
        starts = {*self.alerted, *(() if own else contained)}
        self.reached = starts.union(*map(self.below, starts))
        self.knows_calls = not self.in_calls.isdisjoint(own)

    def add_call(self, caller: Entity, callee: Entity) -> None:
        """Of a caller that is reached."""
        caller.callees[callee] = None
        self._below.clear()
        self.reached |= {callee, *self.below(callee)}

    def entity(self, name: str | None, place: Place | None = None) -> Entity:
        """The thing of that name, added if it is new. With no place, it is where the alert is."""
        if found := self.resolve(name, place):
            return found
        bare, there = self._located(name, place)
        known = self._by_key[self._key(bare)]
        if not (same := [one for one in known if place_key(one.place) == place_key(there)]):
            known.append(Entity(bare, there))
        return same[0] if same else known[-1]

    def resolve(self, name: str | None, place: Place | None = None) -> Entity | None:
        """None if nothing of that name is known there, or if several things are."""
        bare, there = self._located(name, place)
        known = [e for e in self._by_key.get(self._key(bare), ()) if not are_apart(e.place, there)]
        if len(known) > 1 or place is not None:
            known = [one for one in known if place_key(one.place) == place_key(there)]
        return known[0] if len(known) == 1 else None

    def names(self, component: str | None, place: Place | None = None) -> bool:
        """Whether the alert is about the component itself, or about its exporter."""
        return self.resolve(component, place) in self.alerted

    def is_elsewhere(self, entity: Entity) -> bool:
        """Whether it is known to be in another environment, region or cluster than the alert."""
        return are_apart(entity.place, self.home, WIDER)

    def below(self, entity: Entity) -> set[Entity]:
        """All that it depends on."""
        if entity not in self._below:
            found, waiting = set[Entity](), [entity]
            while waiting:
                one = waiting.pop()
                new = {*one.callees, *one.hosts} - found
                found |= new
                waiting += new
            self._below[entity] = found
        return self._below[entity]

    def is_below(self, lower: Entity, upper: Entity) -> bool:
        """Whether `upper` depends on `lower`. Of two that depend on each other, neither is."""
        return lower in self.below(upper) and upper not in self.below(lower)

    def _key(self, name: str) -> str:
        return self._keys.get(key_of(name), key_of(name))

    def _located(self, name: str | None, place: Place | None) -> tuple[str, Place]:
        host, namespace = split_address(name or "")
        there = self.home.copy()
        if place is not None:
            there.pop("namespace", None)
            there |= place
        if namespace:
            there["namespace"] = namespace
        # Two ports of one host are two servers.
        return host if namespace else name or "", there

    def _named_by(self, labels: Mapping[str, str]) -> Iterator[Entity]:
        """The known things that any label names: by name, as a pod, or by an address."""
        for label, value in labels.items():
            if value and label not in NO_SUBJECTS and not is_exporter(value):
                host = split_address(value)[0]
                forms = [value, host, *([workload_of(value)] if "pod" in label else [])]
                forms += [host.partition(".")[0]] if label in PLACE_LABELS else []
                yield from list(filter(None, map(self.resolve, forms)))[:1]


# A name, its place if that is known, and the source that used it.
_Mention = tuple[str, Place | None, str]


def _mentions(findings: Iterable[Finding], edges: list[Dependency]) -> Iterator[_Mention]:
    for finding in findings:
        claims = [finding["claim"]] if "claim" in finding else []
        for about in (*claims, *finding.get("healthy", ())):
            # What one component says of another is in that one's spelling, not the source's.
            source = "" if about.get("hearsay") else finding["source"]
            yield about["component"] or "", about.get("place"), source
        if "change" in finding:
            yield finding["change"]["component"], finding["change"].get("place"), ""
    for edge in edges:
        for name, place in (
            (edge["component"], edge.get("place")),
            (edge["needs"], edge.get("needs_place")),
        ):
            yield name, place, "edges" if place else ""


def _merged_spellings(mentions: list[_Mention], edges: list[Dependency]) -> dict[str, str]:
    """One key for `cart` and `cart-service`, unless a source knows both or one calls the other."""
    users: defaultdict[str, defaultdict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for name, place, source in mentions:
        where = (place or {}).get("namespace")
        users[stem_of(name)][key_of(name)] |= {(source, where)} if source else set()
    calls = {(key_of(e["component"]), key_of(e["needs"])) for e in edges if e["how"] == "calls"}
    return {
        name: min(names)
        for names in users.values()
        if all(
            names[one].isdisjoint(names[other]) and calls.isdisjoint([(one, other), (other, one)])
            for one, other in combinations(names, 2)
        )
        for name in names
    }
