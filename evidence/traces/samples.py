"""Requests from before and after an onset, and what comparing them can find."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from domain.diagnosis import FaultKind
from domain.exhibits import BarPair
from evidence.onsets import turning_point
from evidence.traces.requests import Step, Visit

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

# A difference is a lead below this chance, and clear once the chance is still below it after
# allowing for every comparison that was made.
CHANCE = 0.01
# One or two odd requests are found in any sample.
FEWEST_REQUESTS = 3


class Sides(NamedTuple, Generic[Item]):
    before: list[Item]
    after: list[Item]

    def by(self, key: Callable[[Item], Key]) -> "dict[Key, Sides[Item]]":
        groups: defaultdict[Key, Sides[Item]] = defaultdict(lambda: Sides([], []))
        for side, items in enumerate(self):
            for item in items:
                groups[key(item)][side].append(item)
        return dict(groups)


# By service, name and target.
Operations = dict[tuple[str, str, str | None], Sides[Step]]


def operations(visits: Sides[Visit]) -> Operations:
    steps = Sides(*([step for visit in side for step in visit.steps] for side in visits))
    return steps.by(lambda step: (step.span.service, step.span.name, step.target))


def later_steps(operations: Operations) -> Iterator[Step]:
    return (step for steps in operations.values() for step in steps.after)


def requests_in(steps: Iterable[Step]) -> int:
    """Spans of one request fare alike, so it is requests that count as evidence."""
    return len({step.visit.request for step in steps})


@dataclass(eq=False)
class Culprit:
    service: str
    kind: FaultKind
    # False for a mere lead.
    is_clear: bool
    # What is wrong and by how much, with no full stop.
    statement: str
    # Its part of the extra time or of the extra failures, where that is enough to be felt.
    share: float | None
    # Before and after.
    bars: list[BarPair]
    # The spans that show it, and all the spans of their operation.
    bad: list[Step]
    among: Sides[Step]
    operation: str
    # For a node: the services on it that are in trouble.
    residents: Sequence[str] = ()
    # Which of `latency` and `errors` the requests have because of it.
    explains: set[str] = field(default_factory=set)
    since: float = field(init=False)

    def __post_init__(self) -> None:
        steps: Sequence[Step] = [*self.among.before, *self.among.after]
        bad = set(self.bad)
        times = [step.visit.request.start for step in steps]
        self.since = turning_point(times, [step in bad for step in steps])

    @property
    def example(self) -> str:
        """The id of a typical trace that shows it."""
        steps = [s for s in self.bad if s.visit.request.start >= self.since] or self.among.after
        return sorted(steps, key=lambda step: step.own)[len(steps) // 2].span.trace
