"""Finds what separates the rows that were lost from the rows that were kept."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from domain.masking import is_secret_name
from domain.statistics import log_choose
from evidence.warehouse.results import Fault, fault
from evidence.warehouse.sides import Sides
from evidence.warehouse.wording import clipped, counted, listed, shown, shown_in
from infra.warehouse import literal, quoted

_MOST_RULES = 3
_MOST_VALUES = 12
_EXAMPLES = 3
# How unlikely by chance, in nats, a rule must be that explains all of the loss, or only part.
_SURPRISE_OF_WHOLE, _SURPRISE_OF_PART = 1.5, 8
_REPEATED = "(FROM balance WHERE surplus > 0 AND surplus < copies)"
_UNWANTED = re.compile(r"(?i)test|delet|cancel|void|draft|internal|sandbox|demo|spam")
_TRAITS = (
    ("strlen({0}) > length({0})", "has a character outside ASCII"),
    ("regexp_matches({0}, '[,;\"\\n\\t|]')", "holds a delimiter, a quote or a line break"),
    ("contains({0}, '''')", "holds an apostrophe"),
)


@dataclass(frozen=True)
class _Rule:
    """A condition that no kept row meets."""

    column: str | None
    test: str
    words: str
    # The log of how many such rules could have been tried.
    freedom: float
    # Among rules that explain the same rows, the lowest wins.
    rank: int
    # Some row is the largest or the first in any column: one lost row makes no threshold.
    least: int = 1
    # Where it looks as if the loader means it, the filter that keeps the other rows.
    row_filter: str = ""


@dataclass(frozen=True)
class _Column:
    name: str
    sql: str
    kind: str
    file_name: str


def explain_losses(sides: Sides) -> list[Fault]:
    return _Losses(sides).explain() if sides.job.count("lost") else []


class _Losses:
    def __init__(self, sides: Sides) -> None:
        self._sides = sides
        self._job = sides.job
        self._columns = [
            *(
                _Column(sides.file_names[at], f"x{at}", how.kind, sides.file_names[at])
                for at, how in sides.columns.file_only.items()
            ),
            *(
                _Column(column.name, column.v, column.kind, column.file_name)
                for column in sides.columns.shared
            ),
        ]
        # Of rows equal in every shared column, nothing says which was kept: all are suspects.
        twins = self._job.count(_REPEATED)
        suspects = "file_rows SEMI JOIN lost USING (h)" if twins else "lost"
        self._job.run(
            f"CREATE VIEW suspects AS FROM {suspects};"
            "CREATE VIEW kept AS FROM file_rows ANTI JOIN suspects USING (id)"
        )

    def explain(self) -> list[Fault]:
        everything, left = self._sides.file_count, self._job.count("lost")
        if left == everything:
            return [self._fault("lost", None, f"none of the file's {counted(left)} was loaded")]
        if self._are_updates(left):
            words = "the table has their keys on other days, with other values, and kept those"
            return [self._fault("lost", None, f"{self._lost(left)}: {words}")]
        faults: list[Fault] = []
        rules, rest = list(self._rules()), "true"
        while left and len(faults) < _MOST_RULES:
            found = self._best(rules, rest, left, everything - sum(f["rows"] for f in faults))
            if not found:
                break
            rule, count = found
            rows = f"lost WHERE {rest}" + ("" if count == left else f" AND ({rule.test})")
            faults.append(self._fault(rows, rule.column, f"{self._lost(count)}: {rule.words}"))
            share = f"{count:,} of {counted(everything)}"
            faults[-1]["phrase"] = f"left out {share} ({clipped(rule.words, 80)})"
            if rule.row_filter:
                faults[-1]["setting"] = f"row_filter = {json.dumps(rule.row_filter)}"
            elif rule.column is None and rule.rank in (1, 5):
                faults[-1]["setting"] = 'mode = "upsert"'
            rest, left = f"{rest} AND ({rule.test}) IS NOT true", left - count
        if left:
            words = f"{self._lost(left)}, and nothing in the file sets them apart"
            faults.append(self._fault(f"lost WHERE {rest}", None, words))
        return faults

    def _are_updates(self, lost: int) -> bool:
        """Whether a primary key that was already taken kept every lost row out."""
        sides, key = self._sides, f"hash({self._sides.key})"
        if not sides.span or not sides.has_enforced_key or not sides.small:
            return False
        sides.load_other_days()
        return self._job.count(f"lost WHERE {key} IN (SELECT {key} FROM other_rows)") == lost

    def _lost(self, count: int) -> str:
        verb = "is" if count == 1 else "are"
        return f"{count:,} of {counted(self._sides.file_count)} {verb} missing"

    def _best(
        self, rules: list[_Rule], rest: str, left: int, among: int
    ) -> tuple[_Rule, int] | None:
        if not rules:
            return None
        # A rule that no kept row meets is met by lost rows and their twins alone.
        tests = ", ".join(f"count(*) FILTER ({rule.test})" for rule in rules)
        counts = self._job.row(f"SELECT {tests} FROM suspects WHERE {rest}")
        convincing: list[tuple[int, int, float, int, _Rule]] = []
        for rule, met in zip(rules, counts, strict=True):
            surprise = log_choose(among, met) - log_choose(left, met) if 0 < met <= left else 0
            needed = _SURPRISE_OF_WHOLE if met == left else _SURPRISE_OF_PART
            if surprise - rule.freedom > needed and met >= rule.least:
                convincing.append((-met, rule.rank, rule.freedom, len(convincing), rule))
        return (min(convincing)[-1], -min(convincing)[0]) if convincing else None

    def _rules(self) -> Iterator[_Rule]:
        ordered = [column for column in self._columns if column.kind in ("number", "time")]
        traits = [(c, *trait) for c in self._columns if c.kind == "text" for trait in _TRAITS]
        self._job.run("CREATE OR REPLACE TABLE probe AS FROM lost ORDER BY h LIMIT 1000")
        self._job.run("CREATE TABLE some_kept AS FROM kept LIMIT 20000")
        if traits:
            tests = ", ".join(f"bool_or({test.format(c.sql)})" for c, test, _ in traits)
            traits = [
                t
                for t, met in zip(traits, self._job.row(f"SELECT {tests} FROM probe"), strict=True)
                if met
            ]
        facts = [
            *("min(id)", "max(id)"),
            *(f"{end}({column.sql})" for column in ordered for end in ("min", "max")),
            *(f"bool_or({column.sql} IS NULL)" for column in self._columns),
            *(f"bool_or({test.format(column.sql)})" for column, test, _ in traits),
        ]
        kept = iter(self._job.row(f"SELECT {', '.join(facts)} FROM kept"))
        yield from self._by_position(next(kept), next(kept))
        for column in ordered:
            yield from self._by_threshold(column, next(kept), next(kept), len(ordered))
        for column in self._columns:
            if not next(kept):
                words = f"every row where {column.name} is empty"
                yield _Rule(column.name, f"{column.sql} IS NULL", words, 0, rank=0)
        for column, test, words in traits:
            if not next(kept):
                words = f"every row where {column.name} {words}"
                yield _Rule(column.name, test.format(column.sql), words, 2, rank=4)
        for column in self._columns:
            yield from self._by_value(column)
        if self._sides.columns.shared and self._job.count(_REPEATED):
            test = f"id IN (SELECT id FROM lost SEMI JOIN {_REPEATED} USING (h))"
            yield _Rule(None, test, "each repeats a row that was loaded", 0, rank=5)
        if key := ", ".join(column.v for column in self._sides.columns.key):
            test = f"id IN (SELECT id FROM lost SEMI JOIN kept USING ({key}))"
            yield _Rule(None, test, "each has the key of another row that was loaded", 0, rank=1)

    def _by_position(self, first: int | None, last: int | None) -> Iterator[_Rule]:
        if first is None or last is None:
            return
        if self._job.count(_REPEATED):
            first, last = self._job.row(
                "SELECT min(id), max(id) FROM file_rows ANTI JOIN lost USING (id)"
            )
        yield _Rule(
            None, f"id > {last}", f"everything after row {last + 1:,} of the file", 0, rank=2
        )
        yield _Rule(
            None, f"id < {first}", f"everything before row {first + 1:,} of the file", 0, rank=2
        )
        start, end = self._job.row("SELECT min(id), max(id) FROM lost")
        if end - start + 1 == self._job.count("lost") > 2:
            words = f"rows {start + 1:,} to {end + 1:,} of the file"
            yield _Rule(
                None, f"id BETWEEN {start} AND {end}", words, math.log(self._sides.file_count), 2
            )

    def _by_threshold(
        self, column: _Column, low: object, high: object, rivals: int
    ) -> Iterator[_Rule]:
        more, less = ("after", "before") if column.kind == "time" else ("above", "below")
        for sign, bound, word in ((">", high, more), ("<", low, less)):
            if bound is not None:
                test = f"{column.sql} {sign} {literal(bound)}"
                words = f"every row where {column.name} is {word} {shown_in(column.name, bound)}"
                yield _Rule(column.name, test, words, math.log(2 * rivals), rank=3, least=2)
        if isinstance(low, float) and low >= 0:
            words = f"every row where {column.name} is negative"
            yield _Rule(column.name, f"{column.sql} < 0", words, 0, rank=1)

    def _by_value(self, column: _Column) -> Iterator[_Rule]:
        if is_secret_name(column.name):
            return
        v = column.sql
        # Most values are ruled out by the first kept rows, which spares a look at all of them.
        for kept in ("some_kept", "kept"):
            found = self._job.rows(
                f"SELECT {v} FROM probe WHERE {v} IS NOT NULL AND {v} NOT IN"
                f" (SELECT {v} FROM {kept}"
                f" SEMI JOIN probe USING ({v})) GROUP BY 1 ORDER BY count(*) DESC, 1"
            )
            if not found or (len(found) > _MOST_VALUES and not self._repeats(v, found[0][0])):
                return
        values = [value for (value,) in found]
        (kinds,) = self._job.row(
            f"SELECT count(DISTINCT {v}) FROM"
            f" (SELECT {v} FROM some_kept UNION SELECT {v} FROM probe)"
        )
        for some in [values[:1], values[:_MOST_VALUES]][: len(values)]:
            texts = [bool(value) if column.kind == "flag" else value for value in some]
            words = f"every row where {column.name} is {listed(map(shown, texts), last='or')}"
            test = f"{v} IN ({', '.join(map(literal, some))})"
            freedom = log_choose(max(kinds, len(some) + 1), len(some))
            rank = 1 if len(some) == 1 else 3 if column.kind == "text" else 4
            kept = ""
            if column.kind == "flag" or _UNWANTED.search(words):
                name = quoted(column.file_name)
                values = texts if column.kind == "flag" else [literal(shown(t)) for t in texts]
                kept = " AND ".join(f"{name} IS DISTINCT FROM {value}" for value in values)
            yield _Rule(column.name, test, words, freedom, rank, row_filter=kept)

    def _repeats(self, v: str, value: object) -> bool:
        """Whether the value is common enough among the lost rows to be worth naming."""
        return self._job.count(f"probe WHERE {v} = {literal(value)}") > 5

    def _fault(self, rows: str, column: str | None, explanation: str) -> Fault:
        effect = self._sides.totals(rows, sign=-1)
        key = self._sides.columns.key[:1]
        found = self._job.rows(
            f"SELECT id, {key[0].v if key else 'NULL'} FROM {rows} ORDER BY id LIMIT {_EXAMPLES}"
        )
        examples = [
            {"row": row + 1} | ({"key": shown_in(key[0].name, value)} if key else {})
            for row, value in found
        ]
        return fault("missing_rows", column, int(-effect["*"]), explanation, effect, examples)
