"""One source on one day: which files are its own, and how its table compares with them."""

import json
import re
from dataclasses import dataclass
from datetime import date

from domain.errors import TocsinError
from evidence.warehouse.calendar import day_named
from evidence.warehouse.catalog import read_catalog
from evidence.warehouse.day_comparer import DayComparer
from evidence.warehouse.deliveries import check_freshness
from evidence.warehouse.files import Part
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.lineage import fields_read
from evidence.warehouse.results import Comparison, Source, not_compared
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.values import folded
from evidence.warehouse.wording import clipped, listed

_MOST_FEEDS = 4


def compare(job: JobContext, table: str, day: str) -> Comparison:
    catalog = read_catalog(job)
    table = job.client.canonical(table) or table
    source = catalog.sources.get(table)
    if source is None or not source["file_dirs"]:
        reason = "no folder of source files is registered for it, and no lineage leads further"
        return not_compared(table, day, reason, source and source["loader"])
    read = [edge for edge in catalog.edges if edge["source_table"] == table]
    wanted = frozenset(name.lower() for edge in read for name in fields_read(edge))
    try:
        result = _Source(job, source, wanted).compare(day_named(day))
    except TocsinError as error:
        result = not_compared(table, day, str(error), source["loader"])
    if source["schema_note"]:
        result["schema_note"] = clipped(source["schema_note"], 1000)
    return result


@dataclass(frozen=True)
class _Source:
    job: JobContext
    source: Source
    wanted: frozenset[str]

    def compare(self, day: date) -> Comparison:
        files = SourceFiles(self.job, self.source, day)
        result = self._with(files, files.parts(day))
        if result["faults"] and result.get("files") and not files.is_undated:
            result = self._with_resent(files) or self._with_one_feed(files) or result
        check_freshness(self.job, files, result)
        return result

    def _with(self, files: SourceFiles, parts: list[Part]) -> Comparison:
        self.job.start_afresh()
        files = SourceFiles(self.job, self.source, files.day)
        return DayComparer(self.job, self.source, files, self.wanted).compare(parts)

    def _with_resent(self, files: SourceFiles) -> Comparison | None:
        """A day may be sent again, and then loaded in place of the first."""
        parts = [(folder, name) for folder in files.folders if (name := folder.resent(files.day))]
        if not parts or (result := self._with(files, parts))["status"] != "ok":
            return None
        note = f"the day was sent again as {parts[0][1]}, and the table has that version"
        result.setdefault("notes", []).append(note)
        return result

    def _with_one_feed(self, files: SourceFiles) -> Comparison | None:
        """Feeds may share a folder. If the loader took them all the day before, they are one."""
        feeds = _feeds(files, files.day)
        if "file_pattern" in self.job.overrides(self.source["table"]):
            return None
        if not 1 < len(feeds) <= _MOST_FEEDS:
            return None
        before = max((day for day in files.days if day < files.day), default=None)
        if before and len(_feeds(files, before)) > 1:
            earlier = SourceFiles(self.job, self.source, before)
            if self._with(earlier, earlier.parts(before))["status"] == "ok":
                return None
        for pattern, parts in feeds.items():
            is_named = folded(self.source["table"]) == folded(pattern.partition("{")[0])
            result = self._with(files, parts)
            if result["status"] != "ok" and not is_named:
                continue
            others = listed(name for p in feeds.values() if p is not parts for _, name in p)
            words = (
                f"{others} may be another feed's; if so, set file_pattern = {json.dumps(pattern)}"
            )
            if is_named:
                result.setdefault("notes", []).append(words)
                return result
            return result | {
                "status": "unchecked",
                "reason": f"the table has only {parts[0][1]}: {words}",
            }
        return None


def _feeds(files: SourceFiles, day: date) -> dict[str, list[Part]]:
    """The day's files, by a pattern for each beginning that their names have before the date."""
    feeds: dict[str, list[Part]] = {}
    for folder, name in files.parts(day):
        for layout in ("", ":%Y%m%d", ":%Y_%m_%d"):
            start, found, _ = name.partition(format(day, layout[1:]))
            if found and "/" not in name:
                pattern = f"{re.sub(r'[0-9]+', '*', start)}{{date{layout}}}*"
                feeds.setdefault(pattern, []).append((folder, name))
    return feeds
