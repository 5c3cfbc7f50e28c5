"""Packs a folder as a `.tar.gz`, and unpacks archives and files that anybody may have made."""

import gzip
import io
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, cast

from domain.errors import BadInput
from domain.text import decoded

MOST_FILES = 20_000
MOST_BYTES = 1024**3
# Of a file that is parsed in one piece, which takes several times its size.
MOST_TEXT_BYTES = 256 * 1024**2
_LONGEST_READ = 1024**2
_DAMAGES = (tarfile.TarError, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError)


class _BoundedFile(io.BufferedReader):
    """tarfile reads an extended header in one piece, at whatever size the archive states."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _LONGEST_READ:
            raise BadInput("the archive has an oversized header")
        if self.tell() > 2 * MOST_BYTES:
            raise _too_large()
        return super().read(size)


def opened(path: Path) -> io.BufferedReader | gzip.GzipFile:
    """A file's bytes, unpacked if it is gzipped."""
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return gzip.GzipFile(path) if is_packed else path.open("rb")


def is_archive(path: Path) -> bool:
    """Whether it begins as a zip or a tar does. One that is damaged may have been either."""
    try:
        with opened(path) as file:
            head = file.read(512)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return True
    return head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar"


def unpack(archive: Path, into: Path) -> None:
    """Only plain files are written, so no link can lead a later one out of the folder."""
    try:
        size = 0
        for count, (name, length, source) in enumerate(_members(archive), 1):
            if count > MOST_FILES:
                raise BadInput(f"the archive has more than {MOST_FILES:,} files")
            if (size := size + max(length, 0)) > MOST_BYTES:
                raise _too_large()
            _extract(name, source, into)
    except (*_DAMAGES, zlib.error, EOFError, ValueError) as error:
        raise BadInput(f"it is not a whole .tar, .tar.gz or .zip ({error})") from None
    except RecursionError:
        raise BadInput("the archive's headers or folders are nested too deeply") from None
    except OSError as error:
        raise BadInput(f"it cannot be unpacked: {error.strerror or error}") from None


def read_text(path: Path) -> str:
    """A file, gzipped or not. Raises `BadInput` for one that is too large or cannot be read."""
    try:
        with opened(path) as stream:
            pieces = []
            while piece := stream.read(_LONGEST_READ):
                pieces.append(piece)
                if len(pieces) * _LONGEST_READ > MOST_TEXT_BYTES:
                    raise BadInput(f"{path.name} holds more than {MOST_TEXT_BYTES // 1024**2} MiB")
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise BadInput(f"cannot read {path.name}: {reason}") from None
    return decoded(b"".join(pieces))


def pack(folder: Path, into: BinaryIO) -> None:
    with tarfile.open(fileobj=into, mode="w|gz") as tar:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            # A fresh header, since the file's own would name its owner.
            member = tarfile.TarInfo(path.relative_to(folder).as_posix())
            member.size, member.mtime = path.stat().st_size, int(path.stat().st_mtime)
            with path.open("rb") as file:
                tar.addfile(member, file)


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Each one's name, size and content. A folder has no content."""
    with opened(archive) as raw:
        if raw.peek(4)[:4] == b"PK\x03\x04":
            with zipfile.ZipFile(raw) as zipped:
                for entry in zipped.infolist():
                    if entry.flag_bits & 1:
                        raise BadInput("the archive has a password")
                    source = None if entry.is_dir() else zipped.open(entry)
                    # Windows has written backslashes.
                    yield entry.filename.replace("\\", "/"), entry.file_size, source
            return
        stream = _BoundedFile(cast(io.RawIOBase, raw))
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for member in tar:
                if not (member.isfile() or member.isdir()):
                    name = member.name[:200]
                    raise BadInput(f"{name!r} is a link or a device; only files are read")
                yield member.name, member.size, tar.extractfile(member)
        # The checksum is at the very end, and tarfile takes a damaged header for the last.
        while stream.read(_LONGEST_READ):
            pass


def _extract(given: str, source: IO[bytes] | None, into: Path) -> None:
    name = PurePosixPath(given)
    if name.is_absolute() or ".." in name.parts:
        raise BadInput(f"{given[:200]!r} lies outside the archive's folder")
    # macOS's tar adds a `._NAME` beside each file.
    if source is None or given.endswith("/") or name.name.startswith("._"):
        return
    (target := into / name).parent.mkdir(parents=True, exist_ok=True)
    with source, target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _too_large() -> BadInput:
    return BadInput(f"the archive unpacks to more than {MOST_BYTES // 1024**2:,} MiB")
