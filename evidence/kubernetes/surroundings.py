"""Reads what lies around a survey's workloads, as far as their faults lead there."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import islice

from domain.errors import SourceUnavailable
from evidence.kubernetes.addresses import addresses_in, service_named_by
from evidence.kubernetes.causes import add_ons, rbac
from evidence.kubernetes.causes.custom import MAKES_SECRETS, chain_of, lacks_secret, maker_of
from evidence.kubernetes.causes.deletions import blocks_eviction, guarded_by, is_cordoned
from evidence.kubernetes.causes.nodes import node_fault
from evidence.kubernetes.causes.pods import workload_faults
from evidence.kubernetes.causes.services import ingresses_to
from evidence.kubernetes.cluster import BUILT_IN, Resource
from evidence.kubernetes.faults import Fault
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import dig, name_of
from evidence.kubernetes.related import ROUTING_GROUP, Related
from evidence.kubernetes.survey import NamespaceReader, Survey
from evidence.kubernetes.targets import Target

_BUDGETS = BUILT_IN["PodDisruptionBudget"]
# Beyond those that the workloads' own calls lead to.
_MOST_NAMESPACES = 3
_MOST_LOGS = 8


async def narrow(target: Target, home: Namespace, related: Related) -> None:
    """To the workloads of the budget or the custom resource that the alert names, if it does."""
    if "poddisruptionbudget" in target.labels:
        await related.read(_BUDGETS, home.name)
        named = filter(target.names, related.built_in(_BUDGETS.kind, home.name) or ())
        target.workloads = [one for budget in named for one in guarded_by(home, budget)]
        # Where budgets cannot be read, most go by their workload's name.
        namesake = home.workload(target.labels["poddisruptionbudget"].removesuffix("-pdb"))
        target.workloads = target.workloads or list(filter(None, [namesake]))
        target.ingresses, target.is_whole = [], False
    elif target.is_whole or not (target.workloads or target.node or target.ingresses):
        is_open = target.is_whole or "name" in target.labels
        await related.follow(
            home, home.workloads, lambda r: is_open and r.has_status, target.labels
        )
        if any(map(target.names, related.custom(home.name))):
            owned = (w for w in home.workloads if any(map(target.names, related.owners(home, w))))
            target.workloads, target.ingresses, target.is_whole = list(owned), [], False


async def read_surroundings(survey: Survey, read: NamespaceReader) -> None:
    related, target, home = survey.related, survey.target, survey.home
    faults = await asyncio.to_thread(_faults_so_far, survey)
    needs_secret = target.ingresses or any(one.kind == "missing_config" for one in faults)

    def is_wanted(resource: Resource) -> bool:
        is_route = resource.group == ROUTING_GROUP and resource.kind.endswith("Route")
        return is_route or bool(needs_secret and MAKES_SECRETS.search(resource.kind))

    for namespace in list(survey.namespaces.values()):
        if own := [one for one in survey.calls if one.namespace == namespace.name]:
            await related.follow(namespace, own, is_wanted, {})
    lacking = ((survey.namespaces[f.workload.namespace], f) for f in faults if f.workload)
    if any(lacks_secret(fault) and not maker_of(related, at, fault) for at, fault in lacking):
        makers = (one for one in related.failures if MAKES_SECRETS.search(one.kind))
        related.gaps |= {one.plural: related.failures[one] for one in makers}
    refusals = await asyncio.to_thread(
        lambda: [rbac.refusal_of(one, survey.logs) for one in survey.calls]
    )
    for at in {one.namespace or one.home for one in refusals if one}:
        await asyncio.gather(*(related.read(BUILT_IN[kind], at) for kind in rbac.KINDS))

    names = await _namespaces_of_budgets(survey)
    hosts = [(h, f.workload.namespace) for f in faults if f.workload for h in _hosts(survey, f)]
    troubles = filter(None, (related.trouble(home, one) for one in related.custom(home.name)))
    hosts += (
        (at.host, home.name) for one in islice(troubles, 5) for at in addresses_in("", one.said)
    )
    names += (named[1] for pair in hosts if (named := service_named_by(*pair)))
    parts = add_ons.AddOns(survey.namespaces, survey.logs)
    roles = [*filter(None, map(add_ons.driver_in, faults))][:2]
    if any(one.kind == "node_network" for one in faults):
        roles.append(add_ons.is_network_agent)
    if any(add_ons.is_lookup(one) for call in survey.all_calls for one in call.failures):
        roles.append(add_ons.is_name_server)
    names += await _namespaces_having(related, roles, is_down=False)
    ingresses = target.ingresses or ingresses_to(home, target.workloads)
    controllers = [add_ons.controller_of(one) for one in ingresses[:5]]
    names += await _namespaces_having(related, controllers, is_down=True)
    for name in [n for n in dict.fromkeys(names) if n not in survey.namespaces][:_MOST_NAMESPACES]:
        with suppress(SourceUnavailable):
            if (namespace := await read(name)).workloads:
                survey.namespaces[name] = namespace

    servers = [one for role in (*roles, *controllers) for one in parts.having(role)]
    servers += (one for pair in hosts for one in parts.servers_at(*pair))
    wanted = (name for one in dict.fromkeys(servers) for name in survey.failing_logs(one))
    unread = (name for name in wanted if name not in survey.logs.texts)
    await survey.logs.read(related.cluster, islice(unread, _MOST_LOGS))


def _faults_so_far(survey: Survey) -> list[Fault]:
    of = partial(workload_faults, logs=survey.logs)
    faults = [f for one in survey.calls for f in of(survey.namespaces[one.namespace], one)]
    return faults + list(filter(None, [node_fault(survey.target.node or {}, None)]))


def _hosts(survey: Survey, fault: Fault) -> list[str]:
    assert fault.workload
    namespace = survey.namespaces[fault.workload.namespace]
    if maker := maker_of(survey.related, namespace, fault):
        fault.quoted += [one.said for one in chain_of(survey.related, namespace, maker)]
    return add_ons.hosts_in(fault)


async def _namespaces_of_budgets(survey: Survey) -> list[str]:
    """Those whose budgets may hold up the drain of the alerted node."""
    related, target, home = survey.related, survey.target, survey.home
    if target.is_whole and any(map(is_cordoned, home.all("Node"))):
        await related.read(_BUDGETS, home.name)
    if not (target.node and is_cordoned(target.node) and await related.read(_BUDGETS, None)):
        return []
    budgets = filter(blocks_eviction, related.built_in(_BUDGETS.kind) or ())
    blocking = {one["metadata"]["namespace"] for one in budgets}
    with suppress(SourceUnavailable):
        pods = await related.cluster.items("Pod", None, f"spec.nodeName={name_of(target.node)}")
        return sorted(blocking & {one["metadata"]["namespace"] for one in pods})
    return []


async def _namespaces_having(
    related: Related, roles: list[add_ons.Role], *, is_down: bool
) -> list[str]:
    found = []
    for kind in ("DaemonSet", "Deployment") if roles else ():
        with suppress(SourceUnavailable):
            for item in await related.cluster.items(kind):
                at = item["metadata"]["namespace"]
                is_up = dig(item, "status", "readyReplicas") or dig(item, "status", "numberReady")
                known = at, name_of(item), dig(item, "spec", "template") or {}
                if any(role(*known) for role in roles) and not (is_down and is_up):
                    found.append(at)
    return found
