"""Slack messages. What an alert, a model or a person wrote goes only into plain text."""

from collections.abc import Iterator, Sequence
from typing import Any

from typing_extensions import TypedDict

from domain.alerts import firing_of
from domain.clock import millis_of_stamp
from domain.reviews import Review
from domain.wording import counted
from infra.notify.notices import Notice, link
from infra.notify.text import DIGEST_LINES, digest_of, exactly, headline_of, paragraphs_of
from infra.settings import Settings

Block = dict[str, Any]

# The ids of the blocks that only an open review has.
_BUTTONS, _EXPIRY = "decision", "expiry"
_SECTION = 3000
_OUTCOMES = {
    "approve": "Approved by {by}",
    "edit": "Approved with changes by {by}",
    "reject": "Rejected by {by}",
    "request_info": "{by} asked for more information",
}


class SlackMessage(TypedDict):
    # The preview in a notification.
    text: str
    blocks: list[Block]


def escaped(text: str, most: int) -> str:
    """Text that can neither ping nor link, in at most so many characters."""
    safe = text[: most + 1].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    if len(safe) <= most:
        return safe
    cut = safe[: most - 1]
    return (cut[: cut.rfind("&")] if cut.rfind("&") > cut.rfind(";") else cut) + "…"


def notice_message(notice: Notice, settings: Settings, *, buttons: bool) -> SlackMessage:
    incident, mask = notice.incident, settings.mask
    headline = headline_of(notice, mask)
    blocks = [{"type": "header", "text": _plain(headline, 150)}]
    blocks += map(_section, paragraphs_of(notice, mask))
    if review := notice.review:
        blocks += _review_blocks(review, incident["id"], buttons=buttons)
    state = firing_of(incident["firing_count"], incident["alert_count"])
    if members := len(incident["members"]):
        state += f" · {counted(members, 'more incident')} in this outage"
    blocks.append(_footer(f"Alerts: {state} · {_pointer(settings, incident['id'])}"))
    gist = "" if notice.exchange or not incident["report"] else incident["report"]["summary"]
    return SlackMessage(text=escaped(f"{headline[:200]}\n{mask(gist)}".strip(), 600), blocks=blocks)


def digest_message(notices: Sequence[Notice], settings: Settings) -> SlackMessage:
    headline, lines = digest_of(notices, settings.mask)
    blocks = [{"type": "header", "text": _plain(headline, 150)}]
    for incident_id, text in list(lines.items())[:DIGEST_LINES]:
        blocks += _section(text), _footer(_pointer(settings, incident_id))
    if (more := len(lines) - DIGEST_LINES) > 0:
        blocks.append(_footer(f"{more} more · {_pointer(settings, None)}"))
    return SlackMessage(text=headline, blocks=blocks)


def outcome(review: Review) -> str:
    if not (decision := review.get("decision")):
        return "Not decided"
    lapsed = f"Not approved: {decision['decision']}"
    return _OUTCOMES.get(decision["decision"], lapsed).format(by=decision["by"])


def without_buttons(blocks: Sequence[Block], said: str) -> list[Block]:
    """A review's message, once it has been decided."""
    kept = [block for block in blocks if block.get("block_id") not in (_BUTTONS, _EXPIRY)]
    return [*kept[:-1], _section(said), *kept[-1:]]


def _review_blocks(review: Review, incident_id: str, *, buttons: bool) -> Iterator[Block]:
    yield {"type": "divider"}
    yield _section(review["question"])
    action = exactly(review["action"]) if review["action"] else ""
    if action:
        yield _section(action)
    if "decision" in review:
        yield _section(outcome(review))
        return
    choices = [("approve", "Approve", "primary"), ("reject", "Reject", "danger")]
    if len(escaped(action, _SECTION + 1)) > _SECTION:
        # Nobody should approve arguments that they cannot see.
        yield _section("The action is too long to show here. Approve it in the console.")
        del choices[0]
    if buttons:
        value = f"{incident_id} {review['id']}"
        elements = [
            {"type": "button", "action_id": verdict, "text": _plain(label, 75)}
            | {"style": style, "value": value}
            for verdict, label, style in choices
        ]
        yield {"type": "actions", "block_id": _BUTTONS, "elements": elements}
    ends = review["expires_at"]
    when = f"<!date^{millis_of_stamp(ends) // 1000}^{{date_short_pretty}} {{time}}|{ends}>"
    yield _footer(f"Expires {when}, as not approved") | {"block_id": _EXPIRY}


def _pointer(settings: Settings, incident_id: str | None) -> str:
    if url := link(settings, incident_id):
        return f"<{escaped(url, 2000).replace('|', '%7C')}|Open in Tocsin>"
    return f"`tocsin incidents {f'show {incident_id}' if incident_id else 'list'}`"


def _plain(text: str, most: int) -> Block:
    return {"type": "plain_text", "text": escaped(text, most), "emoji": False}


def _section(text: str) -> Block:
    return {"type": "section", "text": _plain(text, _SECTION)}


def _footer(markup: str) -> Block:
    """For Tocsin's own words only."""
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}]}
