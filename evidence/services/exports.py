"""Reads exported metrics and call graphs, for a ranking after the fact."""

import codecs
import csv
import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from domain.errors import BadInput
from evidence.services.callgraph import CallGraph
from evidence.services.series import Floats, Metric, Table, rates
from evidence.services.signals import is_named_as_counter, signal_of, unit_of

_MISSING = {"", "-", "na", "n/a", "#n/a", "null", "none", "\\n"}
_TIME_NAMES = {"time", "timestamp"}
_YEAR_5000 = 1e11
_FORMAT = "expected a `time` column, then one column for each `service::metric`"


def read_time(text: str) -> float:
    """Unix time in seconds or a finer unit, or RFC 3339; UTC if it names no zone."""
    try:
        seconds = float(text)
    except ValueError:
        try:
            moment = datetime.fromisoformat(text.strip().removesuffix(" UTC"))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise BadInput(f"{text[:40]!r} is not a time; give Unix seconds or 2026-04-26T02:14:00Z")
    while seconds > _YEAR_5000:
        seconds /= 1000
    return seconds


def read_call_graph(path: Path) -> CallGraph:
    """`[{caller, callee}]`, or what Jaeger's /api/dependencies answers."""
    try:
        document = json.loads(_text(path))
        if isinstance(document, dict):
            calls = [(call["parent"], call["child"]) for call in document["data"]]
        else:
            calls = [(call["caller"], call["callee"]) for call in document]
        return CallGraph((caller.strip(), callee.strip()) for caller, callee in calls)
    except ValueError as error:
        raise BadInput(f"{path} is not valid JSON: {error}") from None
    except (KeyError, TypeError, AttributeError):
        raise BadInput(f'{path}: expected [{{"caller": "a", "callee": "b"}}, ...]') from None


def read_table(path: Path) -> Table:
    text = _text(path)
    try:
        metrics, times, values = _parse(text)
    except (BadInput, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None
    times, values = _in_order(times, values)
    for row in np.flatnonzero(_are_counters(metrics, values)):
        metric = metrics[row]
        values[row] = rates(times, values[row])
        metrics[row] = Metric(metric.service, metric.name, metric.signal, f"{metric.unit}/s")
    return Table(metrics, times, values)


def _text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def _parse(text: str) -> tuple[list[Metric], Floats, Floats]:
    header_line = re.search(r"(?:^|(?<=\r))[^\r\n]*?::[^\r\n]*", text, re.MULTILINE)
    if not header_line:
        raise BadInput(_FORMAT)
    delimiter = max(",;\t|", key=re.sub(r'"[^"]*"', "", header_line[0]).count)
    rows = _rows(text, delimiter)
    header = next((row for _, row in rows if any("::" in name for name in row)), [])
    header = [name.strip() for name in header]
    clock = next((i for i, name in enumerate(header) if name.lower() in _TIME_NAMES), 0)
    columns = [i for i, name in enumerate(header) if name and i != clock]
    if not columns or "::" in header[clock]:
        raise BadInput(_FORMAT)
    metrics = [_metric(header[column]) for column in columns]
    times, samples = [], []
    for line, row in rows:
        if row[clock:][:1] == [header[clock]]:
            continue  # Exports that were joined end to end repeat their header.
        try:
            if len(row) <= max(clock, columns[-1]) or any(map(str.strip, row[len(header) :])):
                raise BadInput(f"it has {len(row)} fields and the header has {len(header)}")
            times.append(read_time(row[clock]))
            samples.append(_numbers([row[i] for i in columns], metrics, delimiter != ","))
        except BadInput as error:
            raise BadInput(f"line {line}: {error}") from None
    if not times:
        raise BadInput("there are no samples under the header")
    return metrics, np.array(times), np.column_stack(samples)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(map(str.strip, row)) and not row[0].startswith("# "):
            yield reader.line_num, row


def _metric(column: str) -> Metric:
    service, _, name = (part.strip() for part in column.rpartition("::"))
    if not service or not name:
        raise BadInput(f"{column[:60]!r} is not named like `service::metric`; rename or drop it")
    return Metric(service, name, signal_of(name), unit_of(name))


def _numbers(cells: list[str], metrics: list[Metric], decimal_comma: bool) -> Floats:
    try:
        return np.array([float(cell) if cell else math.nan for cell in cells])
    except ValueError:
        pairs = zip(cells, metrics, strict=True)
        return np.array([_number(cell.strip(), metric, decimal_comma) for cell, metric in pairs])


def _number(cell: str, metric: Metric, decimal_comma: bool) -> float:
    if cell.lower() in _MISSING:
        return math.nan
    try:
        return float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        raise BadInput(
            f"{cell[:40]!r} under {metric.service}::{metric.name} is not a plain number; "
            "export without units or thousands separators"
        ) from None


def _in_order(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Sort by time, and merge the rows that share one."""
    distinct, first, place = np.unique(times, return_index=True, return_inverse=True)
    merged = values[:, first]
    for column in np.setdiff1d(np.arange(len(times)), first):
        merged[:, place[column]] = np.fmax(merged[:, place[column]], values[:, column])
    merged[~np.isfinite(merged)] = np.nan
    return distinct, np.ascontiguousarray(merged)


def _are_counters(metrics: list[Metric], values: Floats) -> NDArray[np.bool_]:
    """A counter falls only at a few resets. Unless it is named `_total`, it also keeps rising."""
    last_known = np.maximum.accumulate(np.where(np.isnan(values), 0, range(values.shape[1])), 1)
    earlier, later = np.take_along_axis(values, last_known, 1)[:, :-1], values[:, 1:]
    rises, falls = (later > earlier).sum(axis=1), (later < earlier).sum(axis=1)
    resets = (later < earlier / 2).sum(axis=1)
    steps = (later >= earlier).sum(axis=1) + falls
    named = np.array([is_named_as_counter(metric.name) for metric in metrics])
    # Memory that leaks and latency that climbs also keep rising.
    could_be = np.array([metric.signal in ("traffic", "errors", "other") for metric in metrics])
    is_total = np.array([metric.name.partition("{")[0].endswith("_total") for metric in metrics])
    rising = (named | could_be) & (rises >= 0.7 * steps) & (falls == resets)
    result: NDArray[np.bool_] = (falls <= 1 + 0.1 * rises) & (rises > 0) & (is_total | rising)
    return result
