"""A diagnosis and its leads in a few words, for a heading or a line of a list."""

from domain.diagnosis import Diagnosis, FaultKind, RecentChange, Scored, Suspect
from domain.reports import Report

FAULT_NAMES: dict[FaultKind, str] = {
    "image_missing": "image not found",
    "registry_denied": "registry refuses the pull",
    "registry_unreachable": "registry unreachable",
    "missing_config": "Secret, ConfigMap or key missing",
    "missing_service_account": "service account missing",
    "permission": "permission denied",
    "oom": "out of memory",
    "crash": "crashing",
    "probe_port": "probe on the wrong port",
    "probe_protocol": "probe with the wrong protocol",
    "probe_timing": "probe too early or too short",
    "port_conflict": "port already in use",
    "scaled_to_zero": "scaled to zero",
    "insufficient_cpu": "no node has enough CPU",
    "insufficient_memory": "no node has enough memory",
    "node_selector": "node selector matches no node",
    "node_affinity": "node affinity matches no node",
    "pod_affinity": "pod affinity cannot be met",
    "taint": "taint not tolerated",
    "cordon": "nodes cordoned",
    "volume_unbound": "volume not bound",
    "quota": "quota exceeded",
    "volume_attach": "volume cannot be attached",
    "stuck_terminating": "stuck terminating",
    "autoscaling": "autoscaler cannot scale",
    "admission": "refused at admission",
    "disruption_budget": "disruption budget blocks eviction",
    "rate_limited": "rate limited",
    "traffic": "flooded with requests",
    "backlog": "work piles up",
    "file_descriptors": "out of file descriptors",
    "service_selector": "Service selects no pods",
    "service_port": "Service has the wrong port",
    "service_protocol": "Service has the wrong protocol",
    "network_policy": "blocked by a network policy",
    "wrong_address": "calls the wrong address",
    "dns": "name lookups failing",
    "credentials": "credentials refused",
    "node_down": "node down",
    "node_runtime": "container runtime down",
    "node_network": "node network failing",
    "node_pressure": "node under pressure",
    "scheduler_down": "scheduler down",
    "down": "down",
    "errors": "errors",
    "slow": "slow",
    "cpu": "high CPU use",
    "memory": "high memory use",
    "connections": "out of connections",
    "lock": "blocked by a lock",
    "read_only": "read-only",
    "disk_full": "disk full",
    "certificate": "certificate problem",
    "loader": "faulty load",
    "supplier": "faulty source data",
    "job": "faulty job",
    "stale": "stale data",
    "other": "fault",
}


def fault_name(fault: Diagnosis | Suspect | Scored) -> str:
    """Such as "cart: out of memory". A kind from a later release is shown as it is stored."""
    kind = FAULT_NAMES.get(fault["kind"], fault["kind"].replace("_", " "))
    return f"{fault['component']}: {kind}" if fault["component"] else kind


def attribution(report: Report) -> str:
    """Which model named the cause or added to it, and on what words. Empty if none did."""
    if not (quote := report.get("quote")):
        return ""
    stance = report["model_say"]["stance"] if "model_say" in report else "added"
    did = {"agreed": "Named by code, and looked into by", "refined": "Refined by"}
    who = f"{did.get(stance, 'Named by')} the model {report['written_by']}"
    against = " in place of code's guess" * (stance == "replaced")
    return f"{who}{against}, from “{quote['text']}”"


def lead_line(suspect: Suspect) -> str:
    return f"{fault_name(suspect)}. {suspect['reason']}"


def points_line(hypothesis: Scored) -> str:
    points = hypothesis["features"].items()
    return ", ".join(f"{name.replace('_', ' ')} {value:+g}" for name, value in points)


def change_line(change: RecentChange) -> str:
    return f"{change['kind']} of {change['component']}: {change['summary']}"
