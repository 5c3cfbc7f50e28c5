"""A workload's latest rollout: when it was, and how the new pods differ from the last good ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from domain.exhibits import FieldChange
from domain.wording import listed
from evidence.kubernetes.faults import RECENT
from evidence.kubernetes.objects import Object, annotation, created_at, dig, name_of, owner_of
from evidence.kubernetes.workloads import Pod, Workload, pod_containers

_HASH_LABELS = ("pod-template-hash", "controller-revision-hash")
_IGNORED = (*_HASH_LABELS, "creationTimestamp", "$patch")


@dataclass(frozen=True)
class Rollout:
    workload: Workload
    at: float | None
    # 0 where the numbers are not known.
    revision: int
    good_revision: int
    good_template: Object
    changes: list[FieldChange]
    new_pods: list[Pod]

    @property
    def undo(self) -> str:
        target = f" --to-revision={self.good_revision}" if self.good_revision else ""
        return f"{self.workload.kubectl} rollout undo {self.workload.reference}{target}"

    @property
    def summary(self) -> str:
        told = [_told(change) for change in self.changes]
        which = f"revision {self.revision}" if self.revision else "the last revision"
        return f"{which} {listed(told, 2) or 'changed nothing that is shown'}"

    def container_before(self, name: str) -> Object:
        return next((one for one in pod_containers(self.good_template) if one["name"] == name), {})

    def changed(self, part: str) -> bool:
        return any(part in change["field"] for change in self.changes)


def rollout_of(workload: Workload) -> Rollout | None:
    """None of a first revision, which replaced nothing."""
    revisions = sorted(filter(_template, workload.children), key=_number)
    if workload.is_batch or len(revisions) < 2:
        return None
    *older, new = revisions
    serving = (one for one in reversed(older) if any(p.is_ready for p in _pods_of(workload, one)))
    good, pods = next(serving, older[-1]), _pods_of(workload, new)
    at = created_at(new)
    if at and any((created_at(one) or 0) > at for one in older):
        # A rollback brings an old ReplicaSet back, under a new number and with its old date.
        at = min(filter(None, (pod.created_at for pod in pods)), default=None)
    before, after = dict(_fields(_template(good))), dict(_fields(_template(new)))
    changes = [
        FieldChange(field=field, before=before.get(field), after=after.get(field))
        for field in after | before
        if before.get(field) != after.get(field)
    ]
    # Labels and annotations change with every release, and are seldom the fault.
    changes.sort(key=lambda change: change["field"].startswith("metadata"))
    return Rollout(workload, at, _number(new), _number(good), _template(good), changes, pods)


def untried_rollout_of(workload: Workload, now: float) -> Rollout | None:
    """One that is recent or stuck. What has served for days is not why it fails now."""
    rollout = rollout_of(workload)
    if not rollout or not rollout.at or rollout.at > now - RECENT:
        return rollout
    return rollout if any(pod not in rollout.new_pods for pod in workload.ready) else None


def template_of(workload: Workload, pod: Pod) -> Object:
    """What the pod was made from, before a mesh or another webhook rewrote it."""
    own = next((one for one in workload.children if _is_of(pod, one)), None)
    return (own and _template(own)) or workload.template


def _template(revision: Object) -> Object:
    return dig(revision, "spec", "template") or dig(revision, "data", "spec", "template") or {}


def _number(revision: Object) -> int:
    noted = annotation(revision, "deployment.kubernetes.io/revision")
    return int(revision.get("revision") or noted or 0)


def _is_of(pod: Pod, revision: Object) -> bool:
    if revision["kind"] == "ControllerRevision":
        return name_of(revision).endswith(pod.labels.get("controller-revision-hash", " "))
    return owner_of(pod.item) == (revision["kind"], name_of(revision))


def _pods_of(workload: Workload, revision: Object) -> list[Pod]:
    return [pod for pod in workload.pods if _is_of(pod, revision)]


def _fields(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            if name not in _IGNORED:
                yield from _fields(inner, f"{path}.{name}".lstrip(".").removeprefix("spec."))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, inner in enumerate(value):
            rest = {name: one for name, one in inner.items() if name != "name"}
            yield from _fields(rest or "present", f"{path}[{inner.get('name', index)}]")
    elif value not in (None, {}, []):
        yield path, " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _told(change: FieldChange) -> str:
    field = change["field"].removesuffix(".value")
    if field.startswith("containers["):
        field = field.partition("].")[2] or field
    before, after = change["before"], change["after"]
    if field.endswith("restartedAt"):
        return "restarted its pods"
    if after is None:
        return f"removed {field}"
    if after.startswith("[masked"):
        return f"{'changed' if before else 'added'} {field}"
    if before is None:
        return f"set {field} to {after}"
    if field == "image" and before.rpartition("/")[0] == after.rpartition("/")[0]:
        before, after = before.rpartition("/")[2], after.rpartition("/")[2]
    return f"changed {field} from {before} to {after}"
