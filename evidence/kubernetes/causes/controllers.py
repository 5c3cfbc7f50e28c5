"""Why a workload lacks pods: they are refused, none are wanted, or its Job has given up."""

import re

from domain.diagnosis import FaultKind
from evidence.kubernetes.causes.quotas import has_room_now, quota_fault
from evidence.kubernetes.faults import CURRENT, Fault, nearest, proved_if
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import (
    Object,
    annotation,
    condition,
    created_at,
    dig,
    edited_at,
    labels_of,
    moment,
    name_of,
    owner_of,
)
from evidence.kubernetes.workloads import Pod, Workload

_QUOTA = re.compile(r"(?P<how>exceeded|failed) quota: (?P<name>[\w.-]+)[,:] (?P<rest>.*)")
_ACCOUNT = re.compile(r'serviceaccount "([^"]+)" not found')
_POLICY = re.compile(r"violates PodSecurity|security context constraint|PodSecurityPolicy")
WEBHOOK = re.compile(
    r'failed calling webhook "?(?P<name>[\w.-]+).{0,300}?Post "?https://(?P<host>[\w.-]+)'
)
_DENIED = re.compile(r"admission webhook .{0,200} denied|ValidatingAdmissionPolicy")
_LACKS_SERVICE = re.compile(r'service "[^"]+" not found')
# A new pod has no metrics for a minute or two.
_BLIND_FOR = 300


def creation_fault(namespace: Namespace, workload: Workload) -> Fault | None:
    """A refusal counts only while the pods are still lacking.

    Installs leave many that have healed.
    """
    for owner in _short_of_pods(workload):
        account = dig(owner, "spec", "template", "spec", "serviceAccountName")
        since = max(filter(None, [created_at(owner), edited_at(workload.item)]), default=None)
        events = namespace.events(owner, "FailedCreate")
        failure = condition(owner, "ReplicaFailure", "True") or {}
        # A controller's back-off grows to some 17 minutes, and its condition keeps the first
        # reason.
        told = [event.message for event in events if event.last_at > namespace.now - 2 * CURRENT]
        told.append(failure.get("message", ""))
        if account and namespace.lacks("ServiceAccount", account):
            told.insert(0, f'serviceaccount "{account}" not found')
        for said in filter(None, told):
            if fault := _refusal(namespace, workload, said):
                fault.quoted = [said]
                fault.since = moment(failure, "lastTransitionTime") or since
                return fault
    return None


def _short_of_pods(workload: Workload) -> list[Object]:
    if workload.is_batch:
        owners = [job for job in _jobs(workload) if not _outcome(job)]
    else:
        owners = [one for one in workload.children if one["kind"] == "ReplicaSet"] or [
            workload.item
        ]

    def is_short(owner: Object) -> bool:
        wanted = workload.wanted if owner["kind"] == "DaemonSet" else dig(owner, "spec", "replicas")
        if wanted == 0:
            return False
        own = owner["kind"], name_of(owner)
        return sum(owner_of(pod.item) == own for pod in workload.active) < (wanted or 1)

    return [owner for owner in owners if owner and is_short(owner)]


def _refusal(namespace: Namespace, workload: Workload, said: str) -> Fault | None:
    name = workload.name
    if quota := _QUOTA.search(said):
        if namespace.lacks("ResourceQuota", quota["name"]):
            return None
        if has_room_now(namespace, quota["name"], quota["rest"]):
            statement = f"Quota {quota['name']} refused {name} a pod, and has room for one now."
            return Fault(workload, "quota", "weak", statement)
        what = "claim" if "requests.storage" in said or "persistentvolumeclaims" in said else "pod"
        statement = (
            f"Quota {quota['name']} of namespace {namespace.name} refuses {name} a {what}: "
            f"{quota['rest']}."
        )
        return quota_fault(workload, quota["name"], statement, "proved")
    if account := _ACCOUNT.search(said):
        if namespace.get("ServiceAccount", account[1]):
            return None
        meant = nearest(account[1], namespace.objects.get("ServiceAccount", ()))
        hint = f"; there is a {meant}" if meant else ""
        statement = f"{name} gets no pods: its ServiceAccount {account[1]} does not exist{hint}."
        create = f"{workload.kubectl} create serviceaccount {account[1]}"
        step = f"Correct serviceAccountName in {workload.reference}, or run `{create}`."
        broken = f"ServiceAccount {account[1]}"
        return Fault(
            workload, "missing_service_account", "proved", statement, [step], broken=broken
        )
    reason = re.split(r"is forbidden: |Error creating: ", said)[-1].rstrip(".")
    statement = f'The API server refuses the pods of {name}: "{reason}".'
    if webhook := WEBHOOK.search(said):
        return _webhook_fault(workload, webhook["name"], webhook["host"], said)
    step = f"Change {workload.reference} so that it is admitted, or mend what refuses it."
    kind: FaultKind = "admission" if _POLICY.search(said) or _DENIED.search(said) else "other"
    return Fault(workload, kind, "proved", statement, [step])


def _webhook_fault(workload: Workload, name: str, host: str, said: str) -> Fault:
    why = said.rpartition('": ')[2].rstrip(".")
    statement = (
        f'{workload.name} gets no pods: the admission webhook {name} at {host} fails: "{why}".'
    )
    listing = "`kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations`"
    kind: FaultKind = "certificate" if "x509" in said else "admission"
    if is_gone := bool(_LACKS_SERVICE.search(said)):
        steps = [f"If its product was removed, delete the configuration that it left: {listing}."]
    else:
        check = (
            "its certificate and caBundle" if "x509" in said else "that the API server reaches it"
        )
        steps = [
            f"Mend the webhook at {host}: check {check}.",
            f"To admit pods unchecked meanwhile, set its failurePolicy to Ignore: {listing}.",
        ]
    server = host.partition(".")[0] if ".svc" in host else host
    sure = proved_if(is_gone or "x509" in said)
    return Fault(workload, kind, sure, statement, steps, server, f"Webhook {name}")


def why_idle(namespace: Namespace, workload: Workload) -> str | None:
    """Of one at zero replicas that something will start when there is work."""
    if workload.wanted != 0:
        return None
    owner, _ = owner_of(workload.item) or ("", "")
    if owner == "Revision" or "serving.knative.dev/revision" in labels_of(workload.item):
        return "Knative starts it when a request comes"
    owners = map(owner_of, autoscalers_of(namespace, workload))
    scaler = next((one for one in owners if one and one[0] == "ScaledObject"), None)
    return f"the ScaledObject {scaler[1]} starts it when there is work" if scaler else None


def autoscalers_of(namespace: Namespace, workload: Workload) -> list[Object]:
    scalers = namespace.all("HorizontalPodAutoscaler")
    return [one for one in scalers if dig(one, "spec", "scaleTargetRef", "name") == workload.name]


def zero_fault(namespace: Namespace, workload: Workload) -> Fault | None:
    """Only a lead, until someone is known to need the workload."""
    if workload.wanted != 0 or workload.ready or why_idle(namespace, workload):
        return None
    services = namespace.services_of(workload)
    if services and all(any(one.ready for one in namespace.backends(s)) for s in services):
        return None  # the idle half of a blue-green pair
    names = {name_of(service) for service in services}
    emptied = [
        moment({"at": annotation(one, "endpoints.kubernetes.io/last-change-trigger-time")}, "at")
        for one in namespace.all("EndpointSlice")
        if labels_of(one).get("kubernetes.io/service-name") in names
    ]
    writes = [edited_at(one) for one in (workload.item, *workload.children)]
    since = max(filter(None, [*emptied, *writes, namespace.last_stop(workload)]), default=None)
    if workload.kind == "DaemonSet":
        statement = f"{workload.name} has no pods: no node matches its selector and tolerations."
        step = f"Correct the nodeSelector of {workload.reference}."
        return Fault(workload, "node_selector", "weak", statement, [step], since=since)
    step = f"Scale it up: `{workload.kubectl} scale {workload.reference} --replicas=1`."
    if owner := owner_of(workload.item):
        step = f"Scale it up in {owner[0]} {owner[1]}, which would undo a change made here."
    statement = f"{workload.name} is scaled to zero replicas."
    return Fault(workload, "scaled_to_zero", "weak", statement, [step], since=since)


def failed_job(workload: Workload) -> Object | None:
    """Its latest Job to have ended, if that failed: a later success puts a failure behind it."""
    ended = [job for job in _jobs(workload) if _outcome(job)]
    latest = max(ended, key=lambda job: created_at(job) or 0, default=None)
    return latest if latest and condition(latest, "Failed", "True") else None


def is_last_try(workload: Workload, pod: Pod) -> bool:
    """Whether nothing has taken a failed pod's place. With its owner unread, pods alone tell."""
    if _jobs(workload):
        job = failed_job(workload)
        return bool(job and owner_of(pod.item) == ("Job", name_of(job)))
    if workload.wanted is not None or workload.ready:
        return False
    newest = max(workload.pods, key=lambda one: one.created_at or 0)
    return newest.phase == "Failed" and owner_of(newest.item) == owner_of(pod.item)


def unavailable_fault(workload: Workload) -> Fault | None:
    """What a workload's own status says, for when its pods could not be read."""
    signs = (condition(workload.item, one, "False") for one in ("Progressing", "Available"))
    if not (sign := next(filter(None, signs), None)):
        return None
    said = (sign.get("message") or sign.get("reason") or "").rstrip(".")
    statement = f'{workload.name} has {sign["type"]}=False: "{said}".'
    steps = [f"Look at its pods: `{workload.kubectl} describe {workload.reference}`."]
    since = moment(sign, "lastTransitionTime")
    return Fault(workload, "down", "likely", statement, steps, since=since, is_vague=True)


def job_fault(workload: Workload) -> Fault | None:
    """For a Job whose pods are gone, or say nothing."""
    if job := failed_job(workload):
        failure = condition(job, "Failed", "True") or {}
        said = (failure.get("message") or failure.get("reason") or "").rstrip(".")
        statement = f'Job {name_of(job)} has failed: "{said}".'
        steps = [f"Look at it: `{workload.kubectl} describe job/{name_of(job)}`."]
        since = moment(failure, "lastTransitionTime")
        kind: FaultKind = "crash" if failure.get("reason") == "BackoffLimitExceeded" else "other"
        return Fault(workload, kind, "likely", statement, steps, since=since, is_vague=True)
    if workload.is_batch and dig(workload.item, "spec", "suspend"):
        resume = (
            f"""{workload.kubectl} patch {workload.reference} -p '{{"spec":{{"suspend":false}}}}'"""
        )
        statement = f"{workload.kind} {workload.name} is suspended."
        since = edited_at(workload.item)
        return Fault(
            workload, "scaled_to_zero", "weak", statement, [f"Resume it: `{resume}`."], since=since
        )
    return None


def autoscaler_fault(workload: Workload, autoscaler: Object, now: float) -> Fault | None:
    """Proved if it has long been unable to scale, and likely if it is only at its maximum."""
    name, limited = name_of(autoscaler), condition(autoscaler, "ScalingLimited", "True")
    signs = (condition(autoscaler, one, "False") for one in ("AbleToScale", "ScalingActive"))
    blind = next(
        (one for one in signs if one and one.get("reason", "").startswith(("Failed", "Invalid"))),
        None,
    )
    edit = f"`{workload.kubectl} edit hpa/{name}`"
    if blind:
        sign, what = blind, f'cannot scale it: "{blind.get("message", "").rstrip(".")}"'
        step = f"Check its target and the source of its metrics: {edit}."
        if "missing request" in what:
            step = f"Give every container of {workload.reference} the request that is missing."
        elif "metrics.k8s.io" in what:
            step = "Mend the server of that metrics API: `kubectl get apiservices`."
    elif limited and limited.get("reason") == "TooManyReplicas":
        most = dig(autoscaler, "spec", "maxReplicas")
        sign, what = limited, f"wants more than its maximum of {most} replicas"
        step = f"Raise maxReplicas, or find what loads {workload.name}: {edit}."
    else:
        return None
    statement = f"The autoscaler of {workload.name} {what}."
    since = moment(sign, "lastTransitionTime")
    sure = proved_if(blind and (since or now) < now - _BLIND_FOR)
    broken = f"Autoscaler {name}"
    return Fault(workload, "autoscaling", sure, statement, [step], broken=broken, since=since)


def _jobs(workload: Workload) -> list[Object]:
    jobs = [workload.item] if workload.kind == "Job" else workload.children
    return [job for job in jobs if job.get("kind") == "Job"]


def _outcome(job: Object) -> Object | None:
    return condition(job, "Failed", "True") or condition(job, "Complete", "True")
