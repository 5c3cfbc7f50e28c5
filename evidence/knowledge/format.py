"""The sections of a knowledge file."""

import re
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from domain.diagnosis import FaultKind
from evidence.knowledge.metric_format import Metric, Peers, Targets, Usage
from infra.settings.logs import ComplaintSettings
from infra.settings.section import OneOrMany, Pattern, Section
from infra.settings.services import QuerySettings

Role = Literal[
    "proxy", "server", "runtime", "pool", "database", "cache", "broker", "registry", "host", "other"
]  # fmt: skip
_Samples = Annotated[tuple[str, ...], OneOrMany]


def _has_request(pattern: str) -> str:
    if not {"status", "path"} <= re.compile(pattern).groupindex.keys():
        raise ValueError("give groups named status and path")
    return pattern


class Recognition(Section):
    # Matches, in any case, its name, its image, its drivers and wording that only it uses.
    pattern: Pattern | None = None
    ports: tuple[int, ...] = ()
    # What the names of its exporter's metrics begin with.
    metrics: Annotated[tuple[str, ...], OneOrMany] = ()

    @cached_property
    def signs(self) -> re.Pattern[str]:
        signs = [self.pattern, *(rf"\b{port}\b" for port in self.ports)]
        return re.compile("|".join(filter(None, signs)) or "(?!)", re.IGNORECASE)


class ClientError(ComplaintSettings):
    """An error that a program logs, in any log, when it uses the software."""

    sample: _Samples = ()
    # The name of its file, which the loader fills in.
    software: str | None = None


class LogLine(Section):
    """A line of the software's own log that shows a fault, whatever its level."""

    # Case counts. A group named `peer` is the backend that it speaks of.
    pattern: Annotated[Pattern, Field(min_length=1)]
    kind: FaultKind
    blames: Literal["service", "peer"] = "service"
    # Follows the name of what is blamed: "is blocking publishers". It may hold a {group}.
    means: str
    # It stops the work at once, so that one such line is enough.
    once: bool = False
    # For a state that is logged once: the line that ends it, with the same named groups.
    until: Pattern | None = None
    # Default: the file's remedy for the kind.
    remedy: str | None = None
    sample: _Samples = ()


class AccessFormat(Section):
    """A line for each request that was served. It is tried on lines that hold " HTTP/"."""

    # With groups named `status` and `path`, and perhaps `client`, `backend` and `server`.
    pattern: Annotated[Pattern, AfterValidator(_has_request)]
    sample: _Samples = ()


class Software(Section):
    # The file's name, without its suffix.
    name: str
    role: Role = "other"
    recognise: Recognition = Field(default_factory=Recognition)
    remedies: dict[FaultKind, str] = Field(default_factory=dict)
    errors: tuple[ClientError, ...] = ()
    lines: tuple[LogLine, ...] = ()
    access: tuple[AccessFormat, ...] = ()
    metrics: tuple[Metric, ...] = ()
    peers: tuple[Peers, ...] = ()
    targets: Targets = Field(default_factory=Targets)
    usage: tuple[Usage, ...] = ()
    # What it measures of other services, for those that do not measure it themselves.
    queries: dict[str, QuerySettings] = Field(default_factory=dict)
    # By a metric's name: what to call it in a sentence. It may hold any {label}.
    measures: dict[str, str] = Field(default_factory=dict)
