"""Says why a workload's pods fail: how they exit, what changed, and what they share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from domain.clock import stamp_of_seconds
from domain.diagnosis import Claim, FaultKind
from domain.findings import Finding, FindingKind
from domain.wording import amount, clipped, clock, counted
from evidence.findings import finding
from evidence.pods.containers import Container
from evidence.prometheus.client import Series
from evidence.prometheus.series import drawable

# A failure this many seconds before the alert still belongs to it: crash-loop rules wait 15 min.
_LOOKBACK = 1800
_CURRENT = 600
# Memory is sampled now and then, so its last sample before a kill is short of the limit.
_AT_LIMIT = 0.8
_SIGNALS = {134: "SIGABRT", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}
_CANNOT_START = {
    "ImagePullBackOff": "Check that the image exists and that the pull secret is valid.",
    "ErrImagePull": "Check that the image exists and that the pull secret is valid.",
    "InvalidImageName": "Correct the image's name.",
    "CreateContainerConfigError": "Check that the ConfigMaps and Secrets that the pod names exist.",
    "Unschedulable": "Read the pod's events for what no node can offer.",
    "Evicted": "Check the node for memory or disk pressure.",
    "ContainerCreating": "Read the pod's events for a volume, Secret or network that it lacks.",
    "PodInitializing": "Read the log of the pod's init container.",
    "Pending": "Read the pod's events, and check that the scheduler runs.",
    "NotReady": "Read the pod's events for why its readiness probe fails.",
}
_KINDS: dict[str, FaultKind] = {
    "OOMKilled": "oom",
    "ImagePullBackOff": "image_missing",
    "ErrImagePull": "image_missing",
    "InvalidImageName": "image_missing",
    "CreateContainerConfigError": "missing_config",
    "Unschedulable": "other",
    **dict.fromkeys(("Evicted", "ContainerCreating", "PodInitializing", "Pending"), "other"),
    "NotReady": "down",
}


@dataclass(frozen=True)
class Failure:
    container: Container
    # The state that it is stuck in, if any.
    state: str | None
    restarts: int
    exited_at: float | None

    def is_current(self, at: float) -> bool:
        """One exit well before the alert, with calm since, is worth telling but proves nothing."""
        return bool(self.state) or not self.exited_at or self.exited_at >= at - _CURRENT

    @property
    def reason(self) -> str:
        ran = self.state in (None, "CrashLoopBackOff") or (
            self.state == "NotReady" and self.restarts
        )
        return (self.container.exit_reason if ran else None) or self.state or "Restarted"


@dataclass(frozen=True)
class Rollout:
    what: str
    at: float
    old: str
    new: str


def failures_of(containers: list[Container], at: float, alerted_pod: str | None) -> list[Failure]:
    """The containers that failed lately, those with the most telling failure first."""
    since, failures = at - _LOOKBACK, []
    for container in filter(lambda container: container.exists, containers):
        restarts, restarted_at = container.restarts(since)
        exited_at = container.value("last_terminated_timestamp") or restarted_at
        state = container.stuck_in(since)
        # The last exit stays on show for ever. Undated, it counts only if the alert names the pod
        # and the history is too short to show that it is old.
        counter = container.latest("restarts_total")
        may_be_recent = (
            container.pod == alerted_pod
            and container.exit_reason not in (None, "Completed")
            and not exited_at
            and not (counter and container.seen(counter)[0] <= since)
        )
        if state or restarts or (exited_at or 0) >= since or may_be_recent:
            failures.append(Failure(container, state, restarts, exited_at))
    common = Counter(failure.reason for failure in failures)
    return sorted(
        failures, key=lambda f: (f.container.pod != alerted_pod, -common[f.reason], -f.restarts)
    )


def healthy(workload: str, containers: list[Container], at: float) -> Finding:
    pods = {container.pod for container in containers if container.exists}
    summary = (
        f"{workload}: no restart, stuck container or long unreadiness in "
        f"{counted(len(pods), 'pod')}"
    )
    changed = _rollouts(max(containers, key=lambda c: c.value("created") or 0), containers)
    recent = [rollout for rollout in changed if rollout.at >= at - _LOOKBACK]
    summary += "".join(f"; {_told(rollout)}" for rollout in recent)
    kind: FindingKind = "context" if recent else "clean"
    return finding("pods", workload, kind, f"{summary}.", {"pods": len(pods)})


def failing(
    workload: str, containers: list[Container], failures: list[Failure], at: float, is_alerted: bool
) -> Finding:
    failure, container = failures[0], failures[0].container
    limit, memory = container.value("resource_limits"), container.latest("memory")
    recent = memory.values[container.times >= at - _LOOKBACK] if memory else np.array([])
    peak = float(np.nanmax(recent)) if np.isfinite(recent).any() else None
    is_oom = failure.reason == "OOMKilled"
    at_limit = bool(is_oom and limit and peak and peak >= _AT_LIMIT * limit)
    rollouts = _rollouts(container, containers)
    alike = [other for other in failures if other.reason == failure.reason]

    name = workload if container.name in ("", workload) else f"{workload} ({container.name})"
    headline = f"{name} {_how_it_fails(failure, limit if at_limit else None)}"
    changes = [f"the {clock(r.at)} {r.what} change ({r.old} → {r.new})" for r in rollouts]
    sentences = [
        headline + (f" since {' and '.join(changes)}" if changes else ""),
        _spread(alike, containers),
        _memory(peak, limit, is_oom, at_limit),
    ]
    exits = [other.exited_at for other in alike if other.exited_at]
    data = {
        "workload": workload,
        "pod": container.pod,
        "container": container.name,
        "reason": failure.reason,
        "exit_code": _exit_code(failure),
        "restarts": sum(other.restarts for other in alike),
        "failing_pods": sorted({other.container.pod for other in alike})[:10],
        "nodes": sorted({other.container.node or "" for other in alike} - {""})[:10],
        "image": _image(info) if (info := container.latest("info")) else None,
        "memory_limit": limit,
        "memory_peak": peak,
        "series": drawable(container.times, memory.values) if memory else [],
        "onset": rollouts[0].at if rollouts else min(exits, default=None),
        "unit": "B",
    }
    summary = " ".join(f"{sentence}." for sentence in sentences if sentence)
    steps = _steps(workload, failure, rollouts, at_limit)
    is_current = any(other.is_current(at) for other in alike)
    claim = Claim(
        component=workload,
        kind=_KINDS.get(failure.reason, "crash"),
        strength="weak" if not is_current else "proved" if at_limit and is_alerted else "likely",
        since=stamp_of_seconds(min(exits)) if exits else None,
    )
    return finding("pods", workload, "fault", summary, data, steps, claim=claim)


def _exit_code(failure: Failure) -> int | None:
    code = failure.container.value("last_terminated_exitcode")
    return None if code is None or failure.reason in _CANNOT_START else int(code)


def _how_it_fails(failure: Failure, limit: float | None) -> str:
    code, reason = _exit_code(failure), failure.reason
    if limit:
        return f"is OOMKilled at its {amount(limit, 'B')} limit"
    if reason == "Restarted":
        return "restarts, for a reason that kube-state-metrics does not give"
    if reason == "NotReady":
        return "is running but not ready"
    if reason != failure.container.exit_reason:
        is_plain = reason in ("Evicted", "Unschedulable", "Pending")
        return f"is {reason}" if is_plain else f"is in {reason}"
    told = "is OOMKilled" if reason == "OOMKilled" else f"exits with {reason}"
    if code is None:
        return told
    return f"{told} (exit code {code}{f', {_SIGNALS[code]}' if code in _SIGNALS else ''})"


def _spread(alike: list[Failure], containers: list[Container]) -> str:
    nodes = {container.pod: container.node for container in containers if container.exists}
    failed = {failure.container.pod for failure in alike}
    bad = {nodes[pod] for pod in failed}
    told = f"{len(failed)} of {counted(len(nodes), 'pod')} failing"
    if restarts := sum(failure.restarts for failure in alike):
        told += f", with {counted(restarts, 'recent restart')}"
    if not all(bad):
        return told
    if len(bad) > 1:
        return f"{told}, on {len(bad)} different nodes"
    told += f", {'all ' if len(failed) > 1 else ''}on node {bad.copy().pop()}"
    is_confined = len(failed) > 1 and set(filter(None, nodes.values())) - bad
    return f"{told}; the pods on other nodes are not" if is_confined else told


def _memory(peak: float | None, limit: float | None, is_oom: bool, at_limit: bool) -> str:
    if is_oom and not limit:
        return "No memory limit is reported for it, so its node may have run out"
    if not limit:
        return ""
    if peak is None:
        return f"Its limit is {amount(limit, 'B')}; cAdvisor has no samples of it" if is_oom else ""
    if at_limit:
        return f"Memory peaked at {amount(peak, 'B')}"
    told = f"Memory peaked at {amount(peak, 'B')} of its {amount(limit, 'B')} limit"
    return f"{told}: a spike between samples, or its node ran out" if is_oom else told


def _image(info: Series) -> str:
    return info.labels.get("image_spec") or info.labels.get("image", "")


def _limit(series: Series) -> str:
    return amount(float(series.values[~np.isnan(series.values)][-1]), "B")


def _rollouts(container: Container, containers: list[Container]) -> list[Rollout]:
    """How this container's image and limit differ from those of the pods that came before."""
    aspects: dict[str, tuple[str, Callable[[Series], str]]] = {
        "image": ("info", _image),
        "memory limit": ("resource_limits", _limit),
    }
    rollouts = []
    for what, (name, describe) in aspects.items():
        if not (current := container.latest(name)):
            continue
        new = describe(current)
        history = sorted(
            (start, describe(series))
            for other in containers
            if other.name == container.name
            for start, series in other.history(name)
        )
        mine = max(start for start, series in container.history(name) if describe(series) == new)
        earlier = [(start, value) for start, value in history if value != new and start < mine]
        if earlier and new and earlier[-1][1]:
            replaced_at, old = earlier[-1]
            at = min(start for start, value in history if value == new and start > replaced_at)
            rollouts.append(Rollout(what, at, *_briefly(old, new)))
    return rollouts


def _briefly(old: str, new: str) -> tuple[str, str]:
    """Images without their registry, unless that is what differs."""
    short = old.rpartition("/")[2], new.rpartition("/")[2]
    first, second = short if short[0] != short[1] else (old, new)
    return clipped(first, 60), clipped(second, 60)


def _told(rollout: Rollout) -> str:
    return f"its {rollout.what} changed at {clock(rollout.at)} ({rollout.old} → {rollout.new})"


def _steps(workload: str, failure: Failure, rollouts: list[Rollout], at_limit: bool) -> list[str]:
    steps = [f"Roll {workload} back to {r.what} {r.old}, if it ran well." for r in rollouts]
    if at_limit:
        steps.append(f"Raise the memory limit of {workload}, or find what uses the memory.")
    elif failure.reason in _CANNOT_START:
        steps.append(_CANNOT_START[failure.reason])
    else:
        steps.append(f"Read the events of {failure.container.pod}, and its previous log.")
    return steps
