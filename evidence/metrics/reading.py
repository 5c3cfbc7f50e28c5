"""What the ranking is given, the same from Prometheus as from a bundle."""

from dataclasses import dataclass, field

from domain.findings import Evidence
from domain.incidents import Subject
from evidence.checks import CheckResult
from evidence.discovery.estate import Estate
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.faults import Fault
from evidence.prometheus.series import Table
from evidence.scope import AlertScope
from evidence.tools import Tool


@dataclass(frozen=True)
class Reading:
    table: Table
    calls: CallGraph
    # When the trouble began, which may be before its alert.
    at: float
    # What was found, or could not be checked, on the way.
    evidence: Evidence
    estate: Estate = field(default_factory=Estate)
    faults: list[Fault] = field(default_factory=list)


class MetricReader:
    async def read(self, subject: Subject, scope: AlertScope) -> Reading:
        """Raises SourceUnavailable or BadInput."""
        raise NotImplementedError

    async def services(self) -> list[str]:
        """Raises SourceUnavailable."""
        return []

    def tools(self, scope: AlertScope) -> list[Tool]:
        return []

    async def check(self) -> list[CheckResult]:
        return []

    async def aclose(self) -> None:
        return None
