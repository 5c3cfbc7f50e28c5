"""What a container's log can say that is the container's own to mend."""

import re
from typing import NamedTuple

from domain.diagnosis import FaultKind
from evidence.kubernetes.objects import dig, each
from evidence.kubernetes.servers import product_in
from evidence.kubernetes.workloads import Container
from evidence.logtext.complaints import complaint_in
from evidence.logtext.events import Event


class Trouble(NamedTuple):
    kind: FaultKind
    step: str
    # False where the words fit other faults too.
    is_certain: bool = True


_STEPS: dict[FaultKind, str] = {
    "oom": "Raise its heap or its memory limit, or find what uses the memory.",
    "permission": "Check runAsUser and fsGroup against the owner of what it opens.",
    "port_conflict": "Give it a port that no other container of the pod, or of its host, uses.",
    "disk_full": "Free space on its volume, or enlarge the claim.",
}
# In a server's own log, these are not a dependency's.
_STEPS_FOR_SERVERS: dict[FaultKind, str] = {
    "disk_full": _STEPS["disk_full"],
    "connections": "See who holds its connections, and whether its limit was lowered.",
    "memory": "Raise the memory that it may use, or free some.",
}
# What programs say as they start, and of their own limits.
_WORDINGS = {
    r'is forbidden: User \\*"system:serviceaccount:': Trouble(
        "permission", "Grant its ServiceAccount that right, in a Role or a ClusterRole."
    ),
    r"(?:acquir|obtain|wait)\w* (?:for )?(?:the |an? )?(?:change ?log|migrations?|schema) lock"
    r"|migration table is already locked|dirty database version"
    r"|lock file \S+ (?:already )?exists|migrations? (?:is|are) locked": Trouble(
        "lock",
        "Make sure that its holder is gone, then release the lock. A rollback leaves it held.",
        is_certain=False,
    ),
    r"could not resolve placeholder|missing (?:required )?env(?:ironment)? ?var"
    r"|env(?:ironment)? ?var\w* .{0,80}(?:not set|is required|is missing|must be set)": Trouble(
        "missing_config", "Give it the setting that the error names.", is_certain=False
    ),
    r"too many open files|\bEMFILE\b|inotify.{0,40}(?:limit|no space)|limit .{0,40}(?:inotify"
    r"|file watchers)": Trouble(
        "file_descriptors",
        "Raise its limit of open files, or find what it does not close.",
        is_certain=False,
    ),
    r"flood.stage disk watermark \S+ exceeded on": Trouble("disk_full", _STEPS["disk_full"]),
}
_WORDED = [(re.compile(words, re.IGNORECASE), trouble) for words, trouble in _WORDINGS.items()]


def trouble_in(event: Event, container: Container) -> Trouble | None:
    gist = event.gist[:2000]
    if worded := next((trouble for words, trouble in _WORDED if words.search(gist)), None):
        return worded
    if not (complaint := complaint_in(gist)):
        return None
    if complaint.blames_dependency:
        is_own = is_server(container) and not (event.has_exception or complaint.host)
        step = _STEPS_FOR_SERVERS.get(complaint.kind) if is_own else None
        return Trouble(complaint.kind, step, complaint.kind == "disk_full") if step else None
    if complaint.kind == "read_only":
        is_hardened = dig(container.spec, "securityContext", "readOnlyRootFilesystem")
        why = "It has readOnlyRootFilesystem: mount" if is_hardened else "Mount"
        return Trouble("permission", f"{why} a writable volume, such as an emptyDir, at that path.")
    return Trouble(complaint.kind, _STEPS[complaint.kind]) if complaint.kind in _STEPS else None


def is_server(container: Container) -> bool:
    """A database, a broker or a registry, by its image or its port."""
    ports = (str(one["containerPort"]) for one in each(container.spec, "ports"))
    name = container.spec.get("image", "").rpartition("/")[2]
    is_client = re.search("exporter|consumer|producer|worker|client|service", name)
    return bool(
        product_in(" ".join(["" if is_client else container.spec.get("image", ""), *ports]))
    )
