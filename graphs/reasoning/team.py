"""What the lead tells each specialist, and the little that it hears back."""

from string import ascii_lowercase
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from domain.diagnosis import Claim
from domain.findings import Finding, current
from domain.masking import Masker
from domain.names import key_of
from graphs.context import GatherContext
from graphs.reasoning.drafts import ModelAnswer
from graphs.reasoning.metering import Spent
from graphs.reasoning.prompts import blamed
from graphs.reasoning.questions import is_opening
from graphs.reasoning.text import clip, line
from graphs.reasoning.toolbox import tools_for
from graphs.state import ReasoningState
from graphs.summary import weighing_of

_MOST_CITED = 3


class Assignment(TypedDict):
    suspect: Claim
    sharers: int
    # Keeps the ids of its results apart from the other specialists'.
    mark: str


class Conclusion(TypedDict):
    id: str
    # Empty if the specialist cited nothing.
    text: str
    cited: list[Finding]
    spent: Spent
    setbacks: list[str]
    tool_calls: NotRequired[int]
    # It wanted more than its share of the caps.
    was_stopped: NotRequired[bool]


async def open_suspects(state: ReasoningState, context: GatherContext) -> list[Claim]:
    """Those that get a specialist each: none, or at least two."""
    weighing = weighing_of(state, context.settings)
    # Lesser leads are cleared for fewer tokens by one loop that sees them all.
    leads = [lead.claim for lead in weighing.tied if lead.claim["component"]]
    leads = leads[: context.settings.investigator.specialists]
    is_follow_up = state.get("question") and not is_opening(state)
    if len(leads) < 2 or is_follow_up:
        return []
    leads = [one for one in leads if (await tools_for(state["subject"], context, one))[0]]
    return leads if len(leads) > 1 else []


def briefs(state: ReasoningState, suspects: list[Claim]) -> list[dict[str, Any]]:
    """Each specialist's own state, with the findings about its suspect and about the alert."""

    def bears_on(finding: Finding, suspect: Claim) -> bool:
        about = finding.get("claim") or finding.get("change")
        return key_of(about["component"]) == key_of(suspect["component"]) if about else False

    shared = {
        name: value for name, value in state.items() if name in ReasoningState.__annotations__
    }
    findings, turn = current(state.get("findings", [])), len(state["decisions"])
    return [
        shared
        | {
            "findings": [one for one in findings if "symptom" in one or bears_on(one, suspect)],
            "assignment": Assignment(suspect=suspect, sharers=len(suspects), mark=f"{turn}{mark}"),
        }
        for suspect, mark in zip(suspects, ascii_lowercase, strict=False)
    ]


def told_to_a_specialist(assignment: Assignment | None, mask: Masker) -> str:
    if assignment is None:
        return ""
    suspect = line(blamed(assignment["suspect"]), 200, mask)
    return f"\nLook only into: {suspect}. Others have the rest. Cite what shows it or clears it."


def conclusion_of(end: Any, results: list[Finding], spent: Spent) -> Conclusion:
    assignment: Assignment = end["assignment"]
    conclusion = Conclusion(
        id=assignment["mark"], text="", cited=[], spent=spent, setbacks=end["setbacks"]
    )
    conclusion["tool_calls"] = sum("identity" in call for call in end["calls"])
    conclusion["was_stopped"] = end.get("is_share_used", False)
    name = assignment["suspect"]["component"]
    if not (draft := cast("ModelAnswer | None", end.get("draft"))):
        note = f"model: the specialist for {name} {end.get('failure', 'gave no answer')}"
        conclusion["setbacks"] = [*end["setbacks"], note]
        return conclusion
    written = {citation.strip("[] `'\"").casefold() for citation in draft["citations"]}
    known = [one for one in (*results, *end["findings"]) if one["id"].casefold() in written]
    if known := known[:_MOST_CITED]:
        cites = " ".join(f"[{one['id']}]" for one in known)
        conclusion["text"] = f"On {name}: {clip(draft['cause'] or draft['summary'], 400)} {cites}"
        conclusion["cited"] = [one for one in known if one in results]
    return conclusion


def told_to_the_lead(conclusions: list[Conclusion]) -> str:
    said = [f" {one['text']}" for one in conclusions if one["text"]]
    lines = ["What specialists concluded, to be weighed by what they cite:", *said, ""]
    return "\n".join(lines) if conclusions else ""
