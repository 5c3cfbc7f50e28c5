"""The runbooks in a folder, read again as they change."""

import os
import time
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from domain.errors import SourceUnavailable
from domain.text import decoded
from evidence.runbooks.runbook import Runbook, read_runbooks

_SUFFIXES = (".md", ".markdown", ".mdx")
_LARGEST = 2_000_000
# Some file systems keep times this coarse, so a second edit within it could look like none.
_CLOCK_TICK = 2


@dataclass(frozen=True)
class _File:
    # None while the file is too fresh for its times to be trusted.
    stamp: tuple[int, ...] | None
    checksum: int
    runbooks: list[Runbook]
    problem: str | None = None


@dataclass(frozen=True)
class Contents:
    runbooks: list[Runbook]
    # One line for each file or folder that could not be read.
    problems: list[str]


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._files: dict[str, _File] = {}

    def scan(self) -> Contents:
        """Costs one `stat` for a file that has not changed. Not for two threads at once."""
        problems: list[str] = []
        try:
            found = sorted(_walk(str(self._root), problems))
        except OSError as error:
            raise SourceUnavailable(
                f"the runbook folder {self._root} cannot be read: {error.strerror}"
            ) from None
        self._files = {path: self._current(path, place) for path, place in found}
        problems += [f"{path}: {f.problem}" for path, f in self._files.items() if f.problem]
        return Contents([book for f in self._files.values() for book in f.runbooks], problems)

    def _current(self, path: str, place: str) -> _File:
        known = self._files.get(path)
        try:
            status = os.stat(place)  # noqa: PTH116 - a Path for each file doubles a scan's cost
            stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
            if known and known.stamp == stamp:
                return known
            if status.st_size > _LARGEST:
                return _File(stamp, -1, [], f"larger than {_LARGEST // 1_000_000} MB")
            raw = Path(place).read_bytes()
        except OSError as error:
            return _File(None, -1, [], error.strerror)
        trusted = stamp if abs(time.time() - status.st_mtime) > _CLOCK_TICK else None
        checksum = zlib.crc32(raw)
        if known and known.checksum == checksum:
            return _File(trusted, checksum, known.runbooks, known.problem)
        if (text := decoded(raw)).rstrip("\0").count("\0") > 1:
            return _File(trusted, checksum, [], "not text")
        try:
            return _File(trusted, checksum, read_runbooks(path, text))
        except RecursionError:
            return _File(trusted, checksum, [], "nested too deeply")


def _walk(root: str, problems: list[str]) -> Iterator[tuple[str, str]]:
    """Follows links, which is how a mounted ConfigMap is laid out, but reads each folder once."""
    waiting, seen = deque([(root, "")]), set()
    while waiting:
        folder, prefix = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            yield from _files_in(folder, prefix, waiting, problems)
        except OSError as error:
            if not prefix:
                raise
            problems.append(f"{prefix.rstrip('/')}: {error.strerror}")


def _files_in(
    folder: str, prefix: str, waiting: deque[tuple[str, str]], problems: list[str]
) -> Iterator[tuple[str, str]]:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    for entry in sorted(entries, key=lambda entry: entry.name):
        path = prefix + os.fsencode(entry.name).decode(errors="replace")
        try:
            if entry.is_dir():
                # Links wait until last, so that a folder goes by its own name.
                add = waiting.append if entry.is_symlink() else waiting.appendleft
                add((entry.path, f"{path}/"))
            elif entry.name.lower().endswith(_SUFFIXES):
                if entry.is_file():
                    yield path, entry.path
                else:
                    problems.append(f"{path}: a broken link, or not a regular file")
        except OSError as error:
            problems.append(f"{path}: {error.strerror}")
