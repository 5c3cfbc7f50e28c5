"""A recorded incident, as the sources see it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from domain.errors import BadInput
from domain.findings import Evidence

Model = TypeVar("Model", bound=BaseModel)

INCIDENT = "incident.json"
FINDINGS = "findings.json"
# Why the recorded cluster may not be the alert's.
CLUSTER_DOUBT = "cluster-doubt.txt"
# All that any source reads.
PARTS = (
    *(INCIDENT, "cluster", "logs", "metrics.csv", "metrics.csv.gz", "topology.json"),
    *("spans.json", "spans.json.gz", "alert.json", "databases.json", "estate.json"),
    *(FINDINGS, CLUSTER_DOUBT),
)


@dataclass(frozen=True)
class Bundle:
    # An archive has been unpacked here. Every part is optional.
    folder: Path
    # Of times that are written with no zone, if the bundle says.
    timezone: str | None = None
    # Why a file that came with it is not read, by its path.
    unread: dict[str, str] = field(default_factory=dict)
    # What the live run made of its sources. With it, the other parts serve only a model's tools.
    evidence: Evidence | None = None

    def part(self, name: str) -> Path | None:
        """The file or folder of that name, if the bundle has it."""
        path = self.folder / name
        return path if path.exists() else None


def read_model(model: type[Model], file: Path) -> Model:
    """A JSON part of a bundle. Raises BadInput."""
    try:
        return model.model_validate_json(file.read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise BadInput(f"{file.name} cannot be read: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:80]
        raise BadInput(f"{file.name} cannot be read: {place} {first['msg']}") from None
