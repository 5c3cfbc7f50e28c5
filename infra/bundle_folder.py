"""The folder of `bundles.dir`: `<incident id>.tar.gz`, and `<id>-<n>.tar.gz` for later looks."""

import re
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from infra.archives import pack

# With those that a killed worker left half written. Any other file is somebody else's.
_NAME = re.compile(r"\.?([0-9A-Z]{26})(?:-(\d+))?\.tar\.gz(?:\.\w+\.part)?")


class BundleFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, incident_id: str, look: int) -> Path:
        return self._folder / f"{incident_id}{f'-{look}' if look else ''}.tar.gz"

    def latest(self, incident_id: str) -> Path | None:
        names = (_NAME.fullmatch(one.name) for one in self._folder.glob(f"{incident_id}*.tar.gz"))
        looks = [int(name[2] or 0) for name in names if name]
        return self.path(incident_id, max(looks)) if looks else None

    def put(self, incident_id: str, look: int, parts: Path) -> None:
        """The file takes its name only when it is whole."""
        final = self.path(incident_id, look)
        draft = final.with_name(f".{final.name}.{token_hex(4)}.part")
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch(0o640)
            with draft.open("wb") as file:
                pack(parts, file)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)

    def files(self) -> list[tuple[Path, str, float]]:
        """Each with its incident's id, and the time at which it was written."""
        found = []
        for path in self._folder.glob("*"):
            with suppress(FileNotFoundError):  # another worker has deleted it
                if name := _NAME.fullmatch(path.name):
                    found.append((path, name[1], path.stat().st_mtime))
        return found
