"""The `look_into` node: what a question needs besides the evidence of its incident."""

import asyncio
from functools import partial
from typing import Any, Literal, cast

from domain.clock import stamp
from domain.findings import Evidence, Finding
from domain.incidents import Incident, Subject
from domain.limits import may_share
from domain.wording import clipped, counted
from evidence.confinement import placed
from evidence.findings import finding, merged
from evidence.history.source import HistorySource
from evidence.runbooks.source import RunbookSource
from graphs.answers import as_an_answer, as_of, gaps_told
from graphs.context import GatherContext, RunContext
from graphs.gathering import GATHERERS, dated, from_source, plan_for
from graphs.reasoning.questions import asks_about_now
from graphs.recognising import asks_for_origin, title_of
from graphs.state import State, merge_by_id
from graphs.summary import from_findings
from graphs.weighing import follow_suspects, with_evidence
from infra.store.incident_reader import IncidentReader
from infra.store.terms import LISTED, label_term

_MOST_INCIDENTS = 3
_MOST_KEPT = 6


async def look_into(state: State, context: GatherContext) -> dict[str, Any]:
    question, subject = state["question"] or "", state["subject"]
    own = subject
    if newly_named := state.get("newly_named"):
        subject = _about(newly_named, question, own)
    if asks_for_origin(question, subject["labels"]):
        sources = context.sources.all
        reads = (from_source(one, context, partial(one.origin, subject)) for one in sources)
        found = merged(*await asyncio.gather(*reads))
        answering = found["findings"]
    else:
        subjects = [subject] if newly_named else []
        subjects += (_about(one, question, own) for one in state.get("named_beside", []))
        looks = await asyncio.gather(*(_investigated(one, context) for one in subjects))
        # Two looks may come upon the same fault.
        found = merged(*looks)
        found["findings"] = merge_by_id([], found["findings"])
        others = await _open_incidents(subject, state["subject"]["labels"], context)
        if newly_named and subject["alerts"]:
            others.insert(0, _alert_state(own))
        answering = [*(look["findings"][0] for look in looks), *others]
        found["findings"] += others

    # A reviewer may ask several times in one turn.
    asking = ".".join(map(str, [state["turn"]["number"], *filter(None, [state.get("requests")])]))

    def as_looked_up(one: Finding) -> Finding:
        """It has no part in the diagnosis of this incident."""
        data = one["data"] | {"question": clipped(question, 300)}
        made = one | {"id": f"{one['id']}-q{asking}", "data": data}
        made.pop("claim", None)
        made.pop("symptom", None)
        made.pop("change", None)
        return made | {"conclusive": False}

    looked_up = Evidence(findings=[*map(as_looked_up, found["findings"])], unchecked=[])
    ids = [as_looked_up(one)["id"] for one in answering]
    return {**dated(looked_up, state.get("look", 0)), "looked_into": ids}


def after_looking_into(state: State) -> Literal["weigh", "route_model"]:
    return "weigh" if len(state["plan"]) > 1 else "route_model"


def _about(labels: dict[str, str], question: str, subject: Subject) -> Subject:
    """At the incident's own time, unless that is a question's, or the question is about now."""
    is_now = subject["asked"] or asks_about_now(question, names_it=True)
    is_own = is_now and subject["labels"].items() <= labels.items()
    is_own = is_own and title_of(labels).startswith(title_of(subject["labels"]))
    if limit := subject.get("limit"):
        labels = placed(limit, labels) or labels
    began = stamp() if is_now else subject["started_at"]
    alerts = subject["alerts"] if is_own and not subject["asked"] else []
    about = subject | {"labels": labels, "started_at": began, "asked": True, "alerts": alerts}
    # Its own title says what to measure, which "check again" does not.
    return about if is_own else about | {"title": question, "description": ""}


def _is_firing(subject: Subject) -> bool:
    return bool(subject["alerts"] and subject.get("firing_count", subject["alert_count"]))


def _alert_state(subject: Subject) -> Finding:
    summary = "The alert is still firing." if _is_firing(subject) else "The alert has resolved."
    return finding("incidents", "alert", "context", summary, {})


async def _investigated(subject: Subject, context: GatherContext) -> Evidence:
    """A small investigation of its own. Its first finding is its conclusion."""
    plan = set(await plan_for(subject, context)) - {RunbookSource.name, HistorySource.name}
    state: State = {"subject": subject}
    gathered = await asyncio.gather(*(GATHERERS[name](state, context) for name in sorted(plan)))
    evidence = merged(*(cast(Evidence, {**merged(), **one}) for one in gathered))
    state = with_evidence(state | {"unchecked": evidence["unchecked"]}, evidence)
    followed, _ = await follow_suspects(state, context)
    state = with_evidence(state, followed)
    report = from_findings(state, context.settings)
    name, labels = title_of(subject["labels"]), subject["labels"]
    # Trouble that has outlasted the baseline looks usual, so a firing alert knows better.
    told = (report if _is_firing(subject) else as_an_answer(report, state))["summary"]
    gaps = gaps_told(evidence["unchecked"])
    when = "" if "table" in labels else f" {as_of(subject['started_at'])}"
    summary = f"On {name}: {told}{gaps}{when}"
    data = {"labels": subject["labels"], "diagnosis": report["diagnosis"]}
    conclusion = finding("question", name, "context", summary, data, report["steps"])
    cited = [one for one in state["findings"] if one["id"] in report["citations"]]
    return Evidence(findings=[conclusion, *cited[:_MOST_KEPT]], unchecked=[])


def _cause_of(incident: Incident) -> str | None:
    if (feedback := incident["feedback"]) and not feedback["correct"]:
        if feedback["cause"]:
            return f"{feedback['by']} confirmed the cause: {feedback['cause']}"
        if not feedback.get("outdated"):
            return f"{feedback['by']} marked its report wrong"
    return incident["report"]["cause"] if incident["report"] else None


async def _open_incidents(
    subject: Subject, shown_under: dict[str, str], context: GatherContext
) -> list[Finding]:
    """Only those that the asker may see, and all who see an incident labelled `shown_under`."""
    labels = subject["labels"]
    if not isinstance(context, RunContext) or not (
        name := labels.get("table") or labels.get("service")
    ):
        return []
    reader = IncidentReader(context.run.database, subject.get("limit"))
    names = context.settings.services.labels

    async def read() -> list[Any]:
        ids: list[str] = []
        for label in ["table"] if "table" in labels else names:
            terms = [label_term(label, name), "alert_status=firing", LISTED]
            ids += (await reader.search(terms, 4 * _MOST_INCIDENTS))[0]
        return await reader.get_many(sorted(set(ids) - {subject["incident_id"]}, reverse=True))

    others = [
        one
        for one in await context.run.retry_while_unavailable(read)
        if not (one["asked"] or one["forked_from"] or one["status"] == "cancelled")
        and may_share(context.settings.access_matches, one["labels"], shown_under)
        and all(one["labels"].get(n, labels[n]) == labels[n] for n in labels if n != "field")
    ][:_MOST_INCIDENTS]
    if not others:
        return []
    told = [
        f"{clipped(one['title'], 120)} ({one['id']})"
        + (f": {clipped(cause, 240)}" if (cause := _cause_of(one)) else "")
        for one in others
    ]
    summary = f"{name} has {counted(len(others), 'open incident')}. {'; '.join(told).rstrip('.')}."
    return [finding("incidents", "open", "context", summary, {"ids": [o["id"] for o in others]})]
