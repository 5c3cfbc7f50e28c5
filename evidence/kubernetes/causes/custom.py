"""What custom resources say of themselves, and of the workloads that they make or route to."""

import re
from collections.abc import Iterator

from domain.diagnosis import FaultKind, Strength
from evidence.kubernetes.conditions import Trouble, names_in, owners_of, references_in, title_of
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, created_at, dig, each, name_of
from evidence.kubernetes.related import DEEPEST, ROUTING_GROUP, Related, group_of
from evidence.kubernetes.targets import Target
from evidence.kubernetes.workloads import Workload
from evidence.logtext.complaints import complaint_in

MAKES_SECRETS = re.compile(r"Secret|^Certificate$")
# An object that is new, or has been changed, is not ready for a while.
_SETTLING = 120
_MOST_EXAMINED = 20
_TELLING: tuple[FaultKind, ...] = ("credentials", "certificate", "disk_full", "permission", "dns")


def chain_of(related: Related, namespace: Namespace, item: Object) -> list[Trouble]:
    """Its trouble, then that of what it names or owns, and so on down."""
    chain = list(filter(None, [related.trouble(namespace, item)]))
    while 0 < len(chain) < DEEPEST:
        last = chain[-1].item
        named = (related.find(one, namespace.name) for one in references_in(last))
        owned = [
            one
            for one in related.custom(namespace.name)
            if any(owner[:2] == (last["kind"], name_of(last)) for owner in owners_of(one))
        ]
        owned.sort(key=lambda one: -(created_at(one) or 0))
        new = (i for i in (*named, *owned) if i and not any(i is one.item for one in chain))
        if not (deeper := next(filter(None, (related.trouble(namespace, i) for i in new)), None)):
            break
        chain.append(deeper)
    return chain


def add_what_makes_it(related: Related, namespace: Namespace, fault: Fault) -> list[Trouble]:
    """To a workload's fault, the trouble of what makes its Secret or its pods. Returns that."""
    if not (workload := fault.workload):
        return []
    if maker := maker_of(related, namespace, fault):
        chain = chain_of(related, namespace, maker)
        state = f", and {_told(chain).removeprefix(f'{title_of(maker)} ')}" if chain else "."
        fault.statement += f" {title_of(maker)} is to make it{state}"
        fault.steps = [_step(chain[-1].item if chain else maker)]
        fault.broken = title_of(chain[-1].item if chain else maker)
    elif fault.is_vague or fault.strength == "weak":
        chains = (chain_of(related, namespace, one) for one in related.owners(namespace, workload))
        if chain := next(filter(None, chains), []):
            fault.statement += f" {_told(chain)}"
            fault.steps.insert(0, _step(chain[-1].item))
    else:
        return []
    fault.quoted += [one.said for one in chain if one.said]
    return chain


def object_faults(
    related: Related,
    namespace: Namespace,
    target: Target,
    workloads: list[Workload],
    faults: list[Fault],
    told: list[Trouble],
) -> Iterator[Fault]:
    """Of those that are tied to the workloads or the alert, and not `told` of in `faults`."""
    ill = [one for one in related.custom(namespace.name) if related.trouble(namespace, one)]
    ill.sort(key=lambda one: (not target.names(one), -(created_at(one) or 0)))
    chains = [chain_of(related, namespace, one) for one in ill[:_MOST_EXAMINED]]
    seen = {id(one.item) for one in told}
    suffering = {one.workload for one in faults if one.strength != "weak"}
    owners = {w: related.owners(namespace, w) for w in workloads} if chains else {}
    for chain in sorted(chains, key=len, reverse=True):
        first, last = chain[0], chain[-1]
        is_named = any(target.names(one.item) for one in chain)
        is_named |= _is_made_for(first.item, target.labels.get("name"))
        owned = [w for w in workloads if any(first.item is one for one in owners[w])]
        # An owner is not ready because its pods are not.
        if id(first.item) in seen or suffering.intersection(owned):
            continue
        seen |= {id(one.item) for one in chain}
        names = names_in(first.item)
        users = owned or [w for w in workloads if names & _names_of(namespace, w)]
        secrets = {name for one in target.ingresses for name in _secrets_of(one)}
        is_of_ingress = any(one in names or _is_made_for(first.item, one) for one in secrets)
        is_route = group_of(first.item) == ROUTING_GROUP
        if not (users or is_named or is_of_ingress or target.is_whole):
            continue
        # What is merely beside a workload that serves may have been failing for months.
        is_felt = is_route or is_of_ingress or owned or any(not one.ready for one in users)
        is_plain = target.is_whole and first.is_certain
        strength: Strength = "likely" if is_felt or is_named or is_plain else "weak"
        if is_named and first.is_certain and last.said:
            strength = "proved"
        began = created_at(first.item) if is_felt or is_named else first.since
        if namespace.now - (began or created_at(first.item) or 0) < _SETTLING:
            strength = "weak"
        at = dig(last.item, "metadata", "namespace") or namespace.name
        subject = Workload(last.item["kind"], name_of(last.item), at)
        fault = Fault(subject, _kind_of(chain), strength, _told(chain), [_step(last.item)])
        fault.quoted, fault.since = [one.said for one in chain if one.said], first.since
        fault.sufferers, fault.blocks_traffic = set(users), is_route
        fault.is_alerted = is_named or (is_of_ingress and not target.is_whole)
        yield fault


def lacks_secret(fault: Fault) -> bool:
    return fault.kind == "missing_config" and (fault.broken or "").startswith("Secret ")


def maker_of(related: Related, namespace: Namespace, fault: Fault) -> Object | None:
    if not lacks_secret(fault):
        return None

    def made_by(item: Object) -> object:
        spec = item.get("spec") or {}
        target = next((spec[at] for at in ("target", "destination") if spec.get(at)), None)
        named = target.get("name") if isinstance(target, dict) else None
        return spec.get("secretName") or named or name_of(item)

    makers = (one for one in related.custom(namespace.name) if MAKES_SECRETS.search(one["kind"]))
    name = (fault.broken or "").removeprefix("Secret ").rpartition("/")[2]
    steps = (one for one in related.custom(namespace.name) if _is_made_for(one, name))
    return next((one for one in makers if made_by(one) == name), None) or next(steps, None)


def _is_made_for(item: Object, name: str | None) -> bool:
    """Of one that is known only by its warnings: tls-1-2387 is a step in the making of tls."""
    is_numbered = name and re.fullmatch(rf"{re.escape(name)}(?:-\d+)+", name_of(item))
    return bool(is_numbered and "spec" not in item)


def _told(chain: list[Trouble]) -> str:
    if len(chain) == 1:
        return f"{chain[0]}."
    return f"{title_of(chain[0].item)} {chain[0].state}, since {chain[-1]}."


def _step(item: Object) -> str:
    namespace = dig(item, "metadata", "namespace")
    kubectl = f"kubectl -n {namespace}" if namespace else "kubectl"
    reference = f"{item['kind'].lower()}.{group_of(item)}/{name_of(item)}"
    return f"Mend what {title_of(item)} reports: `{kubectl} describe {reference}`."


def _kind_of(chain: list[Trouble]) -> FaultKind:
    first, complaint = chain[0].item, complaint_in(chain[-1].said)
    if re.search(r"^Certificate|Issuer$", first["kind"]) or "cert" in group_of(first):
        return "certificate"
    if group_of(first) == ROUTING_GROUP:
        return "wrong_address"
    if any(one.kind == "ScaleTarget" for one in references_in(first)) or "Scale" in first["kind"]:
        return "autoscaling"
    if complaint and complaint.kind in _TELLING:
        return complaint.kind
    return "missing_config" if MAKES_SECRETS.search(first["kind"]) else "other"


def _names_of(namespace: Namespace, workload: Workload) -> set[str]:
    """Its own, its Services' and those of the Secrets that it uses."""
    used = [dig(one, "secret", "secretName") for one in each(workload.template, "spec", "volumes")]
    for container in workload.containers:
        used += (dig(one, "secretRef", "name") for one in each(container, "envFrom"))
        used += (dig(one, "valueFrom", "secretKeyRef", "name") for one in each(container, "env"))
    return {workload.name, *map(name_of, namespace.services_of(workload)), *filter(None, used)}


def _secrets_of(ingress: Object) -> set[str]:
    return {one["secretName"] for one in each(ingress, "spec", "tls") if one.get("secretName")}
