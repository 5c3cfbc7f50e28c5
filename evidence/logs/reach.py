"""Which logs bear on an alert: those that its labels name, and those of what they depend on."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from domain.diagnosis import Dependency
from domain.labels import NO_SUBJECTS
from domain.names import key_of, spelt_as, split_address
from domain.places import place_of
from evidence.findings import dependency
from evidence.knowledge import knowledge_of
from evidence.knowledge.format import Role
from evidence.scope import AlertScope
from infra.settings import Settings

_MOST_LOGS = 16
_QUEUE_LABELS = (
    *("queue", "queue_name", "QueueName", "topic", "subscription"),
    *("consumergroup", "consumer_group"),
)
_OF_PROXIES = ("backend", "be", "bk", "upstream")
# The last word says what a thing is: `sync-db` is a database, and `mongo-sync` works with one.
WORKS_WITH_ONE = re.compile(
    r"(?i)[\W_](?:sync|syncer|exporter|importer|backup|restore|dump|migrat[a-z]+|init|seed|seeder"
    r"|operator|controller|agent|monitor|client|connector|consumer|worker|job|cron|cleanup|etl|cdc"
    r"|api|admin|ui|express|commander)s?(?:[\W_]v?\d+)?$"
)


@dataclass(frozen=True)
class Reach:
    # What the alert names, and then what that depends on, nearest first.
    services: list[str]
    calls: list[Dependency]
    # Their logs count only for what they say of the others.
    proxies: list[str]
    # Of an alert about a queue: those that may consume it.
    consumers: list[str]


def reach_of(scope: AlertScope, settings: Settings) -> Reach:
    if scope.limit:
        # The asker may not see a dependency's log. `follow` checks each.
        return Reach([scope.service] if scope.service else [], [], [], [])
    names, labels = known_names(settings), scope.labels
    values = (v for label, v in labels.items() if label not in NO_SUBJECTS or label == "job")
    spelt = {value: name_among(split_address(value)[0], names, labels) for value in values}
    # A service's own alert may have a label for whom it calls, or for who calls it.
    service = scope.service
    is_own = service and not role_of(service, settings) and name_among(service, names, labels)
    starts = list(dict.fromkeys(filter(None, [scope.service, *(() if is_own else spelt.values())])))
    knowledge = knowledge_of(settings)
    if not scope.service and (software := knowledge.recognised_in(labels.get("alertname", ""))):
        own = [n for n in names if software_of(n, settings) == software.name and n not in starts]
        starts += own if len(own) == 1 else []
    # An alert about one of a proxy's backends is not about the others.
    backends = [one for one in starts if role_of(one, settings) != "proxy"] or starts
    services = below(backends, settings)[:_MOST_LOGS]
    calls = [dependency(one, other) for one in services for other in _callees(one, settings)]
    aliases = ((value, name) for value, name in spelt.items() if name in starts and name != value)
    calls += [dependency(value, name, "watches") for value, name in aliases if name]
    services = list(dict.fromkeys([*starts, *services]))
    others = [name for name in settings.logs.files if name not in services]
    proxies = [name for name in others if starts and role_of(name, settings) == "proxy"]
    brokers = {name for name in names if role_of(name, settings) == "broker"}
    clients = [name for name in names if brokers & {*_callees(name, settings)}]
    consumers = clients or [name for name in settings.logs.files if not role_of(name, settings)]
    return Reach(services, calls, proxies[:2], consumers[:_MOST_LOGS] if queues_of(labels) else [])


def below(services: Iterable[str], settings: Settings) -> list[str]:
    """The services, and then all that `services.calls` says they depend on, nearest first."""
    found = list(services)
    for name in found:
        found += [callee for callee in _callees(name, settings) if callee not in found]
    return found


def known_names(settings: Settings) -> list[str]:
    calls = settings.services.calls
    callees = (name for names in calls.values() for name in names)
    return sorted({*settings.logs.files, *settings.databases, *calls, *callees})


def name_among(name: str, known: Collection[str], labels: Mapping[str, str]) -> str | None:
    """The known name for it, with the alert's environment and a proxy's "backend" left out."""
    if found := spelt_as(name, known):
        return found
    environment = key_of(place_of(labels).get("env"))
    idle = {*_OF_PROXIES, *([environment] if environment else ["prod", "production"])}

    def core(one: str) -> list[str]:
        return [word for word in re.split(r"[-_. ]+", key_of(one)) if word not in idle]

    alike = [one for one in known if core(one) == core(name) != []]
    return alike[0] if len(alike) == 1 else None


def queues_of(labels: Mapping[str, str]) -> list[str]:
    return [labels[name] for name in _QUEUE_LABELS if labels.get(name)]


def software_of(name: str, settings: Settings) -> str | None:
    """The knowledge file that a component's name gives away."""
    if name in settings.databases:
        return settings.databases[name].engine
    software = knowledge_of(settings).recognised_in(name)
    return software.name if software and not WORKS_WITH_ONE.search(name) else None


def role_of(name: str, settings: Settings) -> Role | None:
    software = knowledge_of(settings).named(software_of(name, settings))
    return software.role if software else None


def _callees(name: str, settings: Settings) -> list[str]:
    calls = settings.services.calls
    return list(calls.get(spelt_as(name, calls) or name, ()))
