"""Why a pod that has a node starts no container.

Its image, its settings, its volumes, its sandbox.
"""

import re

from domain.diagnosis import FaultKind
from domain.wording import listed, span
from evidence.kubernetes.causes.volumes import held_volume_fault
from evidence.kubernetes.faults import Fault, nearest, proved_if
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, each
from evidence.kubernetes.remedies import edit_step
from evidence.kubernetes.rollouts import rollout_of
from evidence.kubernetes.workloads import Container, Pod, Workload, pod_containers

_PULLING = ("ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable")
_BAD_IMAGE = ("InvalidImageName", "ErrImageNeverPull")
_OTHER_PLATFORM = r"no match(?:ing manifest| for platform)"
_MOUNTING = ("FailedMount", "FailedAttachVolume")
# The first that matches counts: a failed login also "failed to resolve reference".
_PULL_FAILURES: dict[FaultKind, str] = {
    "disk_full": r"no space left",
    "registry_unreachable": r"no such host|dial tcp|timeout|deadline exceeded|x509|tls:"
    r"|connection re(?:fused|set)|server misbehaving|HTTP response to HTTPS|\b50[0234] [A-Z]"
    r"|network is unreachable",
    "registry_denied": r"unauthori[sz]ed|denied|forbidden|authori[sz](?:e|ation)|authentication"
    r"|no basic auth|toomanyrequests|too many requests",
    "image_missing": rf"not ?found|manifest unknown|name unknown|{_OTHER_PLATFORM}",
    # Any reason at all.
    "other": r"^(?!Back-off pulling image \S+$)\S+ ",
}
_MISSING = re.compile(
    r'(?i)(?P<kind>secret|configmap)s? "(?P<name>[^"]+)" not found'
    r"|couldn't find key (?P<key>\S+) in (?P<holder>\w+ \S+)|non-existent \w+ key: (?P<item>\S+)"
)
_TOO_LITTLE_MEMORY = re.compile(r"(?i)OOM-killed|memory limit too low|minimum memory limit")
_RUNTIME_GONE = re.compile(r"\.sock\b|container runtime is down")
_NO_NETWORK = re.compile(r"(?i)network|\bcni\b|IP address")
_NOT_ALLOWED = re.compile(r"(?i)permission denied|runAsNonRoot|not permitted|access denied")
# An image may take this long to pull, or a volume to attach.
_SLOW_START = 600


def starting_fault(namespace: Namespace, workload: Workload, pod: Pod) -> Fault | None:
    for container in pod.containers:
        reason, said = container.waiting.get("reason", ""), container.waiting.get("message", "")
        if reason in (*_PULLING, *_BAD_IMAGE):
            return _pull_fault(namespace, workload, pod, container)
        if reason.startswith(("CreateContainer", "RunContainer")):
            failures = (
                e
                for e in namespace.events(pod.item, "Failed")
                if e.container in (None, container.name)
            )
            said = said or next((event.message for event in failures), reason)
            return _refused(namespace, workload, pod, workload.subject(container), said)
        could_not_run = container.last_exit.get("reason") in ("StartError", "ContainerCannotRun")
        if could_not_run and not container.is_running:
            said = container.last_exit.get("message", "")
            return _refused(namespace, workload, pod, workload.subject(container), said)
    if any(container.is_running or container.last_exit for container in pod.containers):
        return None

    waited = namespace.now - (pod.created_at or namespace.now)
    reasons = (*_MOUNTING, "FailedCreatePodSandBox", "NetworkNotReady")
    # A pod gets its address once its volumes and its sandbox are there.
    is_past_them = dig(pod.item, "status", "podIP") and not pod.spec.get("hostNetwork")
    events = [] if is_past_them else namespace.events(pod.item, *reasons)
    if not is_past_them and (held := held_volume_fault(namespace, workload, pod, events)):
        return held
    # The kubelet follows each failed mount with a timeout that names no reason.
    events.sort(key=lambda event: "timed out waiting" in event.message)
    if events:
        event = events[0]
        fault = _refused(namespace, workload, pod, workload.name, event.message, event.reason)
        if event.reason == "FailedAttachVolume" and fault.kind == "volume_unbound":
            fault.kind = "volume_attach"
        if event.times == 1 and waited < 30:  # a first try often fails, as a cache fills
            fault.strength = "weak"
        return fault
    if absent := _absent_configmap(namespace, workload, pod):
        return absent
    if waited < _SLOW_START:
        return None
    statement = f"{pod.name} has started no container in {span(waited)}, and no event says why."
    steps = [f"Read the kubelet's log on {pod.node}."]
    return Fault(workload, "other", "weak", statement, steps, is_vague=True)


def _pull_fault(namespace: Namespace, workload: Workload, pod: Pod, container: Container) -> Fault:
    image, who = container.spec.get("image", ""), workload.subject(container)
    step = edit_step("Set an image that exists", workload, "image", f"{container.name}=IMAGE")
    if (reason := container.waiting["reason"]) in _BAD_IMAGE:
        why = (
            "is no valid name"
            if reason == "InvalidImageName"
            else "is not on the node, and may not be pulled"
        )
        return Fault(
            workload, "image_missing", "proved", f"The image {image} of {who} {why}.", [step]
        )

    told = [
        event.message for event in namespace.events(pod.item, "Failed") if image in event.message
    ]
    told.insert(0, container.waiting.get("message", ""))
    repository, registry = _repository(image), _registry(image)
    reasons = (
        (kind, said)
        for said in told
        for kind, words in _PULL_FAILURES.items()
        if re.search(words, said.replace(repository, ""), re.IGNORECASE)
    )
    kind, said = min(reasons, key=lambda one: one[0] == "other", default=(None, ""))
    last_clause = ": ".join(said.split(": ")[-2:]).replace(image, "it")
    secrets = [one["name"] for one in each(pod.spec, "imagePullSecrets")]
    lacks_secret = namespace.events(pod.item, "FailedToRetrieveImagePullSecret")
    is_limited = re.search(r"(?i)too ?many ?requests", said)
    # Registries give a stranger one answer for a private repository and for one that is not there.
    is_certain = kind is not None and (kind != "registry_denied" or bool(secrets or is_limited))
    if kind == "registry_denied" and "does not exist" in said and not lacks_secret:
        rollout, is_certain = rollout_of(workload), False
        before = rollout.container_before(container.name).get("image", "") if rollout else ""
        if _repository(before) != repository and not secrets:
            kind = "image_missing"
    if kind == "registry_denied" and not (secrets or is_limited) and _is_official(repository):
        kind, is_certain = "image_missing", False
    fault = Fault(
        workload, kind or "image_missing", proved_if(is_certain), "", quoted=[said] if said else []
    )
    if kind == "registry_unreachable":
        why = f'the registry {registry} cannot be reached from {pod.node} ("{last_clause}")'
        step = (
            f"Check the registry's name in {workload.reference}, and that {pod.node} can reach it."
        )
    elif kind == "registry_denied" and is_limited:
        why, step = (
            f"{registry} limits the rate of pulls",
            "Log in to the registry, or use a mirror.",
        )
    elif kind == "registry_denied":
        state = "does not exist" if lacks_secret else "does not get it in"
        own = (
            f"its pull secret {listed(secrets)} {state}"
            if secrets
            else "the pod has no pull secret"
        )
        why = f"{registry} denies access, and {own}"
        step = f"Give {workload.reference} imagePullSecrets that may read {repository}."
    elif kind == "disk_full":
        why, step = f"the disk of node {pod.node} is full", f"Free disk space on {pod.node}."
        fault.kind, fault.culprit = "node_pressure", pod.node
    elif kind == "other":
        why, step = f'"{last_clause}"', f"If it lasts, try the pull on {pod.node}, with crictl."
        fault.strength = "likely"
    elif re.search(_OTHER_PLATFORM, said):
        why = f"it is not built for the platform of {pod.node}"
        step = f"Build it for that platform, or keep {workload.reference} to nodes that it fits."
    else:
        why = f"{registry} has no such image" if kind else "no event says why"
    fault.statement, fault.steps = f"{who} cannot pull {image}: {why}.", [step]
    fault.broken = f"Image {image.rpartition('/')[2]}"
    return fault


def _refused(
    namespace: Namespace,
    workload: Workload,
    pod: Pod,
    who: str,
    said: str,
    stage: str | None = None,
) -> Fault:
    """Reads what the kubelet or the runtime said when it would not start a container.

    `stage` is the reason of the event, where the pod did not get as far as its containers.
    """
    reference, describe = workload.reference, f"`{workload.kubectl} describe pod/{pod.name}`"
    fault = Fault(
        workload, "other", "proved", f'{who} cannot start: "{said.rstrip(".")}".', quoted=[said]
    )
    if missing := _MISSING.search(said):
        if missing["name"]:
            kind = "Secret" if missing["kind"].lower() == "secret" else "ConfigMap"
            fault = _missing(namespace, workload, who, kind, missing["name"])
            fault.quoted = [said]
            return fault
        key, holder = missing["key"] or missing["item"], missing["holder"] or "a mounted volume"
        fault.kind, fault.broken = "missing_config", missing["holder"]
        fault.statement = f"{who} cannot start: it needs the key {key}, which {holder} lacks."
        fault.steps = [f"Add the key {key} to {holder}, or correct its name in {reference}."]
    elif said == "CreateContainerConfigError":
        fault.kind, fault.strength = "missing_config", "likely"
        fault.steps = [f"See which ConfigMap or Secret it lacks: {describe}."]
    elif _TOO_LITTLE_MEMORY.search(said):
        limits = [dig(one.spec, "resources", "limits", "memory") for one in pod.containers]
        limit = f" of {limits[0]}" if len(limits) == 1 and limits[0] else ""
        fault.kind = "oom"
        fault.statement = f"{who} is killed as it starts: its memory limit{limit} is too low."
        fault.steps = [f"Raise resources.limits.memory in {reference}, and check its unit."]
    elif _NOT_ALLOWED.search(said) and not stage:
        fault.kind = "permission"
        fault.steps = [f"Check the securityContext of {reference} against its image and volumes."]
    elif stage in _MOUNTING:
        fault.kind, fault.strength = "volume_unbound", "likely"
        fault.statement = f'{who} cannot mount a volume: "{said.rstrip(".")}".'
        fault.steps = [f"See which volume, and where else it is attached: {describe}."]
    elif _RUNTIME_GONE.search(said) or _NO_NETWORK.search(said):
        part = "network" if _NO_NETWORK.search(said) else "container runtime"
        fault.kind = "node_network" if part == "network" else "node_runtime"
        fault.strength, fault.culprit, fault.broken = "likely", pod.node, f"Node {pod.node}"
        fault.statement = (
            f'The {part} of node {pod.node} fails {workload.name}: "{said.rstrip(".")}".'
        )
        fault.steps = [f"Check the {part} of {pod.node}, or cordon it and delete {pod.name}."]
    elif re.search(r"executable file not found|no such file|exec format", said):
        fault.kind = "crash"
        fault.statement = f'{who} cannot run its command: "{said.rpartition("exec: ")[2]}".'
        fault.steps = [f"Correct the command or the image in {reference}."]
    else:
        fault.strength, fault.steps = "likely", [f"Read its events: {describe}."]
    return fault


def _absent_configmap(namespace: Namespace, workload: Workload, pod: Pod) -> Fault | None:
    """For a pod whose events have expired."""
    references = [volume.get("configMap") for volume in each(pod.spec, "volumes")]
    for container in pod_containers(pod.item):
        references += (one.get("configMapRef") for one in each(container, "envFrom"))
        references += (dig(one, "valueFrom", "configMapKeyRef") for one in each(container, "env"))
    for one in filter(None, references):
        if not one.get("optional") and namespace.lacks("ConfigMap", one["name"]):
            return _missing(namespace, workload, workload.name, "ConfigMap", one["name"])
    return None


def _missing(namespace: Namespace, workload: Workload, who: str, kind: str, name: str) -> Fault:
    if namespace.get(kind, name):
        statement = f"{who} lacked the {kind} {name}, which is there now. The kubelet tries again."
        return Fault(workload, "missing_config", "weak", statement)
    meant = nearest(name, namespace.objects.get(kind, ()))
    hint = f"; there is a {meant}" if meant else ""
    statement = f"{who} cannot start: the {kind} {name} that it needs does not exist{hint}."
    step = (
        f"Create the {kind} {name} in {namespace.name}, or correct its name in "
        f"{workload.reference}."
    )
    return Fault(workload, "missing_config", "proved", statement, [step], broken=f"{kind} {name}")


def _repository(image: str) -> str:
    return re.sub(r":[^/]*$", "", image.partition("@")[0])


def _is_official(repository: str) -> bool:
    """Whether it is in Docker Hub's own library, where no image is private."""
    return "/" not in repository.removeprefix("docker.io/").removeprefix("library/")


def _registry(image: str) -> str:
    host, has_path, _ = image.partition("/")
    return host if has_path and re.search(r"[.:]|^localhost$", host) else "docker.io"
