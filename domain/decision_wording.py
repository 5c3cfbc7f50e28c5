"""Decisions in words, alike on the page, on its timeline and in the postmortem."""

from domain.alerts import distinctive, identity_of
from domain.incidents import Incident
from domain.masking import Masker
from domain.reviews import Proposal, Review

_mask = Masker()

# As a heading, and as a sentence.
_WORDS = {
    "approve": ("Approved", "{by} approved {what}"),
    "reject": ("Rejected", "{by} rejected {what}"),
    "edit": ("Approved with changes", "{by} approved {what}, with changes"),
    "correct": ("Report corrected", "{by} corrected the report"),
    "request_info": ("More information requested", "{by} asked for more about {what}"),
    "succeeded": ("Found to have worked", "{by} found that {what} worked"),
    "failed": ("Found not to have worked", "{by} found that {what} did not work"),
    "call_again": ("Another call approved", "{by} approved another call of {what}"),
    "leave": ("Outcome left unknown", "{by} left the outcome of {what} unknown"),
    "expired": ("Expired with no decision", "The review of {what} expired"),
    "withdrawn": (
        "Review withdrawn, because its alert resolved",
        "The review of {what} was withdrawn, because its alert resolved",
    ),
    "superseded": (
        "Review superseded, because the incident was reassessed",
        "The review of {what} was superseded, because the incident was reassessed",
    ),
    "cancelled": (
        "Review closed with the incident",
        "The review of {what} ended with the incident",
    ),
}


def decision_heading(review: Review) -> str:
    """Such as "Rejected by dana". The review must have been decided."""
    heading, sentence = _words(review)
    return f"{heading} by {review['decision']['by']}" if "{by}" in sentence else heading


def decision_subject(review: Review, incident: Incident) -> str:
    """The action that was decided on. Empty where the decision was about the report."""
    is_of_report = _words(review) == _WORDS["correct"]
    return action_title(review["action"], incident) if review["action"] and not is_of_report else ""


def decision_sentence(review: Review, incident: Incident) -> str:
    """Such as "dana rejected restart for pod=cart-1". The review must have been decided."""
    what = action_title(review["action"], incident) if review["action"] else "the report"
    return _words(review)[1].format(by=review["decision"]["by"], what=what)


def action_title(proposal: Proposal, incident: Incident) -> str:
    """Its name, with the labels that tell its alert from the incident's others."""
    others = (one["labels"] for one in incident["alerts"] if identity_of(one) != proposal["alert"])
    own = distinctive(proposal["labels"], others)
    return f"{proposal['name']} for {' '.join(_mask.pairs(own))}" if own else proposal["name"]


def _words(review: Review) -> tuple[str, str]:
    decision = review["decision"]
    meant: str = decision.get("outcome", decision["decision"])
    if review["kind"] == "unknown_outcome":
        meant = {"approve": "call_again", "reject": "leave"}.get(meant, meant)
    if meant == "edit" and not decision.keys() & {"arguments", "without"}:
        meant = "correct"
    return _WORDS[meant]
