"""What can be told of a person's question without a model."""

import re

from domain.findings import Finding, current
from domain.stop_words import VAGUE_WORDS
from graphs.state import ReasoningState

QUESTION_BACK = "Which service, table or alert do you mean, what do you see, and when did it start?"
# Ways to ask for the whole story. Beside other words they may name something: "root volume".
_OF_THE_WHOLE = frozenset(
    """root reason rca summary summarise summarize recap tldr wtf idk dunno come coming start
    started begin began""".split()  # noqa: SIM905
)
_OF_NOW = re.compile(
    r"(?i)\b(?:now|still|again|currently|any ?more|yet|at the moment|recheck|re-check|refresh"
    r"|recovered|resolved|fixed|better|back to normal|it over|any (?:news|updates?)|latest)\b"
)
_OF_WHAT_TO_DO = re.compile(
    r"(?i)\b(?:what now|now what|(?:do|should|can|shall) (?:i|we)|how to|tell me again)\b"
)
_IN_THE_PRESENT = re.compile(r"(?i)\W*(?:(?:and|so|ok|but)\W+)?(?:is|are|does|how is|how's)\b")


def asks_about_now(question: str, *, names_it: bool) -> bool:
    """True of "still slow?" and, where it names a thing, of "is checkout slow?"."""
    if _OF_WHAT_TO_DO.search(question):
        return False
    is_of_state = _IN_THE_PRESENT.match(question) and not re.search(r"(?i)cause|blame", question)
    return bool(_OF_NOW.search(question) or (names_it and is_of_state))


def is_opening(state: ReasoningState) -> bool:
    """True for the question that opened the incident, which the evidence was gathered for."""
    subject = state["subject"]
    return subject["asked"] and ("report" not in state or state.get("question") == subject["title"])


def is_vague(state: ReasoningState) -> bool:
    """True when neither the question nor anything known of the incident names a thing to check."""
    question, subject = state.get("question"), state["subject"]
    if not question or not names_nothing(question):
        return False
    if not subject["asked"]:
        return False
    said = [message["text"] for message in state.get("messages", []) if message["role"] == "user"]
    named = [subject["labels"].get(name, "") for name in ("alertname", "service", "table")]
    known = [subject["title"], subject["description"], *named, *said]
    faults = any(finding["kind"] == "fault" for finding in current(state.get("findings", [])))
    return not faults and all(map(names_nothing, known))


def is_ambiguous(state: ReasoningState) -> bool:
    """True when it may mean several things, and no runbook answers it whichever is meant."""
    return bool(state.get("question") and state.get("candidates") and not state.get("answering"))


def which_one(state: ReasoningState) -> str:
    *others, last = (f"the {one['name']}" for one in state["candidates"])
    return f"Which do you mean: {', '.join(others)} or {last}?"


def names_nothing(question: str) -> bool:
    """True of "why?" and "what now?", which can only be about the incident as a whole."""
    return subject_words(question) <= _OF_THE_WHOLE


def bearing_on(question: str, findings: list[Finding]) -> list[Finding]:
    """The measurements that mention most of what the question names, best first."""
    wanted = subject_words(question)
    scored = [
        (len(wanted & subject_words(finding["summary"])), finding)
        for finding in findings
        # Which incidents were open, or what an earlier question found, may no longer be so.
        if finding["kind"] != "guidance" and "question" not in finding["data"]
    ]
    scored.sort(key=lambda pair: -pair[0])
    return [finding for shared, finding in scored if shared * 2 > len(wanted)]


def subject_words(text: str) -> set[str]:
    """The words of a text that name something."""
    words = re.findall(r"[^\W_]+", text.casefold())
    return {word.removesuffix("s") for word in words if word not in VAGUE_WORDS}
