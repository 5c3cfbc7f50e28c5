"""The sections of a knowledge file that are about metrics."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from domain.diagnosis import FaultKind
from domain.query_templates import check
from infra.settings.section import OneOrMany, Pattern, Section
from infra.settings.services import LabelName

_Names = Annotated[tuple[str, ...], OneOrMany]
_Query = Annotated[str, AfterValidator(lambda text: check(text, ("scope", "by", "window")))]


class Targets(Section):
    """How the software appears among Prometheus' targets."""

    # Metrics that only a separate exporter has, and those that only the software itself has.
    exporter: _Names = ()
    itself: _Names = ()
    # By what a metric's name begins with: the labels that name the component it is about.
    about: dict[str, Annotated[tuple[LabelName, ...], OneOrMany]] = Field(default_factory=dict)
    # The software that it stands in front of.
    fronts: str | None = None


class Metric(Section):
    """A query that has a series only while there is a fault."""

    query: _Query
    kind: FaultKind
    # The label that names what is blamed. Default: the software, or what `targets.about` says.
    blames: LabelName | None = None
    # Follows the name of what is blamed. It may hold {value} and any {label}.
    means: str
    unit: str = ""
    # symptom: something behind it may be why. lead: it is often so while all is well.
    weight: Literal["cause", "symptom", "lead"] = "cause"
    # It is about one instance of several.
    part: bool = False
    # Default: the file's remedy for the kind.
    remedy: str | None = None
    # Series for which the query finds the fault, each as `name{labels} value`. A counter's value
    # is its rate.
    sample: _Names = ()

    @property
    def words(self) -> list[str]:
        """Those of its query, among which are the names of its metrics."""
        return re.findall(r"[A-Za-z_][\w:]*", self.query)


class Peers(Section):
    """Metrics whose labels say that one thing needs another."""

    # For the whole of a metric's name.
    metric: Pattern
    # Label names. The one that is left out is the target that has the metric.
    component: LabelName | None = None
    needs: LabelName | None = None
    # consumes: `component` is a queue, and `needs` takes its messages.
    how: Literal["calls", "consumes"] = "calls"
    # It shows every call that a component makes.
    complete: bool = False


class Usage(Section):
    """How much of a host's resource is used. `$scope` picks the host."""

    kind: Literal["cpu", "memory", "disk_full"]
    # In cores or in bytes. Of a disk, each user's figure is all that it has ever written.
    query: _Query
    # The label that names each user. Without it, the query is of the whole host.
    who: LabelName | None = None
    noun: str = "process"

    @property
    def unit(self) -> str:
        return "cores" if self.kind == "cpu" else "B"
