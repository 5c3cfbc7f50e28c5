"""What discovery finds. It is plain data, so that a bundle can hold it."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from pydantic import BaseModel, Field


class Target(BaseModel, frozen=True):
    job: str
    instance: str
    # What its metrics describe: for an exporter, the server or host behind it.
    component: str
    # The name of a knowledge file, or else the prefix of an exporter's metrics.
    software: str | None = None
    is_exporter: bool = False
    # The metric that tells so.
    marker: str = ""


class Link(BaseModel, frozen=True):
    """That one component needs another."""

    component: str
    needs: str
    # From a mesh or from traces, which see every call. A proxy or a pool sees only its own.
    is_complete: bool = False
    # `component` is a queue, and `needs` takes its messages.
    consumes: bool = False


class Family(BaseModel, frozen=True):
    """A metric that counts or times the requests of some services."""

    # A counter's name, or a histogram's without its suffix.
    metric: str
    services: tuple[str, ...]
    # Of a counter: the label that tells a failure, and whether it holds an HTTP status.
    outcome: str = ""
    is_http: bool = False


class Estate(BaseModel):
    targets: list[Target] = []
    # The name of each host, by the address in its targets' `instance`.
    hosts: dict[str, str] = {}
    links: list[Link] = []
    counters: list[Family] = []
    histograms: list[Family] = []
    # Every metric's name. Only queries need them, so a bundle has none.
    metrics: frozenset[str] = Field(default=frozenset(), exclude=True)
    # What could not be found out, and why.
    gaps: list[str] = []

    @property
    def components(self) -> set[str]:
        linked = (name for link in self.links for name in (link.component, link.needs))
        served = (name for one in (*self.counters, *self.histograms) for name in one.services)
        return {*(target.component for target in self.targets), *linked, *served}

    def target_of(self, labels: Mapping[str, str]) -> Target | None:
        """The one with the labels' job and instance, or with no instance any of that job."""
        job, instance = labels.get("job"), labels.get("instance")
        return next(
            (t for t in self.targets if t.job == job and instance in (None, t.instance)), None
        )

    def needed_by(self, component: str | None) -> list[str]:
        return sorted({link.needs for link in self._links_from.get(component or "", ())})

    def consumers_of(self, queue: str) -> list[str]:
        return sorted({link.needs for link in self._links_from.get(queue, ()) if link.consumes})

    @cached_property
    def _links_from(self) -> dict[str, list[Link]]:
        by_component = defaultdict(list)
        for link in self.links:
            by_component[link.component].append(link)
        return by_component
