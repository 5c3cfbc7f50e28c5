"""Packs a folder as a `.tar.gz`, and unpacks archives and files that anybody may have made."""

import gzip
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from domain.errors import BadInput
from domain.text import decoded

MOST_FILES = 20_000
MOST_BYTES = 1024**3
# Of a file that is parsed in one piece, which takes several times its size.
MOST_TEXT_BYTES = 256 * 1024**2
_LONGEST_READ = 1024**2


class _BoundedGzip(gzip.GzipFile):
    """tarfile reads an extended header in one piece, at whatever size the archive states."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _LONGEST_READ:
            raise BadInput("the archive has an oversized header")
        if self.tell() > 2 * MOST_BYTES:
            raise _too_large()
        return super().read(size)


def unpack(archive: Path, into: Path) -> None:
    """Only plain files are written, so no link can lead a later one out of the folder."""
    try:
        with _BoundedGzip(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            size = 0
            for count, member in enumerate(tar, 1):
                if count > MOST_FILES:
                    raise BadInput(f"the archive has more than {MOST_FILES:,} files")
                if (size := size + max(member.size, 0)) > MOST_BYTES:
                    raise _too_large()
                _extract(tar, member, into)
            # The checksum is at the very end, and tarfile takes a damaged header for the last.
            while stream.read(_LONGEST_READ):
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        raise BadInput(f"it is neither a folder nor a whole .tar.gz ({error})") from None
    except RecursionError:
        raise BadInput("the archive's headers or folders are nested too deeply") from None
    except OSError as error:
        raise BadInput(f"it cannot be unpacked: {error.strerror or error}") from None


def read_text(path: Path) -> str:
    """A file, gzipped or not. Raises `BadInput` for one that is too large or cannot be read."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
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


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, into: Path) -> None:
    name = PurePosixPath(member.name)
    if name.is_absolute() or ".." in name.parts:
        raise BadInput(f"{member.name[:200]!r} lies outside the archive's folder")
    # macOS's tar adds a `._NAME` beside each file.
    if member.isdir() or name.name.startswith("._"):
        return
    if not member.isfile() or (source := tar.extractfile(member)) is None:
        raise BadInput(f"{member.name[:200]!r} is a link or a device; only files are read")
    (target := into / name).parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _too_large() -> BadInput:
    return BadInput(f"the archive unpacks to more than {MOST_BYTES // 1024**2:,} MiB")
