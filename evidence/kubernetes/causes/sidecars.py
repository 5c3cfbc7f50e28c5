"""Pods whose containers fail for how they are put together: their order, or their resolver."""

from domain.wording import listed, span
from evidence.kubernetes.failures import quotation
from evidence.kubernetes.faults import Fault, proved_if
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import each, moment
from evidence.kubernetes.workloads import Container, Pod, Workload
from evidence.logtext.complaints import complaint_in
from evidence.logtext.events import Event

# Seconds. A proxy has its routes by then.
_PROXY_START = 15


def early_start_fault(
    workload: Workload, pod: Pod, container: Container, words: Event
) -> Fault | None:
    """It could not connect in the moments before the sidecar that carries its calls was up."""
    ended, said = moment(container.last_exit, "finishedAt"), complaint_in(words.gist)
    if not (ended and said and said.kind in ("down", "dns")) or container.is_proxy:
        return None
    for proxy in _sidecars(pod, container):
        is_way_out = proxy.is_proxy or "proxy" in proxy.name
        if (
            is_way_out
            and not proxy.restarts
            and abs(ended - (proxy.running_since or 0)) < _PROXY_START
        ):
            statement = (
                f"{workload.subject(container)} started with its sidecar {proxy.name}, and ended "
                f"before that could carry its calls: {quotation(words)}."
            )
            step = (
                f"Have {proxy.name} start first, as an init container with restartPolicy: Always"
                + (", or with holdApplicationUntilProxyStarts" if "istio" in proxy.name else "")
                + (". Then run the Job again." if workload.is_batch else ".")
            )
            fault = Fault(workload, "crash", "likely", statement, [step], quoted=words.unfolded)
            fault.fields = "ontainers\\[" + proxy.name
            return fault
    return None


def lingering_fault(namespace: Namespace, workload: Workload, pod: Pod) -> Fault | None:
    """A Job is complete only when all its containers have ended."""
    main = pod.main
    if not (workload.is_batch and main) or main.is_running or main.last_exit.get("exitCode") != 0:
        return None
    ended = moment(main.last_exit, "finishedAt") or namespace.now
    running = [one.name for one in _sidecars(pod, main) if one.is_running]
    if not running or namespace.now - ended < 300:
        return None
    statement = (
        f"{workload.name} finished its work {span(namespace.now - ended)} ago, but its sidecar "
        f"{listed(running)} still runs, so the Job never completes."
    )
    step = f"Make {listed(running)} an init container with restartPolicy: Always."
    return Fault(workload, "other", "likely", statement, [step], since=ended)


def foreign_resolver(pod: Pod) -> str | None:
    """Why the pod does not ask the cluster's name server, if it does not."""
    policy = pod.spec.get("dnsPolicy", "ClusterFirst")
    if policy == "ClusterFirst" and pod.spec.get("hostNetwork"):
        return "it has hostNetwork without dnsPolicy ClusterFirstWithHostNet"
    if policy not in ("Default", "None"):
        return None
    servers = listed(each(pod.spec, "dnsConfig", "nameservers"))
    return f"its dnsPolicy is {policy}" + (f", with the name server {servers}" if servers else "")


def resolver_fault(
    namespace: Namespace, workload: Workload, pod: Pod, container: Container
) -> Fault | None:
    """For a sidecar that fails without saying why. It needs its control plane, by name."""
    if container is pod.main or container.is_init or not (why := foreign_resolver(pod)):
        return None
    named = any(".svc" in one.value for one in namespace.settings(container.spec))
    if not (named or container.is_proxy):
        return None
    statement = f"{workload.subject(container)} is not ready, and can look up no Service: {why}."
    step = f"Correct dnsPolicy and dnsConfig in {workload.reference}."
    # A name server of the pod's own choice may pass the cluster's names on.
    return Fault(workload, "dns", proved_if(named and "None" not in why), statement, [step])


def _sidecars(pod: Pod, main: Container) -> list[Container]:
    """Without the native ones, which start first and are stopped last."""
    names = {one["name"] for one in each(pod.spec, "containers")}
    return [one for one in pod.containers if one.name in names and one is not main]
