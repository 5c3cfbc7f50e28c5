"""Turns comparisons into findings: a few hundred tokens, however many sources there are."""

from typing import Any

from domain.findings import Evidence, Finding, FindingKind, Unchecked
from evidence.warehouse.impact import Impact
from evidence.warehouse.results import (
    ALL,
    ROWS,
    Comparison,
    Fault,
    FaultKind,
    Figure,
    Plan,
    Recomputed,
    fault,
)
from evidence.warehouse.wording import clipped, counted, listed, number

SOURCE = "warehouse"
_MOST_NAMED = 3
_MOST_KEPT = 40

_PHRASES: dict[FaultKind, str] = {
    "missing_rows": "left out {rows}",
    "extra_rows": "added {rows} that the file does not have",
    "duplicate_rows": "loaded {rows} more than once",
    "truncated": "cut {column} short in {rows}",
    "rounded": "rounded {column} in {rows}",
    "scaled": "stored {column} in the wrong unit in {rows}",
    "time_shift": "shifted {column} in {rows}",
    "nulled": "blanked {column} in {rows}",
    "misaligned": "put {column} on the wrong row in {rows}",
    "changed": "altered {column} in {rows}",
    "schema_change": "misread the file's layout in {rows}",
    "missing_file": "had no file to load",
}
_REMEDIES: dict[FaultKind, str] = {
    "missing_file": "Ask the supplier of {table} for the file of {date}, then run {loader}.",
    "duplicate_rows": "Make {loader} safe to retry, then reload {table} for {date}.",
}
_REMEDY = "Fix {loader}, then reload {table} for {date} from its file."


def causes(
    plan: Plan, figure: Figure | None, compared: list[Comparison], recomputed: list[Recomputed]
) -> list[Finding]:
    """One sentence that covers all that went wrong, then the worst sources one by one."""
    impact = Impact(plan, figure)
    faulty = sorted((c for c in compared if c["faults"]), key=impact.weight, reverse=True)
    short = [c for c in compared if not c["faults"] and volume_note(c)]
    wrong = [found for found in recomputed if found["verdict"] == "differs"]
    sources = [_source(found, impact) for found in faulty[:_MOST_NAMED]]
    return [_cause(impact, faulty, short, wrong, compared), *sources]


def coverage(
    plan: Plan, figure: Figure | None, compared: list[Comparison], recomputed: list[Recomputed]
) -> Evidence:
    """The figure's history, what was found clean, and what could not be checked."""
    clean = [found for found in compared if found["status"] == "ok"]
    findings = []
    if figure:
        kind: FindingKind = "fault" if figure["unusual"] else "context"
        data = {**figure, "lineage": plan["edges"][:_MOST_KEPT]}
        findings.append(_finding("figure", kind, _level(figure), data))
    agreed = [found for found in recomputed if found["verdict"] == "agrees"]
    if clean or agreed:
        findings.append(_all_clear(clean, agreed, plan["date"]))
    gaps = [(c["table"], c["reason"]) for c in compared if "reason" in c]
    gaps += [
        (f"{r['table']}.{r['field']}", f"not recomputed: {r['reason']}")
        for r in recomputed
        if "reason" in r
    ]
    if len(gaps) > _MOST_NAMED + 1:
        others = listed(name for name, _ in gaps[_MOST_NAMED:])
        gaps[_MOST_NAMED:] = [(others, "`tocsin check` gives the reasons")]
    return Evidence(
        findings=findings, unchecked=[unchecked(name, f"{name}: {why}") for name, why in gaps]
    )


def unchecked(name: str, reason: str) -> Unchecked:
    return Unchecked(id=f"data:{clipped(name, 60)}", source=SOURCE, reason=clipped(reason, 300))


def job_fault(figure: Recomputed) -> Fault:
    stored = "missing" if figure["stored"] is None else number(figure["stored"])
    explanation = (
        f"{figure['field']} is {stored}, but {figure['formula']} is {number(figure['expected'])}"
    )
    effect = {figure["field"]: (figure["stored"] or 0) - figure["expected"]}
    kind: FaultKind = "missing_rows" if figure["stored"] is None else "changed"
    return fault(
        kind, None if figure["stored"] is None else figure["field"], 1, explanation, effect
    )


def volume_note(found: Comparison) -> str | None:
    volume = found.get("volume")
    if not volume or volume["verdict"] == "usual" or not found.get("files"):
        return None
    return (
        f"the supplier's file is {volume['verdict']}: {counted(found['file_rows'] or 0)}"
        f" against a usual {volume['usual_rows']:,.0f}"
    )


def summary_of(found: Comparison, effect: str = "") -> str:
    """One comparison in a few sentences."""
    parts = [clipped(f["explanation"], 220) for f in found["faults"][:_MOST_NAMED]]
    if more := found["faults"][_MOST_NAMED:]:
        parts.append(f"also {listed(dict.fromkeys(f['kind'] for f in more))}")
    if found["status"] == "ok":
        how = listed(found.get("compared", []), 6) or "their count alone"
        parts.append(f"all {counted(found['file_rows'] or 0)} match the file in {how}")
    parts += filter(None, [volume_note(found), found.get("reason")])
    loader = f" (loader {clipped(found['loader'], 60)})" if found["loader"] else ""
    text = f"{found['table']} on {found['date']}{loader}: {'; '.join(parts)}.{effect}"
    note = found.get("schema_note") if found["faults"] else None
    return f"{text} Schema note: {clipped(note, 200)}" if note else text


def _cause(
    impact: Impact,
    faulty: list[Comparison],
    short: list[Comparison],
    wrong: list[Recomputed],
    compared: list[Comparison],
) -> Finding:
    figure, day = impact.figure, impact.plan["date"]
    clauses = [_loader_clause(found) for found in faulty]
    clauses += [
        f"the job {_job_name(r)} got {r['table']} wrong ({job_fault(r)['explanation']})"
        for r in wrong
    ]
    clauses += [f"for {c['table']}, {volume_note(c)}" for c in short]
    if len(clauses) > _MOST_NAMED:
        clauses[_MOST_NAMED:] = [f"{len(clauses) - _MOST_NAMED} more went wrong"]
    because = ", ".join([*clauses[:-1], f"and {clauses[-1]}"]) if len(clauses) > 1 else clauses[0]
    effect = impact.total(faulty, short, wrong)
    proved = impact.proves(faulty, short, wrong)
    if figure and figure["unusual"]:
        link = " because" if proved else ". It is not shown to be the cause, but"
        summary = f"{_headline(figure)}{link} {because}."
    else:
        summary = f"The data for {day} is {'wrong' if faulty or wrong else 'unusual'}: {because}."
    if figure and effect and not short:
        value = figure["value"] or 0
        summary += f" {_name(figure)} should be {number(value - effect)}, not {number(value)}."
    steps = [
        _REMEDIES.get(c["faults"][0]["kind"], _REMEDY).format(
            loader=c["loader"] or "the loader", table=c["table"], date=day
        )
        for c in faulty[:_MOST_NAMED]
    ]
    steps += [
        f"Ask the supplier of {c['table']} whether the file of {day} is right." for c in short[:2]
    ]
    steps += [f"Check the job {_job_name(r)}, then run it again for {day}." for r in wrong[:2]]
    jobs = dict.fromkeys(filter(None, (e["etl_job"] for e in reversed(impact.plan["edges"]))))
    if jobs and faulty and impact.plan["table"] != ALL:
        steps.append(f"Then run {listed(jobs)} again for {day}.")
    data = {
        "table": impact.plan["table"],
        "date": day,
        "effect": effect,
        "lineage": impact.plan["edges"][:_MOST_KEPT],
        "sources": [
            _brief(found)
            for found in [*faulty, *(c for c in compared if not c["faults"])][:_MOST_KEPT]
        ],
        "recomputed": wrong[:_MOST_KEPT],
    }
    finding = _finding("cause", "fault", summary, data)
    return finding | {"conclusive": proved, "steps": list(dict.fromkeys(steps))}


def _loader_clause(found: Comparison) -> str:
    if found["faults"][0]["kind"] == "missing_file":
        return f"the day's file for {found['table']} is missing"
    phrases = [
        each.get("phrase")
        or _PHRASES[each["kind"]].format(rows=counted(each["rows"]), column=each["column"])
        for each in found["faults"]
    ]
    loader = clipped(found["loader"], 60) if found["loader"] else f"of {found['table']}"
    return f"the loader {loader} {listed(phrases, 2)}"


def _source(found: Comparison, impact: Impact) -> Finding:
    effect, aside = impact.of_faults(found), ""
    if effect and impact.figure:
        change = f"{'+' if effect > 0 else ''}{number(effect)}"
        aside = f" Effect on {_name(impact.figure).lower()}: {change}."
    summary = summary_of(found, aside)
    return _finding(f"source:{found['table']}", "fault", summary, {**found, "effect": effect})


def _all_clear(clean: list[Comparison], agreed: list[Recomputed], day: str) -> Finding:
    sentences = []
    for by_value, how in ((True, "in every shared column"), (False, "by row count alone")):
        alike = [c for c in clean if bool(c.get("compared")) == by_value]
        if names := listed(f"{c['table']} ({counted(c['file_rows'] or 0)})" for c in alike):
            sentences.append(f"Equal to the file of {day} {how}: {names}.")
    if agreed:
        fields = listed((f"{r['table']}.{r['field']}" for r in agreed), 3)
        sentences.append(f"Adds up from its inputs: {fields}.")
    data = {
        "sources": [_brief(found) for found in clean[:_MOST_KEPT]],
        "recomputed": agreed[:_MOST_KEPT],
    }
    return _finding("clean", "clean", " ".join(sentences), data)


def _brief(found: Comparison) -> dict[str, Any]:
    names = ("table", "loader", "status", "file_rows", "table_rows", "compared")
    return {name: found.get(name) for name in names}


def _job_name(figure: Recomputed) -> str:
    return figure["job"] or f"behind {figure['field']}"


def _name(figure: Figure) -> str:
    return (
        "The row count"
        if figure["field"] == ROWS
        else figure["field"].replace("_", " ").capitalize()
    )


def _headline(figure: Figure) -> str:
    value, usual = figure["value"], figure["usual"]
    if value is None or not usual:
        return (
            f"{_name(figure)} for {figure['date']} is {'missing' if value is None else 'unusual'}"
        )
    change = f"{abs(value - usual) / abs(usual):.0%} {'below' if value < usual else 'above'}"
    return f"{_name(figure)} for {figure['date']} is {change} its usual level"


def _level(figure: Figure) -> str:
    value = "missing" if figure["value"] is None else number(figure["value"])
    field = " rows" if figure["field"] == ROWS else f".{figure['field']}"
    text = f"{figure['table']}{field} on {figure['date']} is {value}"
    if figure["usual"] is None:
        return f"{text}, with too little history to compare."
    days = counted(len(figure["series"]) - (figure["value"] is not None), "day")
    relation = "against" if figure["unusual"] else "in line with"
    return f"{text}, {relation} a median of {number(figure['usual'])} over the {days} before."


def _finding(name: str, kind: FindingKind, summary: str, data: dict[str, Any]) -> Finding:
    return Finding(
        id=f"data:{name}", source=SOURCE, kind=kind, conclusive=False, summary=summary, data=data
    )
