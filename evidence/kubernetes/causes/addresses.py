"""Calls to a Service that does not exist, or to a port that it does not have."""

import re

from domain.diagnosis import Strength
from domain.wording import listed
from evidence.kubernetes.addresses import service_named_by
from evidence.kubernetes.calls import Call
from evidence.kubernetes.causes.quotas import service_quota_fault
from evidence.kubernetes.faults import Fault, nearest, proved_if
from evidence.kubernetes.namespace import Namespace, Setting
from evidence.kubernetes.objects import dig, each, edited_at, name_of
from evidence.kubernetes.rollouts import rollout_of
from evidence.kubernetes.workloads import Workload

_NOT_OF_THE_NAME = re.compile(r"(?:_?(?:addr(?:ess)?|host(?:name)?|ur[il]|endpoint))+$|[_.-]")


def address_fault(call: Call) -> Fault | None:
    if not (call.address and call.there and "Service" in call.there.objects):
        return None
    if call.failures and all(one.got_through for one in call.failures):
        return None
    return _wrong_port(call, call.there) if call.service else _no_service(call, call.there)


def unserved_fault(namespace: Namespace, workload: Workload) -> Fault | None:
    """A server with no Service, where a quota would have refused it one. Nobody here calls it."""
    has_ports = any(each(one, "ports") for one in workload.containers)
    if workload.kind != "Deployment" or not has_ports or namespace.services_of(workload):
        return None
    if not namespace.lacks("Service", workload.name):
        return None
    if fault := service_quota_fault(namespace, workload, "likely"):
        fault.since, fault.blocks_traffic = workload.started_at, True
    return fault


def _no_service(call: Call, there: Namespace) -> Fault | None:
    assert call.address
    named = service_named_by(call.address.host, call.caller.namespace)
    if not named or named[1] != there.name:
        return None
    if (callee := next(iter(call.callees), None)) and not there.services_of(callee):
        # A client that asks a registry puts the name in its URLs, and never looks it up.
        if not (call.setting or any(one.complaint.kind == "dns" for one in call.failures)):
            return None
        statement = f"{call.caller.name} calls {call.address}, and {callee.name} has no Service."
        step = f"Create it: `{callee.kubectl} expose {callee.reference} --name={named[0]}`."
        fault = service_quota_fault(there, callee, "proved") or Fault(
            callee,
            "other",
            proved_if(call.failures),
            statement,
            [step],
            broken=f"Service {named[0]}",
        )
        fault.blocks_traffic, fault.caller = True, call.caller
        return fault
    services = there.objects["Service"]
    # CART_ADDR was meant for cart, whatever it now holds.
    stem = _NOT_OF_THE_NAME.sub("", call.setting.name.lower()) if call.setting else ""
    by_setting = next((name for name in services if name.replace("-", "") == stem), None)
    called = {
        name_of(service)
        for address in there.addresses.get(call.caller, ())
        if (service := there.service_at(address.host))
    }
    meant = by_setting or nearest(named[0], services.keys() - called, 0.85)
    # A like name will do for a Service that has lost all its callers.
    own = set(map(name_of, there.services_of(call.caller)))
    uncalled = [name for name in services if not there.callers.get(name) and name not in own]
    meant = meant or (nearest(named[0], uncalled, 0.7) if call.failures else None)
    if not (meant or call.failures or _is_new(call)):
        return None  # an address of something that was never deployed, and is never called
    if not (meant or _is_new(call)):
        # Nothing shows the address to be wrong: what it names may have been removed.
        statement = f"{call.caller.name} calls {call.address}, and no such Service exists."
        step = f"Restore {named[0]}, or correct the address in {call.caller.reference}."
        fault = Fault(
            call.caller, "down", "likely", statement, [step], named[0], caller=call.caller
        )
        fault.quoted, fault.blocks_traffic = call.failures[0].events[-1].unfolded, True
        return fault
    hint = f"; there is a {meant}" if meant else ""
    return _wrong_address(call, f"and no such Service exists{hint}")


def _wrong_port(call: Call, there: Namespace) -> Fault | None:
    assert call.address
    assert call.service
    port, name, entries = (
        call.address.port,
        name_of(call.service),
        each(call.service, "spec", "ports"),
    )
    is_direct = dig(call.service, "spec", "clusterIP") == "None" or (
        not call.setting
        and call.address.host != dig(call.service, "spec", "clusterIP")
        and call.address.host[0].isdecimal()
    )
    own = {
        one["containerPort"] for c in call.callees for k in c.containers for one in each(k, "ports")
    }
    offered = {one["port"] for one in entries}
    if not (port and entries) or port in offered or dig(call.service, "spec", "externalName"):
        return None
    if is_direct and (port in own or not call.failures):
        return None
    has = listed([*map(str, sorted(offered))])
    others = {
        address.port
        for caller in there.callers.get(name, ())
        for address in there.addresses[caller]
        if caller is not call.caller and there.service_at(address.host) is call.service
    }
    # Who is out of step: the Service, if its callers and its pods agree with each other.
    is_agreed = port in others or (port in own and not others)
    is_edited = (edited_at(call.service) or 0) > (call.caller.started_at or 0)
    if call.callees and not (_is_new(call) or others & offered) and (is_agreed or is_edited):
        callee = call.callees[0]
        return Fault(
            callee,
            "service_port",
            proved_if(call.failures and (port in others or is_edited)),
            f"Service {name} offers port {has}, but {call.caller.name} calls {call.address}.",
            [f"Correct the port of the Service: `{callee.kubectl} edit service/{name}`."],
            broken=f"Service {name}",
            since=edited_at(call.service),
            blocks_traffic=True,
            caller=call.caller,
        )
    why = f"but the Service {name} has only port {has}"
    return _wrong_address(call, why, call.setting and call.setting.of_port)


def _is_new(call: Call) -> bool:
    """Whether the caller's latest rollout put this address in place of another."""
    rollout = rollout_of(call.caller)
    if not (rollout and call.setting):
        return False
    fields = [f"env[{one.name}]" for one in (call.setting, call.setting.of_port) if one]
    return any(at in one["field"] and one["before"] for at in fields for one in rollout.changes)


def _fields_holding(setting: Setting | None) -> str | None:
    """Every revision reads the same ConfigMap, unless the rollout named another."""
    if setting and setting.configmap:
        return "onfigMap"
    if setting and setting.name.isidentifier():
        return rf"env\[{re.escape(setting.name.removesuffix('HOST').removesuffix('host'))}"
    return None


def _wrong_address(call: Call, why: str, of_port: Setting | None = None) -> Fault:
    caller = call.caller
    setting = " and ".join(str(one) for one in (call.setting, of_port) if one)
    # An address may be one that is never used, so only an error proves it.
    strength: Strength = proved_if(call.failures)
    where = f" ({setting})" if setting else ""
    step = f"Correct {setting or 'the address'} in {caller.reference}."
    return Fault(
        caller,
        "wrong_address",
        strength,
        f"{caller.name} calls {call.address}{where}, {why}.",
        [step],
        quoted=[one.gist for one in call.failures[:1]],
        since=None if call.failures else caller.started_at,
        pods=[one.pod for one in call.failures],
        blocks_traffic=True,
        fields=_fields_holding(call.setting),
    )
