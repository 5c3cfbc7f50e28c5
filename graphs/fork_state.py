"""The state from which a fork starts, and the place in the graph where it does."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import TypedDict

from domain.findings import is_looked_up, with_claim
from graphs.gathering import GATHERERS
from graphs.risk import risk_of
from infra.settings import Settings

_BEFORE_ROUTING = (None, "assess", *GATHERERS, "look_into", "weigh")
_AFTER_THE_ANSWER = ("draft", "review", "act", "report")

_EVIDENCE = (
    *("subject", "turn", "risk", "plan", "findings", "unchecked", "dependencies", "look"),
    *("variant", "forced_route", "candidates", "named", "looked_at"),
)
# No approval is ever carried into another incident.
_NEVER_COPIED = ("proposals", "asking", "approval", "doubt", "actions", "requests", "part_of")
_SUBJECT_CHANGES = ("severity", "title", "description")


class Seed(TypedDict):
    values: dict[str, Any]
    # The node that counts as having just written the values; None to start from the top.
    after: str | None


def seed_from(
    settings: Settings,
    state: Mapping[str, Any],
    after: str | None,
    changes: Mapping[str, Any],
    *,
    effects: bool,
) -> Seed:
    """A change that comes too late to matter winds the fork back to the router."""
    values = {name: value for name, value in state.items() if name not in _NEVER_COPIED}
    subject = values["subject"] | {key: changes[key] for key in _SUBJECT_CHANGES if key in changes}
    subject["labels"] = subject["labels"] | changes.get("labels", {})
    if "severity" in changes:
        subject["alerts"] = [one | {"severity": changes["severity"]} for one in subject["alerts"]]
    turn = values.get("turn", {})

    # A turn that proposes an action again never comes to the router.
    is_past_routing = after not in _BEFORE_ROUTING or turn.get("kind") == "propose_again"
    if is_past_routing and (changes or after in ("gathered", "compare")):
        values = {name: values[name] for name in _EVIDENCE if name in values}
        values["findings"] = [one for one in values.get("findings", []) if not is_looked_up(one)]
        values["question"] = subject["title"] if subject["asked"] else None
        after, turn = "weigh", {}
    elif after in _AFTER_THE_ANSWER:
        is_asking = values.get("messages") and values["messages"][-1]["role"] == "user"
        if not is_asking:
            # The answer may be a follow-up's, or one that a person has since edited.
            values["answer"] = values["report"]
        after = "verify"

    values["subject"], values["effects"] = subject, effects
    values["turn"] = {**turn, "number": 0} if "text" in turn else {"number": 0, "kind": "open"}
    values["risk"] = risk_of(settings.rules, subject)
    for change, name in (("route", "forced_route"), ("variant",) * 2):
        if change in changes:
            values[name] = changes[change]
    if changes.get("route") == "auto":
        values["forced_route"] = None
    if "findings" in changes:
        values["findings"] = [with_claim(one) for one in changes["findings"]]
        values["look"] = 0  # or they would count as an earlier look's
    return Seed(values=values, after=after)
