"""How deep each kind of fault lies, and which kinds it can cause along which edges."""

from enum import IntEnum
from typing import Literal, NamedTuple

from domain.diagnosis import Claim, FailedCall, FaultKind


class Depth(IntEnum):
    # What callers feel.
    SYMPTOM = 0
    # What a resource shows.
    STRAIN = 1
    GONE = 2
    # Why it is so. Every kind that is not listed below names one.
    MECHANISM = 3


_DEPTHS: dict[FaultKind, Depth] = {
    **dict.fromkeys(("errors", "slow", "backlog"), Depth.SYMPTOM),
    **dict.fromkeys(("cpu", "memory"), Depth.STRAIN),
    "down": Depth.GONE,
}
# After these, nothing answers at the component's address.
STOPS: tuple[FaultKind, ...] = ("down", "crash", "oom")
_OF_NODES: tuple[FaultKind, ...] = ("node_down", "node_runtime", "node_network", "node_pressure")

# own: both are of one component. needs: the effect's component depends on the cause's.
# failed_call: as `needs`, and the effect's own evidence is a call that failed on the way there.
Edge = Literal["own", "needs", "failed_call"]


class _Row(NamedTuple):
    edge: Edge
    # Kinds, or a depth: for a cause the least, for an effect the greatest.
    cause: tuple[FaultKind, ...] | Depth
    effect: tuple[FaultKind, ...] | Depth


_ROWS = (
    _Row("own", Depth.GONE, Depth.SYMPTOM),
    _Row("own", Depth.MECHANISM, Depth.GONE),
    _Row("own", ("cpu",), ("slow",)),
    # Sessions pile up behind a lock, and its holder is a long transaction.
    _Row("own", ("lock",), ("connections", "other")),
    _Row("own", ("traffic",), ("connections", "file_descriptors", "rate_limited")),
    _Row("own", ("disk_full",), ("read_only",)),
    _Row("needs", Depth.SYMPTOM, Depth.SYMPTOM),
    # A dependency that is merely slow stops no process.
    _Row("needs", Depth.GONE, Depth.GONE),
    # A sick node does these to its pods. It does not misspell their images.
    _Row("needs", _OF_NODES, ("crash", "oom", "probe_timing", "dns", "registry_unreachable")),
    _Row("needs", ("node_down", "node_runtime"), ("node_network",)),
    # A pool runs dry behind a slow database, and a stopped container loses its name.
    _Row("failed_call", Depth.SYMPTOM, ("connections",)),
    _Row("failed_call", Depth.GONE, ("crash", "dns")),
    _Row("failed_call", ("rate_limited",), ("rate_limited",)),
)


def depth_of(claim: Claim) -> Depth:
    if claim.get("is_symptom") or (claim["kind"] == "other" and claim["strength"] != "proved"):
        return Depth.SYMPTOM
    return _DEPTHS.get(claim["kind"], Depth.MECHANISM)


def call_to_blame(claim: Claim) -> FailedCall | None:
    """A failed call that tells of the other side, not of the caller's own pool or password."""
    call = claim.get("failed_call")
    return call if call and call["kind"] in ("down", "slow", "errors") else None


def can_cause(cause: Claim, effect: Claim, edge: Edge) -> bool:
    def is_cause(wanted: tuple[FaultKind, ...] | Depth) -> bool:
        if not isinstance(wanted, Depth):
            return cause["kind"] in wanted
        # Whatever the reason that a component has stopped, its callers find it gone.
        is_gone = edge != "own" and cause["kind"] in STOPS
        return max(depth_of(cause), Depth.GONE * is_gone) >= wanted

    def is_effect(wanted: tuple[FaultKind, ...] | Depth) -> bool:
        return depth_of(effect) <= wanted if isinstance(wanted, Depth) else effect["kind"] in wanted

    return any(row.edge == edge and is_cause(row.cause) and is_effect(row.effect) for row in _ROWS)
