"""The objects of a cluster that a person's question names."""

import asyncio
import re
from collections.abc import Iterator, Mapping

from domain.errors import SourceUnavailable
from domain.labels import WHOLE_CLUSTER
from evidence.kubernetes.cluster import Cluster
from evidence.kubernetes.objects import Object, each, name_of, owner_of
from evidence.mentions import Mention, mentions_in, stated_namespaces

_WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")
# The label by which an alert would name each kind. Of namesakes, the first is meant.
_LABELS = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Service"), "service"),
    "Job": "job_name",
    "Pod": "pod",
    "Ingress": "ingress",
    "PersistentVolumeClaim": "persistentvolumeclaim",
    "Node": "node",
}
# "Which pods are failing?", but not "how do I drain a broken cluster?", which a runbook answers.
_OF_ANY_TROUBLE = re.compile(
    r"(?is)(?!.*\bhow (?:do|to|can|should)\b)"
    r"(?=.*\b(?:(?:my|the|our|this|kubernetes|k8s) cluster|pods)\b)"
    r".*\b(?:wrong|fail|crash|broken|(?:un)?healthy|problem|issue|pending|not (?:ready|running))"
)


async def objects_in(question: str, cluster: Cluster, place: Mapping[str, str]) -> list[Mention]:
    """Raises SourceUnavailable if nothing at all can be listed."""
    # A stated namespace spares a large cluster the list of all its pods, and needs fewer rights.
    stated = [name for name, _ in stated_namespaces(question)][:3]
    lists = [
        cluster.items(kind, namespace)
        for kind in _LABELS
        for namespace in (*stated, *([] if stated and kind == "Pod" else [None]))
    ]
    answers = await asyncio.gather(*lists, return_exceptions=True)
    errors = [one for one in answers if isinstance(one, BaseException)]
    for error in errors:
        if len(errors) == len(answers) or not isinstance(error, SourceUnavailable):
            raise error
    items = [item for one in answers if isinstance(one, list) for item in one]
    found = await asyncio.to_thread(_mentioned, question, items, place)
    is_of_all = not place and _OF_ANY_TROUBLE.match(question)
    return [*found, Mention("", WHOLE_CLUSTER, frozenset())] if is_of_all else found


def _mentioned(question: str, items: list[Object], place: Mapping[str, str]) -> list[Mention]:
    known: dict[tuple[str, ...], tuple[str, Mapping[str, str]]] = {}
    # A part of a name stands only for a workload or a namespace, not for each of its objects.
    by_part = set()
    for item in items:
        for name, labels, is_main in _names_of(item):
            known[name, *labels, *labels.values()] = name, {**place, **labels}
            by_part |= {frozenset({**place, **labels}.items())} if is_main else set()
    found = mentions_in(question, known.values())
    return [one for one in found if one.whole or frozenset(one.labels.items()) in by_part]


def _names_of(item: Object) -> Iterator[tuple[str, dict[str, str], bool]]:
    kind, name, namespace = item["kind"], name_of(item), item["metadata"].get("namespace")
    labels = {**({"namespace": namespace} if namespace else {}), _LABELS[kind]: name}
    is_owned = kind in ("Job", "Pod") and owner_of(item)
    yield name, labels, kind in _WORKLOADS and not is_owned
    for rule in each(item, "spec", "rules") if kind == "Ingress" else ():
        if host := rule.get("host"):
            yield host, labels, False
    if namespace:
        yield namespace, {"namespace": namespace}, True
