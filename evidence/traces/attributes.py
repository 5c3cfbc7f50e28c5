"""What sets the bad requests apart from the others: a version, a pod, a tenant or a route."""

from collections import Counter
from collections.abc import Callable, Iterable

from domain.wording import clipped
from evidence.traces.requests import Step
from evidence.traces.samples import CHANCE, Culprit
from evidence.traces.statistics import chance_of_rise

# The telling ones first: the pod of a new version also has a new name and address.
_NAMES = {
    "service.version": "on",
    "container.image.tag": "on",
    "k8s.pod.name": "on pod",
    "service.instance.id": "on instance",
    "host.name": "on host",
    "k8s.node.name": "on node",
    "http.route": "on route",
}
_VERSIONS = ("service.version", "container.image.tag")
# These follow from the trouble.
_OUTCOMES = ("status", "error", "exception", "response", "duration")
# "Only" allows for a few requests that were bad by chance.
_NEARLY_ALL = 0.9


def set_apart(culprit: Culprit, mask: Callable[[str], str]) -> str:
    """A phrase such as `only on v42`, or nothing."""
    bad = set(culprit.bad)
    later = culprit.among.after
    ill, well = ([step for step in later if (step in bad) == side] for side in (True, False))
    with_ill, with_well = _counts(ill, culprit.service), _counts(well, culprit.service)
    common = [pair for pair, count in with_ill.items() if count >= _NEARLY_ALL * len(ill)]
    order = list(_NAMES)
    common.sort(key=lambda pair: (order.index(pair[0]) if pair[0] in order else len(order), pair))
    for key, value in common:
        others = with_well[key, value]
        chance = chance_of_rise(others, len(well), with_ill[key, value], len(ill))
        if others <= len(well) / 2 and chance * len(common) < CHANCE:
            said = f"{_NAMES[key]} {value}" if key in _NAMES else f"with {key}={value}"
            return f"only {clipped(mask(said), 120)}"
    if versions := [pair for pair in common if pair[0] in _VERSIONS]:
        earlier = _counts((s for s in culprit.among.before if s not in bad), culprit.service)
        if not earlier[versions[0]] and any(key == versions[0][0] for key, _ in earlier):
            return f"since {clipped(mask(versions[0][1]), 80)}"
    return ""


def _counts(steps: Iterable[Step], service: str) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    for step in steps:
        # A slow call is put down to its callee, and so to the callee's version.
        span = step.answer if step.answer and step.callee == service else step.span
        process = span.resource if span.service == service else {}
        known = {**step.visit.request.attributes, **step.visit.entry.attributes}
        known |= {**span.attributes, **process}
        counts.update(pair for pair in known.items() if not any(w in pair[0] for w in _OUTCOMES))
    return counts
