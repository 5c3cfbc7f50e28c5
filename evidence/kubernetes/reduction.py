"""Drops what is bulky or secret from an object as it arrives, so that nothing later can show it."""

import hmac
import re
import secrets
from typing import Any

from domain.masking import MASK
from evidence.kubernetes.addresses import addresses_in
from evidence.kubernetes.cluster import BUILT_IN, key_of
from evidence.kubernetes.objects import Object, dig, each, owner_of
from evidence.kubernetes.outlines import outline_of

# A digest shows that a value changed. Its key is never stored, so no value can be guessed from it.
_DIGEST_KEY = secrets.token_bytes(16)
_DIGEST = re.compile(r"\[masked [0-9a-f]{6}\]$")
_SECRET_NAME = re.compile(
    r"(?i)(?:pass|pwd|secret|token|key|cred|salt|(?<![a-z])(?:pin|pw)(?![a-z]))"
    r"(?!.{0,64}(?:host|addr|port)$)"
)
_HARMLESS = re.compile(r"(?i)true|false|\d{0,5}|\d{1,5}(?:\.\d{1,3})?(?:ms|[smh%]|[kmg]i?b?)")
_HEAP = re.compile(r"-Xm[sx]\d{1,12}[kKmMgG]?\b")
_KUBEADM_NAME = re.compile(r"(?m)^clusterName: ([\w.-]{1,100})$")
_KEPT_ANNOTATIONS = re.compile(
    r"deployment\.kubernetes\.io/|kubectl\.kubernetes\.io/(?:default-container|restartedAt)"
    r"|endpoints\.kubernetes\.io/|storageclass\.kubernetes\.io/"
    r"|[\w.-]+/revision$"
)
# The kubelet quotes a hook's whole command line in its event.
_HOOK_COMMAND = re.compile(r"(?s)(?<=lifecycle hook \().*?(?=\) for Container|\Z)")
# In a kind of unknown shape, the fields that name another object or hold one of a few words.
_NAMING_FIELD = re.compile(
    r"(?:name|namespace|kind|group|apiVersion|type|status|state|phase|reason|mode|operator|image"
    r"|protocol|resource|\w*(?:Time|Timestamp|Policy|Strategy|Phase|Class)|not(?:After|Before)"
    r"|(?!user|login|account)\w+Name)s?"
)
_NAME = re.compile(r"[\w./:*-]{1,253}")
_SPEC_OF = {
    "Pod": ("spec",),
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
    "ControllerRevision": ("data", "spec", "template", "spec"),
}


def masked_value(name: str, value: str) -> str:
    """Only small numbers, switches, addresses and a JVM's heap size are left of it."""
    if _DIGEST.search(value) or value == MASK:
        return value
    kept: list[str] = []
    if not _SECRET_NAME.search(name) or "://" in value:
        if _HARMLESS.fullmatch(value):
            return value
        addresses = addresses_in(name, value)
        if [value] == [str(one) for one in addresses]:
            return value
        kept = [str(one) if one.port else f"host={one}" for one in addresses[:50]]
        kept += _HEAP.findall(value)[:2]
    digest = hmac.digest(_DIGEST_KEY, value.encode(errors="replace"), "sha256").hex()[:6]
    return " ".join([*kept, f"[masked {digest}]"])


class Reducer:
    """For one list. Replicas share one copy of their containers, which is most of a pod."""

    def __init__(self, kind: str, version: str | None = None) -> None:
        self._kind = kind
        self._custom_version = None if key_of(kind, version) in BUILT_IN else version
        self._containers: dict[object, tuple[list[Object], list[Object]]] = {}

    def __call__(self, item: Object) -> Object:
        """The object that is given may be changed."""
        item["kind"] = self._kind
        metadata = item["metadata"]
        writes = metadata.pop("managedFields", None) or []
        _reduce_annotations(metadata, keeps_names=False)
        if self._custom_version:
            return _reduced_custom(item) | {"apiVersion": self._custom_version}
        if self._kind == "Pod":
            self._reduce_pod(item)
            return item
        if times := [one["time"] for one in writes if one.get("time") and "subresource" not in one]:
            metadata["managedFields"] = [{"time": max(times)}]
        if self._kind == "Node":
            (item.get("status") or {}).pop("images", None)
        elif self._kind == "ConfigMap":
            data = dict.fromkeys(item.pop("binaryData", None) or (), MASK) | (
                item.get("data") or {}
            )
            if named := _KUBEADM_NAME.search(str(data.get("ClusterConfiguration"))):
                item["clusterName"] = named[1]
            outlines = {key: outline_of(key, str(value)) for key, value in data.items()}
            if outlines := {key: outline for key, outline in outlines.items() if outline}:
                item["outlines"] = outlines
            item["data"] = {key: masked_value(key, str(value)) for key, value in data.items()}
        elif self._kind == "PersistentVolume":
            _reduce_volume(item.get("spec") or {})
        elif self._kind == "StorageClass":
            item.pop("parameters", None)
        elif self._kind == "Event" and isinstance(item.get("message"), str):
            item["message"] = _HOOK_COMMAND.sub(MASK, item["message"])
        for inner in (
            dig(item, "spec", "jobTemplate"),
            *each(item, "spec", "volumeClaimTemplates"),
        ):
            _reduce_annotations(dig(inner or {}, "metadata") or {}, keeps_names=False)
        *template, _ = _SPEC_OF.get(self._kind, ("spec", "template", "spec"))
        if pod := dig(item, *template):
            _reduce_template(pod)
        elif self._kind == "ControllerRevision":
            item.pop("data", None)  # an operator's own, of unknown shape
        return item

    def _reduce_pod(self, pod: Object) -> None:
        spec, status = pod.setdefault("spec", {}), pod.get("status") or {}
        for state in (*each(status, "containerStatuses"), *each(status, "initContainerStatuses")):
            for field in ("containerID", "imageID", "volumeMounts", "user", "allocatedResources"):
                state.pop(field, None)
        spec["volumes"] = [
            one for one in each(spec, "volumes") if not one["name"].startswith("kube-api-access-")
        ]
        conditions = each(status, "conditions")
        status["conditions"] = [
            one
            for one in conditions
            if one["type"] in ("Ready", "PodResizePending") or one.get("status") != "True"
        ]
        is_ready = [(one["type"], one["status"]) for one in status["conditions"]] == [
            ("Ready", "True")
        ]
        revision = dig(pod, "metadata", "labels", "controller-revision-hash")
        key = pod["metadata"].get("namespace"), owner_of(pod), revision
        may_share = is_ready and key[1] and key[1][0] in ("ReplicaSet", "DaemonSet", "StatefulSet")
        for volume in spec["volumes"]:
            _reduce_volume(volume)
        if may_share and key in self._containers:
            spec.pop("ephemeralContainers", None)
            spec["initContainers"], spec["containers"] = self._containers[key]
            return
        _mask_containers(spec)
        if may_share:
            self._containers[key] = each(spec, "initContainers"), each(spec, "containers")


def _reduce_template(pod: Object) -> None:
    _reduce_annotations(pod.get("metadata") or {}, keeps_names=True)
    _mask_containers(pod.get("spec") or {})
    for volume in each(pod, "spec", "volumes"):
        _reduce_volume(volume)


def _reduced_custom(item: Object) -> Object:
    """Any field may hold a password. Names, numbers and what its controller says are left."""

    def reduced(value: Any, field: str, is_status: bool) -> Any:
        if isinstance(value, list):
            return [reduced(one, field, is_status) for one in value[:100]]
        if isinstance(value, dict) and field != "matchLabels":
            # As in a list of variables, whose `name` says what the `value` is.
            named = {"value": f"{value.get('name')} value"}
            return {k: reduced(v, named.get(k) or k, is_status) for k, v in value.items()}
        if isinstance(value, str):
            if is_status and field in ("message", "phase", "reason", "phaseReason"):
                return value
            is_name = _NAMING_FIELD.fullmatch(field) and _NAME.fullmatch(value)
            return value if is_name else masked_value(field, value)
        is_secret = type(value) is int and _SECRET_NAME.search(field)
        return MASK if is_secret else value

    rest = {k: v for k, v in item.items() if k not in ("metadata", "kind")}
    return {k: reduced(v, k, k == "status") for k, v in rest.items()} | {
        "kind": item["kind"],
        "metadata": item["metadata"],
    }


def _reduce_annotations(metadata: Object, *, keeps_names: bool) -> None:
    """`last-applied-configuration` and its like repeat the whole object, values and all."""
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = {
            name: value if _KEPT_ANNOTATIONS.match(name) else masked_value(name, str(value))
            for name, value in annotations.items()
            if keeps_names or _KEPT_ANNOTATIONS.match(name)
        }


def _reduce_volume(volume: Object) -> None:
    """A driver's options may hold its login."""
    (volume.get("csi") or {}).pop("volumeAttributes", None)
    (volume.get("flexVolume") or {}).pop("options", None)
    volume.pop("mountOptions", None)


def _mask_containers(spec: Object) -> None:
    spec.pop("ephemeralContainers", None)
    for container in (*each(spec, "initContainers"), *each(spec, "containers")):
        for variable in each(container, "env"):
            if "value" in variable:
                variable["value"] = masked_value(variable["name"], str(variable["value"] or ""))
        probes = [container.get(f"{one}Probe") for one in ("liveness", "readiness", "startup")]
        for header in (one for probe in probes for one in each(probe, "httpGet", "httpHeaders")):
            header["value"] = MASK
        container.pop("lifecycle", None)
        for holder in (container, *(dig(probe, "exec") or {} for probe in probes)):
            for field in ("command", "args"):
                if words := holder.get(field):
                    holder[field] = _masked_words([str(word) for word in words])


def _masked_words(words: list[str]) -> list[str]:
    """A command line keeps its program and the names of its flags."""
    masked, flag = [], ""
    for index, word in enumerate(words):
        if given := re.fullmatch(r"(--?[A-Za-z][\w.-]{0,63})=(.*)", word, re.DOTALL):
            masked.append(f"{given[1]}={masked_value(given[1], given[2])}")
        elif re.fullmatch(r"--[a-z-]{1,40}|-[a-z]{1,3}" + ("" if index else r"|[\w/.-]+"), word):
            masked.append(word)
        else:
            masked.append(masked_value("password" if flag in ("-p", "-a") else flag, word))
        flag = word if word.startswith("-") and not given else ""
    return masked
