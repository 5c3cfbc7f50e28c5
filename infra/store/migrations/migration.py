"""What one rise of the format changes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from domain.alert_masking import AlertMasker

Json = dict[str, Any]


@dataclass
class StoredIncident:
    """What lies outside the graph's state. A migration edits it in place."""

    id: str
    severity: str
    # Each is an alert's identity, the alert, and more.
    samples: list[list[Any]]
    # The questions, without their decisions.
    reviews: list[Json]
    # The record of each intent and each outcome.
    calls: list[Json]
    # The reviews' decisions, and the feedback.
    remarks: list[Json]
    mask: AlertMasker


@dataclass(frozen=True)
class Migration:
    # The format that it leads to.
    format: int
    incident: Callable[[StoredIncident], None] = lambda incident: None
    # Edits any part of a state in place: a checkpoint of the graph or a subgraph, one value that a
    # node wrote, the published fields, or a fork's seed. It may add, rename and remove fields.
    state: Callable[[Json, StoredIncident], None] = lambda state, incident: None
    # A node that is gone -> those that do its work. Give one to rename it, the same one to merge
    # several, or several to split it. If it was under way, they run from their start.
    nodes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # From a state and the nodes due at it: node -> the one that their results now lead to instead.
    detours: Callable[[Json, list[str]], Mapping[str, str]] = lambda state, due: {}

    def successors(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(new for name in names for new in self.nodes.get(name, (name,))))

    def edit(self, state: Json, incident: StoredIncident) -> None:
        """A subgraph's `plan` is no list of nodes."""
        if isinstance(state.get("plan"), list):
            state["plan"] = self.successors(state["plan"])
        self.state(state, incident)
