"""What the faults did to the alerted figure, and whether that is enough to call them its cause."""

from collections.abc import Mapping

from evidence.warehouse import lineage
from evidence.warehouse.results import (
    ALL,
    ROWS,
    SUPPLIER_FAULTS,
    Comparison,
    Figure,
    Plan,
    Recomputed,
)

# Of the figure's distance from its usual level, the share that a cause must account for.
_ENOUGH = 0.6


class Impact:
    """An effect is None wherever lineage is more than plain sums and counts."""

    def __init__(self, plan: Plan, figure: Figure | None, recomputed: list[Recomputed]) -> None:
        learnt = [e for r in recomputed if r["field"] != ROWS for e in r.get("learnt_from", [])]
        told = {edge["target_table"] for edge in learnt}
        self._edges = [e for e in plan["edges"] if e["target_table"] not in told] + learnt
        self.plan = plan
        self.figure = figure
        self._totals: dict[str, set[str | None]] = {}
        if figure:
            self._totals = lineage.contributions(self._edges, figure["table"], figure["field"])

    def of_faults(self, found: Comparison) -> float | None:
        if found["faults"][0]["kind"] in SUPPLIER_FAULTS or "file_totals" not in found:
            return None
        ours, theirs = found["file_totals"], found["table_totals"]
        return self._through(found["table"], {name: theirs[name] - ours[name] for name in ours})

    def weight(self, found: Comparison) -> tuple[float, int]:
        return abs(self.of_faults(found) or 0), sum(each["rows"] for each in found["faults"])

    def total(
        self, faulty: list[Comparison], short: list[Comparison], wrong: list[Recomputed]
    ) -> float | None:
        effects = [
            *map(self.of_faults, faulty),
            *map(self._of_volume, short),
            *map(self._of_job, wrong),
        ]
        return None if None in effects else round(sum(filter(None, effects)), 6)

    def proves(
        self, faulty: list[Comparison], short: list[Comparison], wrong: list[Recomputed]
    ) -> bool:
        figure = self.figure
        if figure and "repeats" in figure:
            return any(f["kind"] == "duplicate_rows" for found in faulty for f in found["faults"])
        if not figure or not figure["unusual"]:
            # No departure has to be accounted for: the alert is about the data being wrong.
            return any(map(self.touches, faulty)) or bool(wrong)
        effects = [*map(self._of_volume, short), *map(self._of_job, wrong)]
        for found in faulty:
            absent = found["faults"][0]["kind"] in SUPPLIER_FAULTS
            if found["faults"][0]["kind"] == "stale_feed":
                return True
            if absent and found["table_rows"]:
                continue
            effect = self._of_volume(found) if absent else self.of_faults(found)
            if effect is None and self.touches(found) and self._is_large(found):
                return True
            effects.append(effect)
        if None in map(self._of_job, wrong):
            return True
        gap = (figure["value"] or 0) - (figure["usual"] or 0)
        return sum(filter(None, effects)) / gap >= _ENOUGH

    def _is_large(self, found: Comparison) -> bool:
        """With no formula to go by, damage to a tenth of a source's rows."""
        damaged = sum(each["rows"] for each in found["faults"] if each["kind"] != "lost_history")
        return damaged >= (found["file_rows"] or 0) / 10

    def touches(self, found: Comparison) -> bool:
        """Whether a fault lies in rows or columns that the alerted field is made from."""
        edges = [edge for edge in self._edges if edge["source_table"] == found["table"]]
        read = {name.lower() for edge in edges for name in lineage.fields_read(edge)}
        if not edges:
            read = {(self.plan["field"] or ALL).lower()}
        elif not self.plan["field"] and not (self.figure and self.figure["unusual"]):
            read.add(ALL)
        return any(
            ALL in read or each["effect"].get(ROWS) or (each["column"] or "").lower() in {"", *read}
            for each in found["faults"]
        )

    def _of_volume(self, found: Comparison) -> float | None:
        if "volume" not in found:
            return None
        usual, ours = found["volume"]["usual_totals"], found.get("file_totals", {})
        return self._through(found["table"], {n: ours.get(n, 0) - usual[n] for n in usual})

    def _of_job(self, found: Recomputed) -> float | None:
        totals = {(total or "").lower() for total in self._totals.get(found["table"], ())}
        if "" in totals:
            return None
        counts = found["field"].lower() in totals
        return (found["stored"] or 0) - found["expected"] if counts else 0

    def _through(self, table: str, changes: Mapping[str, float]) -> float | None:
        if not self.figure:
            return None
        known = {name.lower(): change for name, change in changes.items()}
        totals = [
            known.get(total.lower()) if total else None for total in self._totals.get(table, ())
        ]
        unrelated = table not in self._totals and not any(None in t for t in self._totals.values())
        if None in totals or not (totals or unrelated):
            return None
        return round(sum(filter(None, totals)), 6)
