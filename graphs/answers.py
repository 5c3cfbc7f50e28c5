"""What an answer says besides its findings: that all is well, and as of when."""

from domain.clock import seconds_of_stamp, stamp
from domain.findings import Unchecked, current
from domain.reports import Report
from domain.wording import clipped, clock, listed
from graphs.recognising import asks_about_a_call
from graphs.state import ReasoningState

_NO_CAUSE = "No cause was found."


def as_an_answer(report: Report, state: ReasoningState) -> Report:
    """A person who asks after a thing in which nothing is wrong is told so."""
    findings = [one for one in current(state.get("findings", [])) if "question" not in one["data"]]
    checked = dict.fromkeys(one["source"] for one in findings if one["kind"] == "clean")
    is_troubled = any(one["kind"] == "fault" for one in findings)
    is_missing = any(gap["id"] == "cluster:workload" for gap in state.get("unchecked", []))
    # Both ends of a call that fails may well be healthy.
    is_troubled = is_troubled or asks_about_a_call(state["subject"]["title"])
    if not checked or is_troubled or is_missing or "table" in state["subject"]["labels"]:
        return report
    healthy = f"It looks healthy in what was checked ({listed(list(checked))})."
    return report | {"summary": report["summary"].replace(_NO_CAUSE, healthy, 1)}


def gaps_told(gaps: list[Unchecked]) -> str:
    """The first two, as sentences to append."""
    reasons = [
        clipped(gap["reason"], 200).rstrip(".") for gap in gaps if gap["source"] != "runbooks"
    ]
    return "".join(f" Not checked: {reason}." for reason in reasons[:2])


def as_of(moment: str) -> str:
    day = "" if moment[:10] == stamp()[:10] else f" on {moment[:10]}"
    return f"As of {clock(seconds_of_stamp(moment))}{day}."
