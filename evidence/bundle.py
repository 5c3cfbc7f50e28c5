"""A recorded incident, as the sources see it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bundle:
    # An archive has been unpacked here. Every part is optional.
    folder: Path

    def part(self, name: str) -> Path | None:
        """The file or folder of that name, if the bundle has it."""
        path = self.folder / name
        return path if path.exists() else None
