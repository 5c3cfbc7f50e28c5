"""Finds the node that holds all the trouble, when no one service does."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from domain.diagnosis import FaultKind
from domain.wording import listed
from evidence.traces.requests import Step
from evidence.traces.samples import FEWEST_REQUESTS, Culprit, Operations, later_steps, requests_in

# Some spans are bad by chance, wherever they run.
_MOST = 0.8


@dataclass(frozen=True)
class SickNode:
    name: str
    # The services on it that are in trouble.
    residents: list[str]
    kind: FaultKind

    def blamed(self, culprit: Culprit) -> Culprit:
        where = f"{listed(self.residents)} are in trouble only on node {self.name}"
        if self.kind == "node_down":
            where = (
                f"No span comes from node {self.name} any more, where {listed(self.residents)} ran"
            )
        return replace(
            culprit,
            service=self.name,
            kind=self.kind,
            statement=f"{where}: {culprit.statement}",
            residents=self.residents,
        )


def sick_node(bad: Sequence[Step], operations: Operations) -> SickNode | None:
    """A call is on the nodes of both its ends."""
    held: defaultdict[str, defaultdict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for step in bad:
        for span in filter(None, (step.span, step.answer)):
            if span.node:
                held[span.node][span.service].append(step)
    most = _MOST * len(bad)
    targets = Counter(step.target for step in bad if step.target)
    shared = [
        node
        for node, services in held.items()
        if len({step for own in services.values() for step in own}) >= most
        and all(len(own) < most for own in services.values())
    ]
    if len(shared) != 1 or any(count >= most for count in targets.values()):
        return None
    node = shared[0]
    ill = {name for name, own in held[node].items() if requests_in(own) >= FEWEST_REQUESTS}
    placed = {(step.span.service, step.span.node) for step in later_steps(operations)}
    residents = {service for service, host in placed if host == node}
    elsewhere = {service for service, host in placed if host not in (node, None)}
    # Its other services are ill too, or the ill ones do well on other nodes.
    is_borne_out = 2 * len(ill) > len(residents) or ill <= elsewhere
    if len(ill) < 2 or not elsewhere or not is_borne_out:
        return None
    # Time that is lost between the spans is lost in the network.
    is_between = 2 * sum(bool(step.target) for step in bad) > len(bad)
    return SickNode(node, sorted(ill), "node_network" if is_between else "node_pressure")


def silent_node(failed: Sequence[Step], operations: Operations) -> SickNode | None:
    """The node that has fallen silent, if the calls that fail are to several of its services."""
    unanswered = [step for step in failed if step.target and not step.has_children]
    if len(unanswered) < max(FEWEST_REQUESTS, _MOST * len(failed)):
        return None
    # The first few may have failed by chance, before the node did.
    times = sorted(step.span.start for step in unanswered)
    since = times[round((1 - _MOST) * len(times))]
    alive = {step.span.node for step in later_steps(operations) if step.span.start > since}
    ran = defaultdict(set)
    for step in (step for steps in operations.values() for step in steps.before):
        if step.span.node and step.span.node not in alive:
            ran[step.span.node].add(step.span.service)
    for node, services in sorted(ran.items()):
        lost = [step.target or "" for step in unanswered if step.target in services]
        if len(lost) >= _MOST * len(unanswered) and len(set(lost)) > 1:
            return SickNode(node, sorted(set(lost)), "node_down")
    return None
