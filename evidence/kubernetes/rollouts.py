"""A workload's latest rollout: when it was, and how the new pods differ from the last good ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from domain.exhibits import FieldChange
from domain.wording import listed
from evidence.kubernetes.faults import CURRENT, RECENT
from evidence.kubernetes.objects import Object, annotation, created_at, dig, name_of, owner_of
from evidence.kubernetes.workloads import Pod, Workload, pod_containers

_HASH_LABELS = ("pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash")
_REVISION_NOTES = ("deployment.kubernetes.io/revision", "rollout.argoproj.io/revision")
_OF_CONTAINER = re.compile(r"\w*[cC]ontainers\[(?P<name>[^\]]+)\](?:\.(?P<probe>\w+Probe))?")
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
    # It went back to an earlier revision, and left no pod of the later one ready.
    is_retreat: bool = False
    # The one before it was replaced within minutes, as a first try at the same change would be.
    is_second_try: bool = False

    @property
    def undo(self) -> str | None:
        """None where kubectl cannot do it, or an operator would take it back."""
        workload = self.workload
        target = f" --to-revision={self.good_revision}" if self.good_revision else ""
        if self.is_retreat or (workload.item and owner_of(workload.item)):
            return None
        if workload.kind == "Rollout":
            return f"kubectl argo rollouts undo {workload.name} -n {workload.namespace}{target}"
        is_known = workload.kind in ("Deployment", "StatefulSet", "DaemonSet")
        return f"{workload.kubectl} rollout undo {workload.reference}{target}" if is_known else None

    @property
    def summary(self) -> str:
        told = list(dict.fromkeys(self._added(change) or _told(change) for change in self.changes))
        which = f"revision {self.revision}" if self.revision else "the last revision"
        return f"{which} {listed(told, 2) or 'changed nothing that is shown'}"

    def _added(self, change: FieldChange) -> str | None:
        """A new container or probe is one change, however many fields it has."""
        if not (own := _OF_CONTAINER.match(change["field"])):
            return None
        before = self.container_before(own["name"])
        if not before:
            return f"added the container {own['name']}"
        return f"added a {own['probe']}" if own["probe"] and own["probe"] not in before else None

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
    serving = [one for one in older if any(pod.is_ready for pod in _pods_of(workload, one))]
    good, pods = (serving or older)[-1], _pods_of(workload, new)
    at = created_at(new)
    if is_back := bool(at and any((created_at(one) or 0) > at for one in older)):
        # A rollback brings an old ReplicaSet back, under a new number and with its old date.
        at = min(filter(None, (pod.created_at for pod in pods)), default=None)
    numbers, changes = (_number(new), _number(good)), _changes(good, new)
    is_retreat = is_back and not serving
    is_second = bool(at and older[1:] and not serving and (created_at(good) or 0) > at - CURRENT)
    return Rollout(workload, at, *numbers, _template(good), changes, pods, is_retreat, is_second)


def untried_rollout_of(workload: Workload, now: float) -> Rollout | None:
    """One that is recent or stuck. What has served for days is not why it fails now."""
    rollout = rollout_of(workload)
    if not rollout or not rollout.at or rollout.at > now - RECENT:
        return rollout
    return rollout if any(pod not in rollout.new_pods for pod in workload.ready) else None


def changes_since(workload: Workload, pod: Pod) -> list[FieldChange]:
    """How the latest revision differs from the pod's."""
    revisions = sorted(filter(_template, workload.children), key=_number)
    own = next((one for one in revisions if _is_of(pod, one)), None)
    return _changes(own, revisions[-1]) if own else []


def _changes(old: Object, new: Object) -> list[FieldChange]:
    before, after = dict(_fields(_template(old))), dict(_fields(_template(new)))
    changes = [
        FieldChange(field=field, before=before.get(field), after=after.get(field))
        for field in after | before
        if before.get(field) != after.get(field)
    ]
    # Labels and annotations change with every release, and are seldom the fault.
    return sorted(changes, key=lambda change: change["field"].startswith("metadata"))


def template_of(workload: Workload, pod: Pod) -> Object:
    """What the pod was made from, before a mesh or another webhook rewrote it."""
    own = next((one for one in workload.children if _is_of(pod, one)), None)
    return (own and _template(own)) or workload.template


def _template(revision: Object) -> Object:
    return dig(revision, "spec", "template") or dig(revision, "data", "spec", "template") or {}


def _number(revision: Object) -> int:
    noted = next(filter(None, (annotation(revision, key) for key in _REVISION_NOTES)), None)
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
