"""A recorded incident, as the sources see it."""

from dataclasses import dataclass, field
from pathlib import Path

# All that any source reads.
PARTS = (
    *("incident.json", "cluster", "logs", "metrics.csv", "metrics.csv.gz", "topology.json"),
    *("spans.json", "spans.json.gz", "alert.json", "databases.json"),
)


@dataclass(frozen=True)
class Bundle:
    # An archive has been unpacked here. Every part is optional.
    folder: Path
    # Of times that are written with no zone, if the bundle says.
    timezone: str | None = None
    # Why a file that came with it is not read, by its path.
    unread: dict[str, str] = field(default_factory=dict)

    def part(self, name: str) -> Path | None:
        """The file or folder of that name, if the bundle has it."""
        path = self.folder / name
        return path if path.exists() else None
