"""Opens a day's files, whatever their format and encoding, as one run of rows."""

import gzip
import json
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from domain.errors import BadInput
from domain.text import encoding_of
from evidence.warehouse import delimited
from evidence.warehouse.documents import paths_in, rows_in
from evidence.warehouse.folders import Folder
from evidence.warehouse.job_context import JobContext, Raw, read_csv
from evidence.warehouse.logs import with_fields
from evidence.warehouse.row_filter import filtered
from evidence.warehouse.spreadsheets import write_sheets
from evidence.warehouse.values import folded
from infra.warehouse import literal
from infra.warehouse.duck import is_nested

# Up to this size, tidying a file in Python costs less than finding out whether it needs it.
_SMALL_BYTES = 1_000_000
_CHUNK_BYTES = 1 << 22
_LARGEST_JSON_DOCUMENT = 200_000_000
_MOST_NESTED = 300
_NESTED_SAMPLE_ROWS = 200
# DuckDB names our scratch copy of the file.
_SCRATCH_TALK = re.compile(r'^Invalid Input Error: | in file "[^"]*",?')

FORMATS = "CSV, TSV, JSON, NDJSON, Parquet and xlsx can be read, gzipped or not"

Part = tuple[Folder, str]


@dataclass(frozen=True)
class File:
    raw: Raw
    format: str
    # False when the names in `raw` are ours: a file with no header.
    named: bool = True
    encoding: str | None = None
    delimiter: str | None = None

    @property
    def nests(self) -> bool:
        """Whether a dot in a name leads into an object."""
        return self.format in ("json", "parquet")


class Reader:
    """`known` holds the folded names of the columns to expect, which give the header away."""

    def __init__(self, job: JobContext, known: Collection[str], overrides: dict[str, Any]) -> None:
        self._job = job
        self._known = known
        self._overrides = overrides
        # Set once DuckDB has refused a large file: it is then tidied like a small one.
        self.careful = False

    def read(self, parts: Sequence[Part]) -> File | None:
        """None when the files hold nothing at all, not even a header."""
        files = []
        for folder, name in parts:
            try:
                files.append(self._read(folder.local(name), name.lower()))
            except (OSError, EOFError, zlib.error, ValueError, duckdb.Error, BadInput) as error:
                reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
                reason = _SCRATCH_TALK.sub("", reason)
                raise BadInput(f"cannot read {name}: {reason}") from None
        found = [file for file in files if file]
        if not found:
            return None
        raw = _stacked(found) if found[1:] else found[0].raw
        raw = raw.without(self._overrides.get("null_tokens", ()))
        if condition := self._overrides.get("row_filter"):
            raw = filtered(self._job, raw, condition)
        return replace(found[0], raw=raw)

    def _read(self, path: Path, name: str) -> File | None:
        if _head(path).startswith(b"\x1f\x8b"):
            path, packed = self._job.scratch_file(), path
            with gzip.open(packed) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target, _CHUNK_BYTES)
        wanted = self._overrides.get("format")
        if wanted == "parquet" or _head(path).startswith(b"PAR1") or ".parquet" in name:
            return self._parquet(path)
        if _head(path).startswith(b"PK\x03\x04") and re.search(r"\.xls[xm]\b", name):
            return self._workbook(path, name)
        path, encoding = self._in_utf8(path)
        start = _head(path).lstrip()
        if not start:
            return None
        if not wanted and start.lower().startswith((b"<!doctype", b"<html", b"<?xml")):
            raise BadInput(f"it is a web page or XML; {FORMATS}")
        looks_json = start[:1] == b"{" or start[1:].lstrip()[:1] in (b"{", b"]")
        if wanted == "json" or (not wanted and (looks_json or "json" in name.partition(".")[2])):
            file = self._json(path)
        else:
            file = self._lines(path) if wanted == "lines" else self._delimited(path, name)
        return file and replace(file, encoding=encoding)

    def _in_utf8(self, path: Path) -> tuple[Path, str]:
        with path.open("rb") as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            foreign = next((chunk for chunk in chunks if not chunk.isascii()), None)
        encoding = self._overrides.get("encoding") or encoding_of(foreign or _head(path))
        if foreign or encoding != "utf-8":
            path, original = self._job.scratch_file(), path
            with (
                original.open(encoding=encoding, errors="replace", newline="") as source,
                path.open("w", encoding="utf-8", newline="") as out,
            ):
                out.write(source.read(1).lstrip("\ufeff"))
                shutil.copyfileobj(source, out, _CHUNK_BYTES)
        if (head := _head(path)).startswith(b"PK\x03\x04") or head.count(0) > len(head) / 50 + 8:
            raise BadInput(f"it is not text; {FORMATS}")
        return path, encoding.removesuffix("-sig")

    def _workbook(self, path: Path, name: str) -> File | None:
        sheets = write_sheets(path, self._known, self._job.scratch_file)
        files = [self._delimited(sheet, name, ",") for sheet in sheets if _head(sheet).strip()]
        if not files:
            return None
        return replace(files[0], raw=_stacked(files), format="xlsx", delimiter=None)

    def _parquet(self, path: Path) -> File:
        rows = f"read_parquet({literal(path)}, hive_partitioning = false)"
        relation = self._job.db.sql(f"FROM {rows}")
        fields = [
            field
            for at, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True))
            for field in _fields(name, f"(#{at + 1})", kind)
        ]
        names, selected, types = map(list, zip(*fields, strict=True))
        return File(Raw.of(selected, rows, names, types), "parquet")

    def _json(self, path: Path) -> File | None:
        path = self._unwrapped(path)
        shape = "array" if _head(path).lstrip().startswith(b"[") else "unstructured"
        rows = f"read_json_objects({literal(path)}, format = '{shape}', hive_partitioning = false)"
        layouts = self._job.rows(
            f"SELECT json_keys(json) FROM {rows} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 1000"
        )
        names = list(dict.fromkeys(name for (keys,) in layouts for name in keys))
        if not names:
            if layouts:
                raise BadInput("its JSON values are not objects")
            return None
        paths = [[name] for name in names] + self._nested(rows, names)
        pointers = ", ".join(map(_pointer, paths))
        cells = f"(SELECT json_extract_string(json, [{pointers}]) AS cells FROM {rows})"
        # Rows may spell a field differently. Two spellings in one row are two fields.
        spellings: dict[tuple[str, ...], list[int]] = {}
        apart = {name for (keys,) in layouts for name in _lookalikes(keys)}
        for at, keys in enumerate(paths):
            field = (*keys, "") if keys[0] in apart or keys[1:] else (folded(keys[0]),)
            spellings.setdefault(field, []).append(at)
        selected = [
            f"coalesce({', '.join(f'cells[{at + 1}]' for at in same)})"
            for same in spellings.values()
        ]
        names = [".".join(paths[same[0]]) for same in spellings.values()]
        return File(Raw.of(selected, cells, names), "json")

    def _nested(self, rows: str, names: list[str]) -> list[list[str]]:
        """The fields within objects, which a loader may flatten."""
        first = self._job.rows(f"SELECT json FROM {rows} LIMIT {_NESTED_SAMPLE_ROWS}")
        documents = [json.loads(text) for (text,) in first]
        found = {path: None for document in documents for path in paths_in(document)}
        # All rows are searched only for a field that the table has, and the first rows lack.
        unseen = {*self._known} - {folded("".join(path)) for path in found}
        for name in names if len(documents) == _NESTED_SAMPLE_ROWS else ():
            values = (document.get(name) for document in documents if isinstance(document, dict))
            may_nest = all(value is None or isinstance(value, dict) for value in values)
            if may_nest and any(known.startswith(folded(name)) for known in unseen):
                (shape,) = self._job.row(
                    f"SELECT json_group_structure(json -> {_pointer([name])}) FROM {rows}"
                )
                found |= dict.fromkeys(paths_in(json.loads(shape), (name,)))
        return [list(path) for path in found if path[1:]][:_MOST_NESTED]

    def _unwrapped(self, path: Path) -> Path:
        """Take the rows out of a document such as {"exported": "...", "orders": [...]}."""
        with path.open("rb") as file:
            several = file.readline(_CHUNK_BYTES).rstrip().endswith(b"}") and file.read(99).strip()
        if several or _head(path).lstrip()[:1] != b"{":
            return path
        if path.stat().st_size > _LARGEST_JSON_DOCUMENT:
            raise BadInput("one JSON object this large cannot be read; write an array or NDJSON")
        try:
            document = json.loads(path.read_bytes())
        except ValueError:
            return path
        if (rows := rows_in(document, self._known)) is None:
            return path
        target = self._job.scratch_file()
        target.write_text(json.dumps(rows), encoding="utf-8")
        return target

    def _delimited(self, path: Path, name: str, delimiter: str | None = None) -> File:
        layout = delimited.sniff(path, self._known, delimiter or self._overrides.get("delimiter"))
        if layout is None:
            return self._lines(path)
        if layout.header is None and ".log" in name and (layout.width < 3 or b"=" in _head(path)):
            return self._lines(path)
        if layout.regular and not self.careful and path.stat().st_size > _SMALL_BYTES:
            crlf = _head(path).partition(b"\n")[0].endswith(b"\r")
            rows = read_csv(path, layout.width, crlf=crlf, delimiter=layout.delimiter, skip=1)
        else:
            target = self._job.scratch_file()
            try:
                delimited.tidy(path, target, layout)
            except BadInput:
                if layout.header is None:
                    return self._lines(path)
                raise
            rows = read_csv(target, layout.width, crlf=True)
        cells = [f"r{at}" for at in range(layout.width)]
        names = [
            name or f"column {at + 1}"
            for at, name in enumerate(layout.header or [""] * layout.width)
        ]
        rows += f" WHERE coalesce({', '.join(cells)}) IS NOT NULL"
        named = layout.header is not None
        return File(Raw.of(cells, rows, names), "csv", named, delimiter=layout.delimiter)

    def _lines(self, path: Path) -> File:
        target = self._job.scratch_file()
        with (
            path.open(encoding="utf-8") as source,
            target.open("w", encoding="utf-8", newline="") as out,
        ):
            lines = (line.strip().replace('"', '""') for line in source)
            out.writelines(f'"{line}"\n' for line in lines if line)
        raw = Raw.of(["r0"], read_csv(target, 1, crlf=False), ["line"])
        return File(with_fields(self._job, raw), "lines", named=False)


def _fields(name: str, value: str, kind: DuckDBPyType) -> Iterator[tuple[str, str, str]]:
    """The name, SQL and type of a column of Parquet, and of each field within it."""
    if not is_nested(str(kind)):
        yield name, value, str(kind)
        return
    yield name, f"to_json({value})::VARCHAR", "VARCHAR"
    for at, (inner, its) in enumerate(kind.children if kind.id == "struct" else (), 1):
        assert isinstance(its, DuckDBPyType)
        yield from _fields(f"{name}.{inner}", f"struct_extract_at({value}, {at})", its)


def _pointer(path: list[str]) -> str:
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path))


def _lookalikes(names: list[str]) -> list[str]:
    counts = Counter(map(folded, names))
    return [name for name in names if counts[folded(name)] > 1]


def _stacked(files: list[File]) -> Raw:
    """Parts one after another, their columns matched by name."""
    first = files[0].raw
    if all(file.raw.types == first.types and file.raw.names == first.names for file in files):
        return replace(first, sql=f"({' UNION ALL '.join(file.raw.sql for file in files)})")
    names: dict[str, str] = {}
    selects = []
    # A split file has its header in the first part alone.
    headers = [
        first.names
        if not file.named and len(file.raw.names) == len(first.names)
        else file.raw.names
        for file in files
    ]
    for name in (name for header in headers for name in header):
        names.setdefault(folded(name), name)
    for file, header in zip(files, headers, strict=True):
        cells = {folded(name): f"r{at}::VARCHAR" for at, name in enumerate(header)}
        selected = [cells.get(name, "NULL::VARCHAR") for name in names]
        selects.append(Raw.of(selected, file.raw.sql, []).sql)
    return Raw(f"({' UNION ALL '.join(selects)})", [*names.values()], ["VARCHAR"] * len(names))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(65536)
