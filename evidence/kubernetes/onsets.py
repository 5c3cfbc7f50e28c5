"""When a pod first failed, as against its latest restart or eviction."""

from evidence.kubernetes.faults import CURRENT, RECENT
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, moment
from evidence.kubernetes.workloads import Container, Pod, Workload

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 10, 300


def failing_since(namespace: Namespace, pod: Pod) -> float | None:
    """With no readiness probe, a pod is ready for a moment at each turn of its crash loop."""
    times = [None if pod.is_ready else pod.ready_changed_at or pod.created_at]
    for container in pod.containers:
        # A pod with a probe that it never passed has one transition, and that is the onset.
        if container.restarts > 1 or (container.restarts and not container.is_ready):
            times.append(_looping_since(namespace, pod, container))
    return min(filter(None, times), default=None)


def evicted_since(workload: Workload, latest: float) -> float:
    """The first of the unbroken run of evictions that ends with the latest."""
    evicted = (pod for pod in workload.pods if dig(pod.item, "status", "reason") == "Evicted")
    for at in sorted(filter(None, (pod.ready_changed_at for pod in evicted)), reverse=True):
        if at > latest - 2 * CURRENT:
            latest = min(latest, at)
    return latest


def _looping_since(namespace: Namespace, pod: Pod, container: Container) -> float | None:
    restarts, ended = container.restarts, moment(container.last_exit, "finishedAt")
    if (container.last_run or 0) > RECENT:  # which is no loop
        return ended
    waits = sum(min(_FIRST_BACK_OFF * 2**n, _LONGEST_BACK_OFF) for n in range(min(restarts, 5)))
    waits += _LONGEST_BACK_OFF * max(0, restarts - 5)
    # Its restarts may be of several spells. One loop of them all would have begun about here.
    earliest = (ended or namespace.now) - 2 * (waits + (restarts + 1) * (container.last_run or 0))
    if pod.created_at and pod.created_at > earliest:
        return pod.created_at
    own = (
        event.first_at
        for event in namespace.events(pod.item, "BackOff", "Killing")
        if event.container in (None, container.name) and event.first_at > earliest
    )
    return min(own, default=None)
