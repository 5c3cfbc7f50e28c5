"""Explains how the values of paired rows differ, column by column."""

import json
import math
import re
from datetime import date
from functools import partial
from typing import Any

from evidence.warehouse.columns import Shared
from evidence.warehouse.damage import Pattern, patterns_for
from evidence.warehouse.results import Fault, fault
from evidence.warehouse.sides import Sides
from evidence.warehouse.wording import counted, shown, shown_in

_SAMPLE_ROWS = 2000
_EXAMPLES = 3
_MOST_PATTERNS = 4
_NULL_TOKEN = re.compile(r"(?i)na|nan|none|nil|\(?null\)?|#n/a|missing|unknown|[-?.]+|-9+|-1")


def differs(column: Shared) -> str:
    f, t, at = f"f{column.index}", f"t{column.index}", column.index + 1
    odd = f"f_odd[{at}] IS DISTINCT FROM t_odd[{at}]"
    if column.kind != "number":
        return f"({f} IS DISTINCT FROM {t} OR {odd})"
    # Noise is what arithmetic, or a stay in a 32-bit float, leaves behind: far less than a cent.
    gap, single = f"abs({f} - {t})", f"try_cast({f} AS FLOAT)"
    noise = (
        f"greatest(1e-12, 1e-14 * abs({f}), least(1e-5, 2e-9 * abs({f})),"
        f" least(2e-8, 1e-6 * abs({f})))"
    )
    if column.tolerance:
        allowed = f"{gap} <= {column.tolerance!r} + {noise}"
        return (
            f"(CASE WHEN {f} IS NOT DISTINCT FROM {t} THEN {odd} ELSE ({allowed}) IS NOT true END)"
        )
    narrow = column.declared in ("FLOAT", "REAL", "FLOAT4")
    as_single = f"try_cast({t} AS FLOAT)" if narrow else t
    same = f"isfinite({gap}) AND ({gap} <= {noise} OR ({gap} < 0.004 AND {single} = {as_single}))"
    return (
        f"(CASE WHEN {gap} BETWEEN 0.004 AND 1e300 AND abs({f}) < 1e11 THEN true"
        f" WHEN {f} IS NOT DISTINCT FROM {t} THEN {odd} ELSE ({same}) IS NOT true END)"
    )


def explain_value_diffs(
    sides: Sides, guessed_encoding: bool, stale_since: date | None
) -> tuple[list[Fault], list[str]]:
    """The faults, and why any values could not be compared."""
    shared = sides.columns.shared
    tests = ", ".join(f"count(*) FILTER {differs(column)}" for column in shared)
    counts = sides.job.row(f"SELECT {tests} FROM pairs WHERE NOT merged")
    faults, doubts = [], []
    for column, count in zip(shared, counts, strict=True):
        if count:
            changes = _ValueDiffs(sides, column, count)
            doubts += changes.set_aside_unreadable(guessed_encoding)
            faults += changes.explain(stale_since)
    return _with_one_misalignment(sides, faults), doubts


class _ValueDiffs:
    """One column's differing values. Each explanation takes its rows out of `_rest`."""

    def __init__(self, sides: Sides, column: Shared, count: int) -> None:
        self._sides = sides
        self._job = sides.job
        self._column = column
        self._left = count
        self._faults: list[Fault] = []
        at = column.index
        self._rest = (
            f"(SELECT *, f{at} AS f, t{at} AS t, f_odd[{at + 1}] AS f_text,"
            f" t_odd[{at + 1}] AS t_text"
            f" FROM pairs WHERE NOT merged AND {differs(column)}) WHERE true"
        )

    def set_aside_unreadable(self, guessed_encoding: bool) -> list[str]:
        column = self._column
        unclear, why = "f_text IS NOT NULL", f"is no {column.kind} that can be read"
        if column.kind == "text":
            unclear, why = "contains(f, '\ufffd')", "holds a byte that is not text; set encoding"
            if guessed_encoding:
                foreign = "regexp_matches({}, '[^ -~]')".format
                broken = "regexp_matches(t, '[ÃÂ\ufffd]')"
                unclear = f"NOT {broken} AND {foreign('t')} AND {foreign('f')}"
                why = "may not be Windows-1252, as was assumed; set encoding"
        count, example = self._job.row(
            f"SELECT count(*), min(coalesce(f_text, f::VARCHAR)) FROM {self._rest} AND {unclear}"
        )
        if not count:
            return []
        self._drop(unclear, count)
        return [
            f"{counted(count, 'value')} of {column.name} could not be compared:"
            f" {shown_in(column.name, example)!r} in the file {why}"
        ]

    def explain(self, stale_since: date | None) -> list[Fault]:
        if stale_since:
            what, phrase = f"are still as on {stale_since}", f"did not update {self._column.name}"
            self._take(Pattern("changed", "h IN (FROM stale)", what, phrase=phrase))
        emptied = "t IS NULL AND t_text IS NULL"
        if self._job.count(f"(FROM {self._rest} AND {emptied} LIMIT 1)"):
            self._take_permuted(exactly=True)  # empty cells move with the others
            self._take(Pattern("nulled", emptied, "became empty", setting=self._token(emptied)))
        self._take_permuted(exactly=self._column not in self._sides.columns.key)
        for _ in range(_MOST_PATTERNS):
            if not self._left or not (pattern := self._best_pattern()):
                break
            self._take(pattern)
        self._take_permuted(exactly=False)
        self._take(Pattern("changed", "true", "changed, in no way that fits a pattern"))
        return self._faults

    def _token(self, emptied: str) -> str:
        """The setting for a way to write "no value", if that is all that became empty."""
        low, high = self._job.row(f"SELECT min(f), max(f) FROM {self._rest} AND {emptied}")
        is_token = low == high and _NULL_TOKEN.fullmatch(shown(low))
        return f"null_tokens = {json.dumps([shown(low)])}" if is_token else ""

    def _best_pattern(self) -> Pattern | None:
        # Spread over the file, and the same each time.
        spread = f"hash(id) % {self._left // _SAMPLE_ROWS + 1} = 0"
        self._job.run(f"CREATE OR REPLACE TABLE probe AS FROM {self._rest} AND {spread}")
        size = self._job.count("probe")
        candidates = patterns_for(self._job, self._column, self._sides.columns.shared, size)
        if not candidates:
            return None
        tests = ", ".join(f"count(*) FILTER ({pattern.test})" for pattern in candidates)
        counts = self._job.row(f"SELECT {tests} FROM probe")
        # Among many changes a few fit any pattern by chance.
        convincing = [
            (count, -rank, pattern)
            for rank, (count, pattern) in enumerate(zip(counts, candidates, strict=True))
            if count >= max(3, pattern.share * size)
            or (count == size and (pattern.share < 0.5 or pattern.phrase))
        ]
        return max(convincing)[-1] if convincing else None

    def _take_permuted(self, *, exactly: bool) -> None:
        """The values are the file's own, on other rows."""
        if self._left < 2:
            return
        (same,) = self._job.row(f"SELECT sum(hash(f)) = sum(hash(t)) FROM {self._rest}")
        if not same and not exactly and self._left > 2:
            (kinds,) = self._job.row(f"SELECT approx_count_distinct(t) FROM {self._rest}")
            if kinds > self._left / 2 and (self._column.identifies or self._column.unique):
                moved = self._job.count(
                    f"{self._rest} AND t IN (SELECT {self._column.v} FROM file_rows)"
                )
                same = moved >= 0.65 * self._left
            else:
                # A shift by one row loses the value at one end.
                unmatched = f"(SELECT t FROM {self._rest} EXCEPT ALL SELECT f FROM {self._rest})"
                same = self._left > 7 and self._job.count(unmatched) <= max(1, self._left / 50)
        if same:
            self._take(Pattern("misaligned", "true", "are attached to the wrong rows"))

    def _take(self, pattern: Pattern) -> None:
        kind, test, what = pattern[:3]
        if not self._left:
            return
        column, rows = self._column, f"{self._rest} AND ({test})"
        measured = column in self._sides.measures
        gap = "coalesce(t, 0) - coalesce(f, 0)"
        change = f"sum({gap}) FILTER (isfinite({gap}))"
        count, total = self._job.row(f"SELECT count(*), {change if measured else 0} FROM {rows}")
        if not count:
            return
        show = partial(shown_in, column.name)
        examples = [
            {"row": row + 1, "file": show(f), "table": show(t if text is None else text)}
            for row, f, t, text in self._job.rows(
                f"SELECT id, f, t, t_text FROM {rows} ORDER BY id LIMIT {_EXAMPLES}"
            )
        ]
        effect = {column.name: total or 0} if measured else {}
        explanation = (
            f"{counted(count, 'value')} of {column.name} {_agreeing(what, count)}"
            f" ({examples[0]['file']} in the file, {examples[0]['table']} in the table)"
        )
        if column is self._sides.date_shared:
            effect, explanation = self._with_departures(rows, explanation)
        phrase = pattern.phrase and f"{pattern.phrase} in {counted(count)}"
        setting = pattern.setting if kind != "scaled" or count > self._sides.file_count / 2 else ""
        self._faults.append(
            fault(
                kind,
                column.name,
                count,
                explanation,
                effect,
                examples,
                setting=setting,
                phrase=phrase,
            )
        )
        self._drop(test, count)

    def _with_departures(self, rows: str, explanation: str) -> tuple[dict[str, Any], str]:
        effect = self._sides.totals(f"{rows} AND outside", sign=-1, prefix="t")
        if not (gone := -effect["*"]):
            return {}, explanation
        return effect, f"{explanation}, which takes {counted(gone)} out of the day"

    def _drop(self, test: str, count: int) -> None:
        self._rest += f" AND ({test}) IS NOT true"
        self._left -= count


def _agreeing(what: str, count: int) -> str:
    verb, _, rest = what.partition(" ")
    return f"{ {'were': 'was', 'are': 'is'}.get(verb, verb) } {rest}" if count == 1 else what


def _with_one_misalignment(sides: Sides, faults: list[Fault]) -> list[Fault]:
    """If most columns have moved against the key, it is the key that moved."""
    key, moved = sides.columns.key, [found for found in faults if found["kind"] == "misaligned"]
    # A constant cannot be seen to move, nor can a column that is damaged in another way.
    damaged = {found["column"] for found in faults} - {found["column"] for found in moved}
    others = sum(
        column not in key and column.distinct > 1 and column.name not in damaged
        for column in sides.columns.shared
    )
    swapped = any("phrase" in found for found in moved)  # only a swap of columns has one
    if not key or swapped or len(moved) < max(2, math.ceil(others * 0.6)):
        return faults
    rows = max(found["rows"] for found in moved)
    explanation = f"{counted(rows, 'value')} of {key[0].name} are attached to the wrong rows"
    kept = [found for found in faults if found["kind"] != "misaligned"]
    return [fault("misaligned", key[0].name, rows, explanation), *kept]
