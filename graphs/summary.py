"""Weighs a state's evidence, and writes the report that code alone can give."""

from diagnosis.outline import outlined
from diagnosis.scoring import Weighing, weigh
from domain.findings import current
from domain.reports import Report
from evidence.findings import dependency
from graphs.state import ReasoningState
from infra.settings import Settings


def weighing_of(state: ReasoningState, settings: Settings) -> Weighing:
    """Worked out when it is needed, since a fork or a follow-up may change the findings."""
    calls = settings.services.calls
    edges = [dependency(caller, callee) for caller in calls for callee in calls[caller]]
    edges += state.get("dependencies", [])
    return weigh(state["subject"], state.get("findings", []), edges, settings.services.labels)


def from_findings(state: ReasoningState, settings: Settings) -> Report:
    """The diagnosis, or else what is known and what was ruled out."""
    # What a follow-up asked about is not this incident's.
    findings = [one for one in current(state.get("findings", [])) if "question" not in one["data"]]
    report = outlined(weighing_of(state, settings), findings, state["subject"]["started_at"])
    lacks_runbook = any(gap["id"] == "runbooks-none" for gap in state.get("unchecked", []))
    if lacks_runbook and not report["diagnosis"]:
        report["summary"] += " No runbook fits."
    return report
