"""Lays out whatever a person saved as the bundle that the sources expect."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from domain.errors import BadInput
from evidence.bundle import PARTS
from infra.archives import is_archive, read_text, unpack

_LISTINGS = (".json", ".yaml", ".yml")
_LOG_SUFFIXES = re.compile(r"(?i)(?:\.(?:log|txt|out|err|jsonl?|ndjson|gz))+$")
# As `kubectl cluster-info dump` writes a log between its lists.
_POD_LOG = re.compile(
    r"^==== START logs for container \S+ of pod (?P<pod>[\w-][\w.-]*/[\w-][\w.-]*) ====\r?$"
    r".*?(?:^==== END logs for container .*?$|\Z)",
    re.MULTILINE | re.DOTALL,
)
_IS_OBJECT = re.compile(r'(?m)^[- ]*apiVersion:|"apiVersion"\s*:')
_SPACE = re.compile(r"\s*")
_MOST_NAMED = 10


@dataclass
class Layout:
    """A folder of links to the saved files."""

    folder: Path
    # Why a file is not read, by its path as it was given.
    unread: dict[str, str] = field(default_factory=dict)


def laid_out(path: Path, scratch: Path) -> Layout:
    """Of a folder, an archive, or one file of Kubernetes objects. Raises `BadInput`."""
    if not path.exists():
        raise BadInput("there is no such file or folder")
    layout = Layout(scratch / "bundle")
    layout.folder.mkdir()
    if path.is_file() and not is_archive(path):
        _add_dump(path, path.name, layout)
        if layout.unread:
            raise BadInput(f"it is no folder and no archive, and {layout.unread[path.name]}")
        return layout
    if path.is_file():
        (unpacked := scratch / "unpacked").mkdir()
        unpack(path, unpacked)
        path = unpacked
    # `tar czf case.tar.gz case/` puts everything one folder down.
    while len(inner := _entries(path)) == 1 and inner[0].is_dir() and not _is_top(path):
        path = inner[0]
    _add_folder(path, layout)
    if not _entries(layout.folder):
        raise BadInput("it has no incident.json, cluster dump, metrics.csv, spans.json or logs")
    if (more := len(layout.unread) - _MOST_NAMED) > 0:
        layout.unread = dict(list(layout.unread.items())[:_MOST_NAMED])
        layout.unread[f"{more:,} more"] = "they are no part of a bundle"
    return layout


def _entries(folder: Path) -> list[Path]:
    """Without what macOS and Windows add."""
    added = ("__MACOSX", "Thumbs.db", "desktop.ini")
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.name not in added)


def _is_dump(folder: Path) -> bool:
    def has(pattern: str) -> bool:
        return any(path.suffix in _LISTINGS for path in folder.glob(pattern))

    # A dump's namespace may be called `logs`, or `cluster`.
    return has("nodes.*") or (has("*/pods.*") and not has("cluster/pods.*"))


def _is_top(folder: Path) -> bool:
    return _is_dump(folder) or any((folder / part).exists() for part in PARTS)


def _add_folder(top: Path, layout: Layout) -> None:
    is_dump = _is_dump(top)
    for path in _entries(top):
        is_namespace = is_dump and path.is_dir() and (path.name != "logs" or _has_pods(path))
        if is_namespace or (is_dump and path.is_file() and path.name not in PARTS):
            _add_to_cluster(path, top, top, layout)
        elif path.name == "cluster" and path.is_dir():
            for inner in _entries(path):
                _add_to_cluster(inner, path, top, layout)
        elif path.name == "logs" and path.is_dir():
            _add_logs(path, layout)
        elif path.name in PARTS:
            _link(path, layout.folder / path.name.removesuffix(".gz"))
        elif path.is_file() and path.suffix.lower() in (*_LISTINGS, ".txt"):
            _add_dump(path, path.name, layout)
        else:
            layout.unread[path.name] = "it is no part of a bundle"


def _has_pods(folder: Path) -> bool:
    return any(path.suffix in _LISTINGS for path in folder.glob("pods.*"))


def _add_to_cluster(path: Path, cluster: Path, top: Path, layout: Layout) -> None:
    inside, shown = path.relative_to(cluster), path.relative_to(top).as_posix()
    depth, is_listing = len(inside.parts), path.suffix.lower() in _LISTINGS
    if path.is_dir() and depth < 3:
        for inner in _entries(path):
            _add_to_cluster(inner, cluster, top, layout)
    elif depth < 3 and (not is_listing or "dump" in path.stem.lower()):
        _add_dump(path, shown, layout)
    elif depth < 3 or path.name in ("logs.txt", "logs.previous.txt"):
        _link(path, layout.folder / "cluster" / inside)
    else:
        layout.unread[shown] = "a pod's folder holds only logs.txt and logs.previous.txt"


def _add_logs(folder: Path, layout: Layout) -> None:
    for path in _entries(folder):
        link = layout.folder / "logs" / f"{_LOG_SUFFIXES.sub('', path.name)}.log"
        if not path.is_file():
            layout.unread[f"logs/{path.name}"] = "a service's log is one file, logs/SERVICE.log"
        elif link.exists():
            layout.unread[f"logs/{path.name}"] = f"another file is the log of {link.stem}"
        else:
            _link(path, link)


def _add_dump(path: Path, shown: str, layout: Layout) -> None:
    """What kubectl wrote to standard output: lists of objects, perhaps with logs between them."""
    cluster, name = layout.folder / "cluster", re.sub(r"[^\w-]", "_", shown)
    try:
        text = read_text(path)
        objects = _POD_LOG.sub("", text)
        if not _IS_OBJECT.search(objects):
            raise BadInput("it holds no Kubernetes objects")
        is_json = objects.lstrip().startswith(("{", "["))
        documents = list(map(json.dumps, _json_documents(objects))) if is_json else [objects]
    except BadInput as error:
        layout.unread[shown] = str(error)
        return
    except (ValueError, RecursionError):
        layout.unread[shown] = "it is not valid JSON"
        return
    cluster.mkdir(exist_ok=True)
    for number, document in enumerate(documents):
        own = f"{name}-{number}.json" if is_json else f"{name}.yaml"
        (cluster / own).write_text(document, encoding="utf-8")
    for section in _POD_LOG.finditer(text):
        log = cluster / section["pod"] / "logs.txt"
        log.parent.mkdir(parents=True, exist_ok=True)
        # Through a link it would be the person's own file that grew.
        if not log.is_symlink():
            with log.open("a", encoding="utf-8") as file:
                file.write(f"{section[0]}\n")


def _json_documents(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        document, at = decoder.raw_decode(text, space.end())
        yield document


def _link(path: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(path.resolve())
