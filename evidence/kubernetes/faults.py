"""What is wrong with one thing in a cluster, before anyone asks whether it explains the alert."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches

from domain.diagnosis import FaultKind, Strength
from evidence.kubernetes.workloads import Pod, Workload

# What began within this many seconds of the alert may be why it fired.
RECENT = 3600
# What last happened longer ago than this has stopped. A crash loop's back-off is 5 minutes.
CURRENT = 900


@dataclass(eq=False)
class Fault:
    # The one that suffers. None for a node or an Ingress that was alerted on by itself.
    workload: Workload | None
    kind: FaultKind
    strength: Strength
    # Not masked yet, and so not cut either.
    statement: str
    steps: list[str] = field(default_factory=list)
    # What must be mended, where that is not the workload: a node, a namespace, an outside host.
    culprit: str | None = None
    # The object at the end of the path from the alert, as in "Service cart".
    broken: str | None = None
    # The words of the kubelet, the scheduler or the log that bear it out.
    quoted: list[str] = field(default_factory=list)
    since: float | None = None
    pods: list[Pod] = field(default_factory=list)
    # It says that the workload fails but not why, so a dependency's fault would explain it.
    is_vague: bool = False
    # The containers run again, for now.
    has_passed: bool = False
    # When the last of the errors that show it was logged, if they have stopped.
    until: float | None = None
    # Requests cannot get through, however healthy the pods are.
    blocks_traffic: bool = False
    # The workload whose calls show the fault, where that is not the one that has it.
    caller: Workload | None = None
    # The fields of the pod template that it can come from, where its kind does not tell.
    fields: str | None = None
    # The alert is about it, though about no workload that suffers from it.
    is_alerted: bool = False
    # All the workloads that were found to suffer from it.
    sufferers: set[Workload] = field(default_factory=set)
    callers: set[Workload] = field(default_factory=set)

    @property
    def component(self) -> str | None:
        if self.kind == "scheduler_down":
            return None
        return self.culprit or (self.workload.name if self.workload else None)

    @property
    def is_outage(self) -> bool:
        """False of a stuck rollout whose old pods still serve, and of one replica among many."""
        workload = self.workload
        return self.blocks_traffic or not workload or not (workload.ready or workload.is_batch)


def proved_if(is_certain: object) -> Strength:
    return "proved" if is_certain else "likely"


def nearest(name: str, names: Iterable[str], likeness: float = 0.8) -> str | None:
    """What a misspelt name was probably meant to be."""
    return next(iter(get_close_matches(name, list(names), 1, likeness)), None)


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
