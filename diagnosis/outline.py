"""Writes the weighed evidence as a report: what is broken, why, since when, and what changed."""

from collections.abc import Iterable

from diagnosis.explanation import scored
from diagnosis.features import TIMING_ONLY
from diagnosis.hypotheses import Hypothesis
from diagnosis.scoring import Weighing
from domain.clock import seconds_of_stamp
from domain.diagnosis import Diagnosis, RecentChange, Suspect
from domain.findings import Finding, is_looked_up
from domain.reports import Report
from domain.wording import clock, span

_MOST_QUOTED = 3
_MOST_LEADS_TOLD = 2
_MOST_SUSPECTS = 5
_MOST_STEPS = 30
_SYMPTOMS = ("errors", "slow")
_OUTLAST_A_ROLLBACK = ("lock", "volume_attach", "read_only", "certificate", "stuck_terminating")


def outlined(weighing: Weighing, findings: list[Finding], alerted_at: str) -> Report:
    """The diagnosis, or else what is known and what was ruled out."""
    if weighing.causes:
        report = _diagnosed(weighing, findings, alerted_at)
    else:
        report = _undiagnosed(weighing, findings)
    report["suspects"] = [suspect_of(lead) for lead in weighing.leads[:_MOST_SUSPECTS]]
    if weighing.hypotheses:
        report["hypotheses"] = scored(weighing)
    return report


def report_of(summary: str, used: list[Finding]) -> Report:
    """A report that cites these findings, and names no cause."""
    return Report(
        summary=summary,
        cause=None,
        basis="unknown",
        diagnosis=None,
        suspects=[],
        citations=list(dict.fromkeys(finding["id"] for finding in used)),
        steps=steps_of(used),
        unchecked=[],
        written_by="code",
    )


def steps_of(findings: Iterable[Finding], first: Iterable[str] = ()) -> list[str]:
    steps = [*first, *(step for finding in findings for step in finding.get("steps", []))]
    return list({step.casefold().rstrip("."): step for step in steps}.values())[:_MOST_STEPS]


def statement_of(finding: Finding) -> str:
    return finding["claim"].get("statement") or finding["summary"]


def diagnosis_of(cause: Hypothesis) -> Diagnosis:
    return Diagnosis(
        component=cause.claim["component"],
        kind=cause.claim["kind"],
        since=cause.since,
        change=cause.change["change"] if cause.change else None,
        place=cause.entity.place,
        by="code",
    )


def _diagnosed(weighing: Weighing, findings: list[Finding], alerted_at: str) -> Report:
    cause = weighing.causes[0]
    proofs = weighing.proofs
    # One finding from each further source: two from one would say the same thing twice.
    # But which of its instances fails is news beside how it fails.
    support: dict[tuple[str, bool], Finding] = {}
    # The alert's own figure is the present one, and another for the same thing would confuse.
    is_told = _symptoms(findings) and cause.entity in weighing.topology.alerted
    for finding in cause.findings:
        claim = finding["claim"]
        repeats = is_told and claim.get("link") == "correlated" and claim["kind"] in _SYMPTOMS
        if claim["strength"] != "weak" and not repeats:
            support.setdefault((finding["source"], claim.get("extent") == "part"), finding)
    told = [cause.findings[0], *proofs, *support.values()]
    quoted = list({one["id"]: one for one in reversed(told)}.values())
    quoted = sorted(quoted, key=told.index)[:_MOST_QUOTED]
    said = [statement_of(finding) for finding in quoted]
    # A metric and a log line may have the same words from one knowledge file.
    sentences = [s for n, s in enumerate(said) if not n or s.rstrip(".") not in " ".join(said[:n])]
    if more := sum(proof not in quoted for proof in proofs):
        sentences.append(f"The findings hold {more} more.")
    diagnosis = diagnosis_of(cause)
    sentences.append(_when(diagnosis["since"], diagnosis["change"], alerted_at, sentences[0]))
    symptoms = [one for one in _symptoms(findings) if one not in quoted]
    precedents = [weighing.doubt] if weighing.doubt else _precedents(findings)
    sentences += [one["symptom"]["statement"] for one in symptoms]
    sentences += [one["summary"] for one in precedents]

    changes = [cause.change] if cause.change else []
    used = [*quoted, *changes, *symptoms, *precedents, *_best_guidance(findings)]
    report = report_of(_joined(sentences), used)
    if cause.claim["kind"] not in _OUTLAST_A_ROLLBACK:
        report["steps"] = steps_of([*changes, *used])
    return report | {"cause": sentences[0], "basis": weighing.basis, "diagnosis": diagnosis}


def _undiagnosed(weighing: Weighing, findings: list[Finding]) -> Report:
    topology, symptoms = weighing.topology, _symptoms(findings)
    # What only moves at the same time is a lead for the list, but no news for the summary.
    near = [one for one in weighing.leads if not _is_unlinked(one)]
    leads = [lead.findings[0] for lead in near[:_MOST_LEADS_TOLD]]
    # Several faults that are each certain need mending, whichever set off the alert.
    proved = [one.findings[0] for one in weighing.tied if one.claim["strength"] == "proved"]
    proved = proved if len(proved) > 1 else []
    leads = proved[:_MOST_SUSPECTS] or leads
    changes = [
        one for one in findings if "change" in one and topology.names(one["change"]["component"])
    ]
    changes = changes[:1] or [lead.change for lead in near[:1] if lead.change]
    unclaimed = [one for one in findings if one["kind"] == "fault" and "claim" not in one]
    guidance = [weighing.doubt] if weighing.doubt else []
    guidance += [one for one in _best_guidance(findings) if not (guidance and "precedent" in one)]
    # A source's first is about the alert's own subject, and its others about passing suspects.
    firsts = {one["source"]: one for one in reversed(findings) if one["kind"] == "clean"}
    clean = list(reversed(firsts.values()))
    known = [*unclaimed[:_MOST_QUOTED], *changes, *guidance, *clean[:_MOST_QUOTED]]
    sentences = [
        f"{len(proved)} separate faults can each explain this."
        if proved
        else "No cause was found.",
        *(one["symptom"]["statement"] for one in symptoms),
        *(
            f"{'' if proved else 'Lead: '}{statement_of(one)}"
            for one in leads
            if one not in symptoms
        ),
        *(one["summary"] for one in known),
    ]
    report = report_of(_joined(sentences), [*symptoms, *leads, *known])
    # A lead's own remedy would read as advice to act on a guess.
    sure = [one for one in known if one not in changes]
    report["steps"] = steps_of([*proved[:_MOST_SUSPECTS], *sure])
    return report


def _when(since: str | None, change: RecentChange | None, alerted_at: str, told: str) -> str:
    def moment(stamp: str) -> str:
        day = "" if stamp[:10] == alerted_at[:10] else f" on {stamp[:10]}"
        return f"{clock(seconds_of_stamp(stamp))}{day}"

    if change is None:
        return f"It began at {moment(since)}." if since and moment(since) not in told else ""
    kind = f"{change['kind']} change" if change["kind"] in ("config", "flag") else change["kind"]
    what = f"{kind} of {change['component']}: {change['summary'].rstrip('.')}."
    if since is None:
        return f"At {moment(change['at'])} there was a {what}"
    gap = seconds_of_stamp(since) - seconds_of_stamp(change["at"])
    return f"It began at {moment(since)}, {f'{span(gap)} after' if gap >= 1 else 'with'} a {what}"


def _is_unlinked(lead: Hypothesis) -> bool:
    """It moves at the same time, and nothing else ties it to the service that the alert names."""
    return lead.features["path"] == TIMING_ONLY


def suspect_of(lead: Hypothesis) -> Suspect:
    caveat = "Only its timing links it to this alert." if _is_unlinked(lead) else ""
    return Suspect(
        component=lead.claim["component"],
        kind=lead.claim["kind"],
        reason=_joined([statement_of(lead.findings[0]), caveat]),
        citations=[finding["id"] for finding in lead.findings],
    )


def _symptoms(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if "symptom" in finding][:1]


def _precedents(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if "precedent" in finding][:1]


def _best_guidance(findings: list[Finding]) -> list[Finding]:
    """The first of each source: the steps of two runbooks in one list would mislead."""
    best: dict[str, Finding] = {}
    for finding in findings:
        if finding["kind"] == "guidance" and not is_looked_up(finding):
            best.setdefault(finding["source"], finding)
    return list(best.values())


def _joined(sentences: Iterable[str]) -> str:
    """Without those that an earlier one begins with, as when two sources say the same."""
    kept: list[str] = []
    for sentence in filter(None, sentences):
        if not any(one == sentence or one.startswith(f"{sentence[:-1]}:") for one in kept):
            kept.append(sentence)
    return " ".join(kept)
