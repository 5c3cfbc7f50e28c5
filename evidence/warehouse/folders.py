"""Finds a day's files, on disk or behind an fsspec URL."""

import glob
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from domain.errors import BadInput, SourceUnavailable
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import Source
from evidence.warehouse.values import folded

_DATA = re.compile(
    r"(?i)(\.(csv|tsv|psv|tab|txt|dat|log|jsonl?|ndjson|parquet|pq|xls[xm]))(\.gz)?$|\.gz$"
)
_OTHER_DATA = re.compile(r"(?i)\.(xls|ods|xml|avro|orc|zip|tar|7z|bz2|xz|zst|lz4|gpg|pgp)$")
_ASIDE = re.compile(
    r"(?i)\W*\(\d+\)|[\W_]*(back_?up|bak|copy|old|orig|te?mp|reject|err|bad|manifest|meta|schema"
    r"|summary|stats|control|v\d).*"
)
_RESENT = re.compile(r"(?i)[\W_]v\d+\.|\(\d+\)\.")
_DATE = re.compile(r"\{date(?::([^}]*))?\}")
_USUAL_PATTERNS = ("*{date}*", "*{date}/*")
_OTHER_PATTERNS = (
    "*{date:%Y%m%d}*",
    "*{date:%Y%m%d}/*",
    "*{date:%Y_%m_%d}*",
    "{date:%Y/%m/%d}/*",
)


class Folder:
    """One `file_dir`. Files are named relative to it."""

    def __init__(self, job: JobContext, file_dir: str, pattern: str | None, table: str) -> None:
        self._job = job
        self._table = table.rpartition(".")[2]
        self._pattern = pattern
        file_dir = unquote(file_dir[7:]) if file_dir.startswith("file://") else file_dir
        self._remote = "://" in file_dir
        self.location = (
            file_dir if self._remote else str(job.client.folder / Path(file_dir).expanduser())
        )

    @cached_property
    def days(self) -> dict[date, list[str]]:
        if self._pattern:
            return self._matching([self._pattern]) if _DATE.search(self._pattern) else {}
        return {day: _parts(names) for day, names in self._dated.items()}

    @cached_property
    def _dated(self) -> dict[date, list[str]]:
        return self._matching(_USUAL_PATTERNS) or self._matching(_OTHER_PATTERNS)

    @cached_property
    def undated(self) -> list[str]:
        """With no pattern, a folder's one file of data, or the one that is named as the table."""
        if self._pattern:
            return [] if _DATE.search(self._pattern) else sorted(self._glob(self._pattern))
        names = _parts([name for name in self._glob("*") if _is_data(name, None)])
        named = [name for name in names if folded(_DATA.sub("", name)) == folded(self._table)]
        return named or (names if len(names) == 1 and not re.search(r"\d{4}", names[0]) else [])

    def resent(self, day: date) -> str | None:
        """The last of the day's files with a version in its name, as in 2026-04-26_v2.csv."""
        aside = [] if self._pattern else self._dated.get(day, [])
        versions = [name for name in aside if name not in self.days[day] and _RESENT.search(name)]
        return versions[-1] if versions else None

    def changed_at(self, name: str) -> datetime | None:
        if self._remote:
            return None
        return datetime.fromtimestamp(Path(self.location, name).stat().st_mtime, UTC)

    def _matching(self, patterns: Sequence[str]) -> dict[date, list[str]]:
        found: dict[date, list[str]] = {}
        for pattern in patterns:
            any_day = _DATE.sub(lambda found: re.sub(r"%\w", "*", found[1] or "*"), pattern)
            for name in sorted(self._glob(any_day), key=_naturally):
                if (day := _day_in(name, pattern)) and (self._pattern or _is_data(name, day)):
                    found.setdefault(day, []).append(name)
        return found

    def unreadable(self, day: date) -> list[str]:
        """The day's files in formats that are not read, which are not for that reason missing."""
        return [] if self._pattern else list(filter(_OTHER_DATA.search, self._glob(f"*{day}*")))

    def local(self, name: str) -> Path:
        """The file on this machine. It has a plain name, since DuckDB expands [ and * in one."""
        path = self._job.scratch_file()
        if not self._remote:
            path.symlink_to(Path(self.location, name).absolute())
            return path
        files, root = self._filesystem
        try:
            files.get_file(f"{root}/{name}", str(path))
        except Exception as error:  # noqa: BLE001 - each of fsspec's back ends has its own
            raise SourceUnavailable(f"cannot fetch {name}: {error}") from None
        return path

    def require_inside(self, name: str) -> None:
        """Refuse a file that lies, or links, outside the folder."""
        root = Path(self.location).resolve()
        if not self._remote and not (root / name).resolve().is_relative_to(root):
            raise BadInput(f"{name} lies outside the registered folder")

    def _glob(self, pattern: str) -> list[str]:
        pattern = re.sub(r"\*+", "*", pattern)
        if self._remote:
            files, root = self._filesystem
            try:
                found = files.glob(f"{root}/{pattern}", detail=True)
            except Exception as error:  # noqa: BLE001 - each of fsspec's back ends has its own
                raise SourceUnavailable(f"cannot list the source's folder: {error}") from None
            names = (name for name, entry in found.items() if entry["type"] == "file")
            return [name.removeprefix(root).lstrip("/") for name in names]
        folder = Path(self.location)
        try:
            # glob takes a folder that is unreadable, or not mounted, for an empty one.
            next((folder if folder.exists() else folder.parent).iterdir(), None)
        except OSError as error:
            raise SourceUnavailable(f"cannot read the folder {folder}: {error.strerror}") from None
        local = glob.glob(pattern, root_dir=folder)  # noqa: PTH207 - it leaves hidden files out
        return [name for name in local if not (folder / name).is_dir()]

    @cached_property
    def _filesystem(self) -> tuple[Any, str]:
        try:
            from fsspec.core import url_to_fs

            files, root = url_to_fs(self.location)
        except ModuleNotFoundError:
            raise SourceUnavailable("a file_dir that is a URL needs tocsin[remote-files]") from None
        except (ImportError, ValueError, OSError) as error:
            raise SourceUnavailable(f"cannot open the source's folder: {error}") from None
        files.invalidate_cache()
        return files, root.rstrip("/")


def folders_of(job: JobContext, source: Source) -> list[Folder]:
    usual = source.get("file_pattern", job.options["file_pattern"])
    pattern = job.overrides(source["table"]).get("file_pattern", usual)
    return [Folder(job, file_dir, pattern, source["table"]) for file_dir in source["file_dirs"]]


def _day_in(name: str, pattern: str) -> date | None:
    layouts = [layout or "%Y-%m-%d" for layout in _DATE.findall(pattern)]
    digits = [re.sub(r"%\w", _digits, re.escape(layout)) for layout in layouts]
    between = [
        re.escape(text).replace(r"\*", ".*?").replace(r"\?", ".")
        for text in _DATE.split(pattern)[::2]
    ]
    groups = [f"({group})" for group in digits]
    match = re.fullmatch("".join(map(str.__add__, between, [*groups, ""])), name)
    if not match:
        return None
    # A pattern may spell the date twice, and strptime refuses a repeated directive.
    spelled = dict(zip(layouts, match.groups(), strict=True))
    whole = [layout for layout in spelled if all(part in layout for part in ("%Y", "%m", "%d"))]
    used = whole[:1] or list(spelled)
    try:
        return datetime.strptime(" ".join(map(spelled.__getitem__, used)), " ".join(used)).date()  # noqa: DTZ007
    except (ValueError, re.error):
        return None


def _digits(directive: re.Match[str]) -> str:
    return {"%Y": r"\d{4}", "%b": "[A-Za-z]{3}", "%j": r"\d{3}"}.get(directive[0], r"\d\d")


def _is_data(name: str, day: date | None) -> bool:
    hidden = name.rpartition("/")[2].startswith(("_", "~"))
    return not hidden and (bool(_DATA.search(name)) or name == str(day))


def _parts(names: list[str]) -> list[str]:
    """Leave out day.csv.gz beside day.csv, and day_backup.csv or day_errors.csv beside either."""
    stems = {_DATA.sub("", name): name for name in reversed(names)}
    kept = {
        name
        for stem, name in stems.items()
        if not any(stem[:at] in stems and _ASIDE.fullmatch(stem[at:]) for at in range(len(stem)))
    }
    return [name for name in names if name in kept]


def _naturally(name: str) -> list[str]:
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]
