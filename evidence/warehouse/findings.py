"""Turns comparisons into findings: a few hundred tokens, however many sources there are."""

import json
import re
from typing import Any

from domain.data_exhibits import exhibits_of
from domain.diagnosis import Claim
from domain.diagnosis import FaultKind as CauseKind
from domain.findings import Evidence, Finding, FindingKind, Unchecked
from domain.incidents import Subject
from evidence.warehouse.impact import Impact
from evidence.warehouse.results import (
    ALL,
    ROWS,
    SUPPLIER_FAULTS,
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
_ABOUT_AGE = re.compile(r"(?i)stale|fresh|out of date|not (been )?updat|stopped|no new|\blate\b")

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
    "empty_file": "had an empty file to load",
    "stale_feed": "has had no new file",
    "lost_history": "wiped {rows} of earlier days",
}
_REMEDIES: dict[FaultKind, str] = {
    "missing_file": "Ask the supplier of {table} for the file of {date}, then run {loader}.",
    "empty_file": "Ask the supplier of {table} to send the file of {date} again.",
    "stale_feed": "Ask the supplier of {table} why its files have stopped.",
    "lost_history": "Have {loader} keep the earlier days of {table}, then reload them.",
    "duplicate_rows": "Make {loader} safe to retry, then reload {table} for {date}.",
}
_REMEDY = "Fix {loader}, then reload {table} for {date} from its file."


def causes(
    plan: Plan, figure: Figure | None, compared: list[Comparison], recomputed: list[Recomputed]
) -> list[Finding]:
    """One sentence that covers all that went wrong, then the worst sources one by one."""
    impact = Impact(plan, figure, recomputed)
    faulty = sorted((c for c in compared if c["faults"]), key=impact.weight, reverse=True)
    short = [c for c in compared if not c["faults"] and volume_note(c)]
    wrong = [found for found in recomputed if found["verdict"] == "differs"]
    sources = [_source(found, impact) for found in faulty[:_MOST_NAMED]]
    # Damage to a column that does not feed the figure is a finding, but no part of its cause.
    feeding = [found for found in faulty if impact.touches(found)]
    blamed = feeding if feeding or wrong or short else faulty
    return [_cause(impact, blamed, short, wrong, compared), *sources]


def is_about_absence(question: str) -> bool:
    return bool(_ABOUT_AGE.search(question) or re.search(r"(?i)missing|empty|no data", question))


def silences(subject: Subject, compared: list[Comparison]) -> list[Finding]:
    """Feeds that have stopped, where no setting says how fresh they must be."""
    is_about_age = bool(_ABOUT_AGE.search(subject["title"]))
    findings = []
    for found in [c for c in compared if "silent_since" in c][:_MOST_NAMED]:
        table = found["table"]
        summary = f"The feed of {table} has stopped: its newest file is of {found['silent_since']}."
        claim = Claim(
            component=found["loader"] or table,
            kind="stale",
            strength="proved" if is_about_age else "weak",
            since=None,
            link="traced",
        )
        steps = [_REMEDIES["stale_feed"].format(table=table)]
        finding = _finding(f"silent:{table}", "fault" if is_about_age else "context", summary, {})
        findings.append(finding | {"claim": claim, "conclusive": is_about_age, "steps": steps})
    return findings


def failed_run(subject: Subject) -> list[Finding]:
    """What dbt said of a model that it could not build. A fault upstream may still explain it."""
    labels = subject["labels"]
    if labels.get("dbt_check") != "run" or not (model := labels.get("table")):
        return []
    summary = f"dbt could not build {model}: {clipped(subject['description'], 400)}"
    claim = Claim(component=model, kind="job", strength="likely", since=None, link="traced")
    return [_finding("run", "fault", summary, {}) | {"claim": claim}]


def origin_of(plan: Plan) -> Finding:
    name = ".".join(filter(None, [plan["table"], plan["field"]]))
    steps = [
        f"{_named(e['target_table'], e['target_field'])} comes from"
        f" {_named(e['source_table'], e['source_field'])}"
        + (f" by {clipped(e['transform'], 80)}" if e["transform"] else "")
        + (f" ({e['etl_job']})" if e["etl_job"] else "")
        for e in plan["edges"]
    ]
    summary = f"{listed(steps, 8)}." if steps else f"No lineage leads to {name}: it is a source."
    data = {"table": plan["table"], "lineage": plan["edges"][:_MOST_KEPT]}
    return _finding(f"origin:{clipped(name, 60)}", "context", summary, data)


def to_paste(found: Comparison, each: Fault) -> str | None:
    """The settings that would allow a difference which looks intended."""
    if "setting" not in each:
        return None
    return f"under [warehouses.NAME.tables.{json.dumps(found['table'])}], set {each['setting']}"


def field_of(figure: Recomputed) -> str:
    return _named(figure["table"], figure["field"])


def _named(table: str, field: str) -> str:
    return table if field == ALL else f"{table}.{field}"


def coverage(
    plan: Plan, figure: Figure | None, compared: list[Comparison], recomputed: list[Recomputed]
) -> Evidence:
    """The figure's history, what was found clean, and what could not be checked."""
    clean = [found for found in compared if found["status"] == "ok"]
    findings = []
    if figure:
        kind: FindingKind = "fault" if figure["unusual"] or "repeats" in figure else "context"
        data = {**figure, "lineage": plan["edges"][:_MOST_KEPT]}
        findings.append(_finding("figure", kind, _level(figure), data))
    agreed = [found for found in recomputed if found["verdict"] == "agrees"]
    if clean or agreed:
        findings.append(_all_clear(clean, agreed, plan["date"]))
    gaps = [(c["table"], c["reason"]) for c in compared if "reason" in c]
    gaps += [(field_of(r), f"not recomputed: {r['reason']}") for r in recomputed if "reason" in r]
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
    name = "the row count" if figure["field"] == ROWS else figure["field"]
    explanation = f"{name} is {stored}, but {figure['formula']} is {number(figure['expected'])}"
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
    pastes = filter(None, (to_paste(found, each) for each in found["faults"]))
    parts += [f"if that is intended, {paste}" for paste in list(pastes)[:1]]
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
        f"{_job_name(r)} got {r['table']} wrong ({job_fault(r)['explanation']})" for r in wrong
    ]
    clauses += [f"for {c['table']}, {volume_note(c)}" for c in short]
    if len(clauses) > _MOST_NAMED:
        clauses[_MOST_NAMED:] = [f"{len(clauses) - _MOST_NAMED} more went wrong"]
    because = ", ".join([*clauses[:-1], f"and {clauses[-1]}"]) if len(clauses) > 1 else clauses[0]
    effect = impact.total(faulty, short, wrong)
    proved = impact.proves(faulty, short, wrong)
    if figure and "repeats" in figure:
        summary = f"{_level(figure)} {'That is because' if proved else 'Also,'} {because}."
    elif figure and figure["unusual"]:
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
    steps += [f"Check {_job_name(r)}, then run it again for {day}." for r in wrong[:2]]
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
    claim = _claim(impact, faulty, short, wrong, proved=proved)
    finding["claim"] = claim
    return finding | {"conclusive": claim["strength"] == "proved", "steps": [*dict.fromkeys(steps)]}


def _claim(
    impact: Impact,
    faulty: list[Comparison],
    short: list[Comparison],
    wrong: list[Recomputed],
    *,
    proved: bool,
) -> Claim:
    """Blames the first place where the figure goes wrong, unless that falls short by itself."""
    kind: CauseKind
    claim = Claim(component=None, kind="job", strength="weak", since=None, link="traced")
    if proved:
        claim["strength"] = "proved"
    if wrong and not ((faulty or short) and impact.proves(faulty, short, [])):
        first = wrong[0]
        if proved and "learnt_from" in first:
            claim["strength"] = "likely"
        return claim | {"component": first.get("model") or first["job"] or first["table"]}
    if faulty and not (short and not impact.proves(faulty, [], [])):
        found, worst = faulty[0], faulty[0]["faults"][0]["kind"]
        kind = "supplier" if worst in SUPPLIER_FAULTS else "loader"
        kind = "stale" if worst == "stale_feed" else kind
    else:
        found, kind = short[0], "supplier"
    return claim | {"component": found["loader"] or found["table"], "kind": kind}


def _loader_clause(found: Comparison) -> str:
    first = found["faults"][0]
    if first["kind"] == "stale_feed":
        return f"for {found['table']}, {first['explanation']}"
    if first["kind"] in SUPPLIER_FAULTS:
        state = "missing" if first["kind"] == "missing_file" else "empty"
        return f"the day's file for {found['table']} is {state}"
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
        sentences.append(f"Adds up from its inputs: {listed(map(field_of, agreed), 3)}.")
    sentences += [f"Of {c['table']}: {note}." for c in clean for note in c.get("notes", [])][:2]
    data = {
        "sources": [_brief(found) for found in clean[:_MOST_KEPT]],
        "recomputed": agreed[:_MOST_KEPT],
    }
    return _finding("clean", "clean", " ".join(sentences), data)


def _brief(found: Comparison) -> dict[str, Any]:
    names = ("table", "loader", "status", "file_rows", "table_rows", "compared")
    return {name: found.get(name) for name in names}


def _job_name(figure: Recomputed) -> str:
    if "model" in figure:
        return f"the dbt model {figure['model']}"
    return f"the job {figure['job'] or 'behind ' + figure['field']}"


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
    if repeats := figure.get("repeats"):
        return (
            f"{figure['table']}.{repeats['field']} has {counted(repeats['values'], 'value')} more"
            f" than once, such as {repeats['example']}; they begin in {repeats['first_table']}."
        )
    value = "missing" if figure["value"] is None else number(figure["value"])
    field = " rows" if figure["field"] == ROWS else f".{figure['field']}"
    text = f"{figure['table']}{field} on {figure['date']} is {value}"
    if figure["usual"] is None:
        return f"{text}, with too little history to compare."
    days = counted(len(figure["series"]) - (figure["value"] is not None), "day")
    relation = "against" if figure["unusual"] else "in line with"
    return f"{text}, {relation} a median of {number(figure['usual'])} over the {days} before."


def _finding(name: str, kind: FindingKind, summary: str, data: dict[str, Any]) -> Finding:
    made = Finding(
        id=f"data:{name}", source=SOURCE, kind=kind, conclusive=False, summary=summary, data=data
    )
    return made | {"exhibits": exhibits} if (exhibits := list(exhibits_of(data))) else made
