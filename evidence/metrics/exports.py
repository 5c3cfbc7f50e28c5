"""Reads exported metrics and call graphs, for a ranking after the fact."""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from domain.errors import BadInput
from evidence.call_files import read_calls
from evidence.metrics.callgraph import CallGraph
from evidence.metrics.columns import says_its_service, split_labelled, split_names
from evidence.metrics.sheet import Sheet
from evidence.prometheus.series import Floats, Metric, Table, rates
from evidence.prometheus.signals import is_named_as_counter, signal_of, unit_of
from infra.archives import read_text

_METRIC_NAMES = ("metric", "metric_name", "__name__", "name")


def read_call_graph(path: Path) -> CallGraph:
    return CallGraph(read_calls(path))


@dataclass(frozen=True)
class Export:
    table: Table
    # A column's name, when the service had to be inferred from names like it.
    inferred_from: str | None = None


def read_export(path: Path, services: Collection[str] = ()) -> Export:
    """`services` are some that are known to exist, which helps to take names apart."""
    text = read_text(path)
    try:
        return _parse(text, services)
    except (BadInput, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from None


def table_of(names: Sequence[tuple[str, str]], times: Floats, values: Floats) -> Table:
    """From the service and the metric of each row of `values`. Counters become rates."""
    metrics = [Metric(service, name, signal_of(name), unit_of(name)) for service, name in names]
    times, values = _in_order(times, values)
    for row in np.flatnonzero(_are_counters(metrics, values)):
        values[row] = rates(times, values[row])
        metrics[row] = replace(metrics[row], unit=f"{metrics[row].unit}/s")
    return Table(metrics, times, values)


def _parse(text: str, services: Collection[str]) -> Export:
    sheet = Sheet(text)
    if sheet.labels:
        return Export(_pivoted(sheet))
    names = split_names(sheet.measures, services)
    times, _, samples = zip(*sheet.rows(), strict=True)
    table = table_of(names, np.array(times), np.column_stack(samples))
    return Export(table, None if says_its_service(sheet.measures[0]) else sheet.measures[0])


def _pivoted(sheet: Sheet) -> Table:
    """From a file with a row for each service, or each series, at each time."""
    times, owners, samples = zip(*sheet.rows(), strict=True)
    places = {owner: place for place, owner in enumerate(dict.fromkeys(owners))}
    rows = np.array([places[owner] for owner in owners])
    moments, columns = np.unique(_on_one_clock(np.array(times), rows), return_inverse=True)
    values = np.full((len(places), len(moments), len(sheet.measures)), np.nan)
    np.fmax.at(values, (rows, columns), samples)
    names = []
    for owner in places:
        labels = dict(zip(sheet.labels, owner, strict=True))
        metric = next((labels.pop(name) for name in _METRIC_NAMES if name in labels), None)
        names += [split_labelled(metric or measure, labels) for measure in sheet.measures]
    return table_of(names, moments, values.transpose(0, 2, 1).reshape(len(names), -1))


def _on_one_clock(times: Floats, series: NDArray[np.intp]) -> Floats:
    """Each target is scraped at moments of its own, which are rounded to the usual step."""
    order = np.lexsort((times, series))
    gaps = np.diff(times[order])[np.diff(series[order]) == 0]
    if not (gaps > 0).any():
        raise BadInput("no series has two samples; drop any column that differs from row to row")
    step, first = np.median(gaps[gaps > 0]), times.min()
    rounded: Floats = first + np.rint((times - first) / step) * step
    return rounded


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
