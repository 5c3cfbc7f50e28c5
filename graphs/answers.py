"""What an answer says besides its findings: that all is well, and as of when."""

from domain.clock import seconds_of_stamp, stamp
from domain.findings import current
from domain.reports import Report
from domain.wording import clock, listed
from graphs.state import ReasoningState

_NO_CAUSE = "No cause was found."


def as_an_answer(report: Report, state: ReasoningState) -> Report:
    """A person who asks after a thing in which nothing is wrong is told so."""
    findings = [one for one in current(state.get("findings", [])) if "question" not in one["data"]]
    checked = dict.fromkeys(one["source"] for one in findings if one["kind"] == "clean")
    is_troubled = any(one["kind"] == "fault" for one in findings)
    is_missing = any(gap["id"] == "cluster:workload" for gap in state.get("unchecked", []))
    if not checked or is_troubled or is_missing or "table" in state["subject"]["labels"]:
        return report
    healthy = f"It looks healthy in what was checked ({listed(checked)})."
    return report | {"summary": report["summary"].replace(_NO_CAUSE, healthy, 1)}


def as_of(moment: str) -> str:
    day = "" if moment[:10] == stamp()[:10] else f" on {moment[:10]}"
    return f"As of {clock(seconds_of_stamp(moment))}{day}."
