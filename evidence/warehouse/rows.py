"""Compares the loaded sides row by row, and names each fault."""

from dataclasses import dataclass, field, replace

from domain.text import DELIMITERS
from evidence.warehouse.day_boundary import DayBoundary
from evidence.warehouse.losses import explain_losses
from evidence.warehouse.results import ROWS, Fault, fault
from evidence.warehouse.row_pairing import RowPairing, signature
from evidence.warehouse.sides import Sides
from evidence.warehouse.source_files import SourceFiles
from evidence.warehouse.value_diffs import explain_value_diffs
from evidence.warehouse.values import Spelling
from evidence.warehouse.versions import mark_stale, set_aside_outdated
from evidence.warehouse.wording import counted, shown, shown_in
from infra.warehouse import literal


@dataclass
class Outcome:
    table_rows: int
    faults: list[Fault] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Rows of the file that an upsert rightly refused.
    outdated: int = 0


def compare_rows(sides: Sides, files: SourceFiles, guessed_encoding: bool) -> Outcome:
    job = sides.job
    outcome = Outcome(sides.day_count)
    if sides.file_count == sides.day_count and (
        job.row("SELECT sum(h) FROM file_rows") == job.row("SELECT sum(h) FROM day_rows")
    ):
        return outcome
    job.progress("pairing the rows that differ")
    pairing = RowPairing(sides)
    pairing.start()
    if repeats := pairing.set_aside_exact_repeats():
        outcome.notes.append(f"the file repeats {counted(repeats)} that the table's key holds once")
    boundary = DayBoundary(pairing, files)
    if sides.mode == "append":
        boundary.settle()
    outcome.faults += _merged_fields(pairing)
    arrivals = boundary.arrivals()
    pairing.pair_the_rest()

    job.progress("explaining the differences")
    outcome.outdated = set_aside_outdated(sides, files)
    changes, outcome.doubts = explain_value_diffs(sides, guessed_encoding, mark_stale(sides, files))
    outcome.faults += explain_losses(sides) + _with(arrivals, changes) + _misfiled(sides)
    outcome.faults += _duplicates(pairing)
    _extras(sides, outcome)
    if boundary.replaced:
        outcome.doubts.append(
            f"{counted(boundary.replaced)} could not be compared:"
            " the table has a later file's version of each"
        )
    late = job.count("pairs WHERE outside AND (f_moment = t_moment OR t_moment IS NULL)")
    outcome.table_rows += late - boundary.foreign
    return outcome


def _with(arrivals: Fault | None, changes: list[Fault]) -> list[Fault]:
    """Rows that left the day and rows that came into it are one shift."""
    for change in changes if arrivals else ():
        if arrivals and (change["kind"], change["column"]) == ("time_shift", arrivals["column"]):
            change["explanation"] += f"; {arrivals['explanation']}"
            for name, total in arrivals["effect"].items():
                change["effect"][name] = round(change["effect"].get(name, 0) + total, 6)
            return changes
    return [*changes, *filter(None, [arrivals])]


def _misfiled(sides: Sides) -> list[Fault]:
    """Rows filed under another day by a column that only the table has."""
    if not sides.dated or sides.date_shared or sides.dated.stamps_loading:
        return []
    faults = []
    for empty in (False, True):
        effect = sides.totals(f"pairs WHERE outside AND (t_moment IS NULL) = {empty}", -1, "t")
        if rows := int(-effect[ROWS]):
            words = (
                f"{sides.dated.name} is {'empty' if empty else 'another day'} in {counted(rows)}"
            )
            faults.append(
                fault("nulled" if empty else "time_shift", sides.dated.name, rows, words, effect)
            )
    return faults


def _merged_fields(pairing: RowPairing) -> list[Fault]:
    """A cell of the table that holds two of the file's fields and the delimiter between them."""
    job, columns = pairing.job, pairing.sides.columns
    if not pairing.open:
        return []
    fields = [(column.v, column.in_file) for column in columns.shared]
    fields += [(f"x{at}", how) for at, how in columns.file_only.items()]
    texts = [c.v if c.kind == "text" else f"odd[{c.index + 1}]" for c in columns.shared]
    suspects = [(c, t, d) for c, t in zip(columns.shared, texts, strict=True) for d in DELIMITERS]
    tests = ", ".join(f"bool_or(contains({text}, {literal(d)}))" for _, text, d in suspects)
    seen = job.row(f"SELECT {tests} FROM stray")
    for (column, text, delimiter), present in zip(suspects, seen, strict=True):
        if not present:
            continue
        first, second = (
            f"trim(split_part({text}, {literal(delimiter)}, {n}), '\"')" for n in (1, 2)
        )
        novel = f"contains({text}, {literal(delimiter)})"
        if column.kind == "text":
            novel += f" AND {text} NOT IN (SELECT {text} FROM lost WHERE {text} IS NOT NULL)"
        follows = " OR ".join(
            f"{_as_text(how).sql(second)} IN (SELECT {name} FROM file_rows)"
            for name, how in fields
            if name != column.v
        )
        for head in dict.fromkeys([column, min(columns.shared, key=lambda c: c.file_at)]):
            own = _as_text(head.in_file).sql(first)
            intact = [c.v for c in columns.key if c.file_at < head.file_at]
            among = f"{novel} AND ({follows or 'false'})"
            pairing.pair([*intact, head.v], [*intact, own], among, merged=True)
        if rows := job.count("pairs WHERE merged"):
            cell = f"t{column.index}" if column.kind == "text" else f"t_odd[{column.index + 1}]"
            (example,) = job.row(f"SELECT arg_min({cell}, id) FROM pairs WHERE merged")
            now = pairing.sides.totals("pairs WHERE merged AND NOT outside", prefix="t")
            was = pairing.sides.totals("pairs WHERE merged", prefix="f")
            explanation = (
                f"fields separated by {delimiter!r} were merged into {column.name}"
                f" in {counted(rows)} ({shown_in(column.name, example)})"
            )
            effect = {name: now[name] - was[name] for name in now}
            return [fault("schema_change", column.name, rows, explanation, effect)]
    return []


def _as_text(how: Spelling) -> Spelling:
    return replace(how, type="VARCHAR")


def _duplicates(pairing: RowPairing) -> list[Fault]:
    again = "h IN (SELECT h FROM balance WHERE abs(surplus) < copies UNION SELECT h FROM paired)"
    if pairing.key and (pairing.sides.span or pairing.sides.mode != "append"):
        key = signature([column.v for column in pairing.key])
        again += f" OR (NOT outside AND {key} IN (SELECT {key} FROM file_rows))"
    effect = pairing.repeats
    if pairing.job.count("stray"):
        found = pairing.sides.totals(f"stray WHERE {again}")
        effect = {name: round(total + effect.get(name, 0), 6) for name, total in found.items()}
        pairing.keep("stray", f"WHERE NOT ({again}) AND NOT outside")
    rows, whole = int(effect.get(ROWS, 0)), pairing.sides.file_count
    if not rows:
        return []
    explanation = (
        f"{counted(rows)} {'repeats another' if rows == 1 else 'repeat others'} in the table"
    )
    if rows % whole == 0 and whole > 1:
        explanation += f", as if the file was loaded {rows // whole + 1} times"
    elif pairing.key and pairing.sides.mode in ("upsert", "history"):
        explanation += f", which should have one current row for each {pairing.key[0].name}"
    return [fault("duplicate_rows", None, rows, explanation, effect)]


def _extras(sides: Sides, outcome: Outcome) -> None:
    effect = sides.totals("stray")
    if not (rows := int(effect[ROWS])):
        return
    if sides.mode == "append" and not sides.span and rows >= sides.file_count:
        outcome.doubts.append(
            f"the table has no date column, and {counted(rows)} in it belong to no file at hand;"
            " set date_column, or mode if each file updates the table"
        )
    elif sides.columns.shared and sides.job.count("lost WHERE odd IS NOT NULL") >= rows:
        (example,) = sides.job.row("SELECT min(list_min(odd)) FROM lost")
        outcome.doubts.append(f"rows could not be matched, since {shown(example)!r} cannot be read")
        outcome.faults = [found for found in outcome.faults if found["kind"] != "missing_rows"]
    else:
        explanation = f"{counted(rows)} in the table {'is' if rows == 1 else 'are'} not in the file"
        overrides = sides.job.overrides(sides.seen.table.name)
        explanation += ", once row_filter is applied" * ("row_filter" in overrides)
        # An upsert would explain surplus rows, and no other fault.
        may_keep = sides.mode == "snapshot" and "mode" not in overrides and not outcome.faults
        kept = 'mode = "upsert"' if may_keep and sides.columns.key else None
        outcome.faults.append(fault("extra_rows", None, rows, explanation, effect, setting=kept))
