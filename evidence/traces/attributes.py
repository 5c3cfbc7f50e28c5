"""What sets the bad requests apart from the others: a version, a pod, a tenant or a route."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from domain.statistics import chance_of_rise
from domain.wording import clipped
from evidence.traces.requests import Step
from evidence.traces.samples import CHANCE, Culprit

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
_PROCESSES = (*_VERSIONS, "k8s.pod.name", "service.instance.id")
# These follow from the trouble.
_OUTCOMES = ("status", "error", "exception", "response", "duration")
# "Only" allows for a few requests that were bad by chance.
_NEARLY_ALL = 0.9


def set_apart(culprit: Culprit, mask: Callable[[str], str]) -> tuple[str, bool]:
    """A phrase such as `only on v42`, or nothing, and whether such requests are known to have
    gone well before. If not, they may always have been so, and only have become commoner."""
    bad = set(culprit.bad)
    later = culprit.among.after
    ill, well = ([step for step in later if (step in bad) == side] for side in (True, False))
    # A call that was not answered has no server's span to hold against those that were.
    service = culprit.service if culprit.kind != "down" else None
    with_ill, with_well = _counts(ill, service), _counts(well, service)
    earlier = (step for step in culprit.among.before if step not in bad)
    common = [pair for pair, count in with_ill.items() if count >= _NEARLY_ALL * len(ill)]
    order = list(_NAMES)
    common.sort(key=lambda pair: (order.index(pair[0]) if pair[0] in order else len(order), pair))
    for key, value in common:
        if _chance(with_well[key, value], well, with_ill[key, value], ill) * len(common) < CHANCE:
            said = f"{_NAMES[key]} {value}" if key in _NAMES else f"with {key}={value}"
            is_asked = key in {**ill[0].visit.request.attributes, **ill[0].visit.entry.attributes}
            went_well = (
                key in _PROCESSES or not is_asked or (key, value) in _counts(earlier, service)
            )
            return f"only {clipped(mask(said), 120)}", went_well
    if versions := [pair for pair in common if pair[0] in _VERSIONS]:
        known = _counts(earlier, service)
        if not known[versions[0]] and any(key == versions[0][0] for key, _ in known):
            return f"since {clipped(mask(versions[0][1]), 80)}", True
    return "", True


def is_of_one_process(ill: Sequence[Step], later: Sequence[Step]) -> bool:
    """Whether the calls go badly from one pod or version only, which clears the other end."""
    bad = set(ill)
    well = [step for step in later if step not in bad]
    for key in _PROCESSES if ill and well else ():
        value, count = Counter(step.span.resource.get(key) for step in ill).most_common(1)[0]
        if value and count >= _NEARLY_ALL * len(ill):
            others = sum(step.span.resource.get(key) == value for step in well)
            if _chance(others, well, count, ill) * len(_PROCESSES) < CHANCE:
                return True
    return False


def _chance(with_well: int, well: Sequence[Step], with_ill: int, ill: Sequence[Step]) -> float:
    """That the ill steps share a value by luck. One that most others have too sets none apart."""
    if with_well > len(well) / 2:
        return 1
    return chance_of_rise(with_well, len(well), with_ill, len(ill))


def _counts(steps: Iterable[Step], service: str | None) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    for step in steps:
        # A slow call is put down to its callee, and so to the callee's version.
        span = step.answer if step.answer and step.callee == service else step.span
        process = span.resource if span.service == service else {}
        known = {**step.visit.request.attributes, **step.visit.entry.attributes}
        known |= {**span.attributes, **process}
        counts.update(pair for pair in known.items() if not any(w in pair[0] for w in _OUTCOMES))
    return counts
