"""Ties the alert to what discovery found: the service that it is about, and what that needs."""

from collections.abc import Collection, Iterable

from domain.diagnosis import Dependency
from domain.labels import is_exporter
from domain.names import spelt_as
from evidence.discovery.components import Components
from evidence.discovery.estate import Estate
from evidence.findings import one_of_its_calls
from evidence.scope import AlertScope

_MOST_EDGES = 300


def alerted_service(
    scope: AlertScope, metrics: list[str], names: Components, known: Collection[str]
) -> str | None:
    """A proxy's alert is about its backend, and a queue's about its one consumer."""
    labels = scope.labels
    subject = next(filter(None, (names.subject_of(metric, labels) for metric in metrics)), None)
    consumers = {one for value in labels.values() for one in names.estate.consumers_of(value)}
    is_own = scope.service in consumers or not any("queue" in k or k == "topic" for k in labels)
    if not subject and len(consumers) == 1 and not is_own:
        subject = consumers.pop()
    name = subject or scope.service
    return spelt_as(name, known) or name


def edges_from(
    scope: AlertScope, service: str | None, suspects: Iterable[str], estate: Estate
) -> list[Dependency]:
    """The discovered links that lead away from the alert and the suspects, nearest first."""
    queues = {link.component for link in estate.links if link.consumes} & {*scope.labels.values()}
    reached = list(dict.fromkeys(filter(None, [service, *sorted(queues), *suspects])))
    edges = []
    # An alert about one of a proxy's backends is not about the others.
    if scope.service and service and scope.service != service and not is_exporter(scope.service):
        if service in estate.needed_by(scope.service):
            edges.append(one_of_its_calls(scope.service, service))
        reached = [name for name in reached if name != scope.service]
    for name in reached:
        for needed in estate.needed_by(name):
            edges.append(one_of_its_calls(name, needed))
            reached += [needed] * (needed not in reached)
        if len(edges) >= _MOST_EDGES:
            break
    return edges[:_MOST_EDGES]
