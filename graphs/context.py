"""The clients that nodes get through LangGraph's runtime context."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from evidence.sources import Sources
from infra.settings import Settings

# `tocsin check` runs gatherers without Redis, and should not wait for its client to load.
if TYPE_CHECKING:
    from infra.models import Models
    from infra.models.ledger import MemoryLedger
    from infra.store.run import Run


@dataclass(frozen=True)
class GatherContext:
    """All that a gatherer needs, so that one also runs with no Redis and no model."""

    settings: Settings
    sources: Sources
    # Adds an event, by type and fields, to the incident's timeline.
    record: Callable[[str, dict[str, Any]], None]


@dataclass(frozen=True)
class RunContext(GatherContext):
    run: "Run"
    models: "Models"


@dataclass(frozen=True)
class OfflineContext(GatherContext):
    """A run with no Redis, as of a bundle: it may ask models, but cannot wait or act."""

    ledger: "MemoryLedger"
    models: "Models"


ReasoningContext = RunContext | OfflineContext
