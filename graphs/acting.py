"""Runs an approved action: at most once, or under one key if it is idempotent (G5)."""

import asyncio
from typing import cast
from urllib.parse import quote

from domain.errors import TocsinError
from domain.masking import MASK
from domain.reviews import ActionRecord, Decision, Proposal, Question, Request
from domain.wording import cut
from graphs.context import RunContext
from graphs.proposals import argv_of, as_shown, url_of
from graphs.reviewing import next_proposal, question_about, record_of
from graphs.state import State, merge_by_id
from graphs.unattended import BY_SETTINGS
from infra.action_executor import Effect, call_url, run_command
from infra.settings.actions import ActionSettings, McpCall
from infra.settings.runtime import SHORTEST_SECRET
from infra.store.intents import APPROVAL_MINUTES, intend, store_outcome
from observability.tracing import flush_spans

# What the store may answer to an intent, by which an approval no longer holds.
_ASKED_ANEW = {
    "retried": "the incident was cancelled after the approval",
    "late": f"its approval is over {APPROVAL_MINUTES} minutes old",
    "unheard": f"no alert of this incident has been heard for {APPROVAL_MINUTES} minutes",
    "called": "it has already been called in this outage",
}
_MAY_HAVE_WORKED = "an earlier call may have worked; the last: "


async def act(state: State, context: RunContext) -> State:
    update = await _on_approval(state, context)
    return {**update, "doubt": None} if state.get("doubt") else update


async def _on_approval(state: State, context: RunContext) -> State:
    proposal, *rest = state["proposals"]
    record = record_of(proposal, cast(Decision, state["approval"]), state)
    record["tries"] += 1
    record["request"] = _request_for(record, state)
    if isinstance(outcome := await _carry_out(proposal, record, state, context), str):
        asking = state.get("doubt") or question_about(proposal, reason=outcome)
        return {"approval": None, "asking": asking | {"action": proposal}}
    told = {"name": outcome["name"], "status": outcome["status"], "action_id": outcome["id"]}
    context.record("action", told | {"by": outcome["decided_by"]})
    if 0 < outcome["tries"] < record["tries"]:  # not called again, so the earlier outcome stands
        return next_proposal(rest, state, context)
    record = outcome
    if record["status"] != "unknown" or proposal["idempotent"]:
        so_far = state | {"actions": merge_by_id(state.get("actions", []), [record])}
        return {**next_proposal(rest, so_far, context), "actions": [record]}
    question = (
        f"Whether {proposal['name']} took effect is unknown: {record['detail'].rstrip('.')}. "
        "Please check. Should it be called again?"
    )
    asking = Question(kind="unknown_outcome", question=question, action=proposal)
    return {"actions": [record], "approval": None, "asking": asking}


def _request_for(record: ActionRecord, state: State) -> Request:
    """A call that may have happened is repeated word for word. Any other gets a key of its own."""
    call = record["id"], record["proposal"]["target"], record["arguments"]
    for earlier in state.get("actions", []):
        is_same = call == (earlier["id"], earlier["proposal"]["target"], earlier["arguments"])
        if is_same and earlier["status"] == "unknown":
            return earlier["request"]
    key = record["id"] if record["tries"] == 1 else f"{record['id']}-try{record['tries']}"
    return Request(
        key=quote(key), title=state["subject"]["title"], approved_by=record["decided_by"]
    )


async def _carry_out(
    proposal: Proposal, record: ActionRecord, state: State, context: RunContext
) -> ActionRecord | str:
    """The outcome, or the reason why a person must approve it anew."""
    known = await intend(
        context.run,
        context.settings,
        record,
        # An unknown outcome is asked about, and may be mended, even after its alert has resolved.
        alert=None if state.get("doubt") else proposal["alert"],
        approved_at=cast(Decision, state["approval"])["at"],
        turn=state["turn"]["number"],
        is_unattended=record["decided_by"] == BY_SETTINGS,
    )
    if isinstance(known, dict):
        return known
    if known in _ASKED_ANEW:
        return _ASKED_ANEW[known]
    if known in ("cancelled", "resolved", "reassessed"):
        detail = f"{'its alert' if known == 'resolved' else 'the incident'} was {known} first"
        del record["request"]
        return record | {"detail": detail, "decision": "withdrawn", "tries": record["tries"] - 1}

    action = as_shown(context.settings, proposal)
    may_repeat = action and action.idempotent and proposal["idempotent"]
    if known == "again" and (context.settings.dry_run or not may_repeat):
        record |= {"status": "unknown", "detail": "its worker was lost around the call"}
    elif action is None:
        record |= {"status": "failed", "detail": "not called: its settings changed after approval"}
    elif context.settings.dry_run:
        record |= {"status": "dry_run", "detail": f"would have called {proposal['target']}"}
    else:
        await flush_spans()
        effect = await _call_until_settled(action, record, state, context, known == "again")
        record |= {"status": effect.status, "detail": _masked(effect.detail, action, context)}
    earlier = (one["status"] for one in state.get("actions", []) if one["id"] == record["id"])
    if record["status"] == "failed" and "unknown" in earlier:
        record |= {"status": "unknown", "detail": f"{_MAY_HAVE_WORKED}{record['detail']}"}
    await store_outcome(context.run, record)
    return record


def _masked(output: str, action: ActionSettings, context: RunContext) -> str:
    """A target may echo what it was sent."""
    for secret in (*action.headers.values(), *action.env.values()):
        if len(text := secret.get_secret_value()) >= SHORTEST_SECRET:
            output = output.replace(text, MASK)
    return context.settings.mask(output)


async def _call_until_settled(
    action: ActionSettings, record: ActionRecord, state: State, context: RunContext, doubt: bool
) -> Effect:
    for attempt in range(action.attempts if action.idempotent else 1):
        if attempt:
            await asyncio.sleep(min(0.5 * 2**attempt, 30))
        effect = await _call(action, record, state, context)
        doubt = doubt or effect.status == "unknown"
        if not effect.passing:
            break
    if effect.status == "failed" and doubt:
        return Effect("unknown", f"{_MAY_HAVE_WORKED}{effect.detail}")
    return effect


async def _call(
    action: ActionSettings, record: ActionRecord, state: State, context: RunContext
) -> Effect:
    arguments, subject, request = record["arguments"], state["subject"], record["request"]
    if action.mcp:
        return await _call_tool(action.mcp, record, context)
    if action.command:
        return await run_command(action, argv_of(action, arguments), request["key"])
    body = {
        "action": record["name"],
        "arguments": arguments,
        "incident_id": subject["incident_id"],
        "title": request["title"],
        "labels": record["proposal"]["labels"],
        "approved_by": request["approved_by"],
    }
    return await call_url(action, url_of(action, arguments), request["key"], body)


async def _call_tool(call: McpCall, record: ActionRecord, context: RunContext) -> Effect:
    servers = context.sources.mcp
    from evidence.mcp import NotSent, ToolFailed  # slow to import, and loaded by the line above

    try:
        result = await servers.call(call.server, call.tool, record["arguments"])
    except (NotSent, ToolFailed) as error:
        return Effect("failed", cut(str(error), 400), passing=isinstance(error, NotSent))
    except TocsinError as error:
        return Effect("unknown", cut(str(error), 400), passing=True)
    return Effect("succeeded", result[:400])
