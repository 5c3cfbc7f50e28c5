"""Which alerts may share an incident."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from domain.alerts import Alert, digest_of
from domain.clock import millis_of_stamp
from domain.labels import workload_named
from domain.limits import fits
from domain.places import LEVELS, values_in
from infra.settings import Settings
from infra.settings.section import matches
from infra.store.arrivals import STORM_MILLIS, Group


def groups_of(settings: Settings, alerts: Sequence[Alert]) -> list[Group | None]:
    """The group of each alert of one request; None where it has none of the `group_by` labels."""
    groups = [_group(settings, alert) for alert in alerts]
    starts: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for alert, group in zip(alerts, groups, strict=True):
        if group and group.own and alert["status"] == "firing":
            at = millis_of_stamp(alert["starts_at"]) if "starts_at" in alert else 0
            starts[group.key][group.own] = max(at, starts[group.key].get(group.own, at))
    # Alertmanager sends a group whole, with the alerts that have been firing for days.
    together = {}
    for key, began in starts.items():
        newest = max(began.values())
        together[key] = sum(newest - at <= STORM_MILLIS for at in began.values())
    return [one and replace(one, together=together.get(one.key, 0)) for one in groups]


def _group(settings: Settings, alert: Alert) -> Group | None:
    names = settings.incidents.group_by
    # Where a sender names no rule, the title stands in, or all of a service's alerts would merge.
    labels = {"alertname": alert["title"], **alert["labels"]}
    shared = values_in(labels, [name for name in names if name != "workload"])
    workload = _workload(settings, labels) if "workload" in names else None
    if not (shared or workload):
        return None
    audience = _audience(settings, alert)
    key = digest_of([shared, audience] if audience else shared)
    is_narrower = workload and workload not in (shared.get("service"), shared.get("job"))
    own = digest_of([key, workload]) if is_narrower else None
    return Group(key, own, place={level: shared[level] for level in LEVELS if level in shared})


def _workload(settings: Settings, labels: dict[str, str]) -> str | None:
    """A pod's name tells its workload only within a namespace."""
    known = labels if values_in(labels, ["namespace"]) else labels | {"pod": ""}
    return workload_named(known, settings.services.labels)


def _audience(settings: Settings, alert: Alert) -> list[object]:
    """Who hears of it, or may see it, for its labels. All of them get an incident's one report."""
    picked = []
    for name, destination in settings.notifications.destinations.items():
        tests = {label: test for label, test in destination.match.items() if label != "severity"}
        if tests and matches(tests, alert["labels"], alert["severity"]):
            picked.append(name)
    seers = (match for match in settings.access_matches if fits(match, alert["labels"]))
    return [*sorted(picked), *seers]
