"""Runs an approved action: at most once, or under one key if it is idempotent (G5)."""

import asyncio
from typing import cast
from urllib.parse import quote

from domain.alerts import identity_of
from domain.errors import BadInput, TocsinError
from domain.masking import MASK
from domain.reviews import ActionRecord, Decision, Proposal, Question
from domain.wording import cut
from graphs.context import RunContext
from graphs.proposals import argv_of, target_of, url_of
from graphs.reviewing import BY_SETTINGS, next_proposal, question_about, record_of
from graphs.state import State, merge_by_id
from infra.action_executor import Effect, call_url, run_command
from infra.settings.actions import ActionSettings, McpCall
from infra.settings.runtime import SHORTEST_SECRET
from infra.store.intents import intend, store_outcome
from observability.tracing import flush_spans


async def act(state: State, context: RunContext) -> State:
    update = await _on_approval(state, context)
    return {**update, "doubt": None} if state.get("doubt") else update


async def _on_approval(state: State, context: RunContext) -> State:
    proposal, *rest = state["proposals"]
    record = record_of(proposal, cast(Decision, state["approval"]), state)
    record["tries"] += 1
    if (outcome := await _carry_out(proposal, record, state, context)) is None:
        asking = state.get("doubt") or question_about(proposal)
        return {"approval": None, "asking": asking | {"action": proposal}}
    context.record("action", {"name": outcome["name"], "status": outcome["status"]})
    if 0 < outcome["tries"] < record["tries"]:  # not called again, so the earlier outcome stands
        return next_proposal(rest, state, context)
    record = outcome
    if record["status"] != "unknown" or proposal["idempotent"]:
        so_far = state | {"actions": merge_by_id(state.get("actions", []), [record])}
        return {**next_proposal(rest, so_far, context), "actions": [record]}
    question = (
        f"Whether {proposal['name']} took effect is unknown: {record['detail']}. Please check, "
        "then approve to call it again, or reject to leave it."
    )
    asking = Question(kind="unknown_outcome", question=question, action=proposal)
    return {"actions": [record], "approval": None, "asking": asking}


async def _carry_out(
    proposal: Proposal, record: ActionRecord, state: State, context: RunContext
) -> ActionRecord | None:
    """None if the incident was cancelled after the approval, which must then be given anew."""
    alert = proposal.get("alert") or identity_of(state["subject"]["alerts"][0])
    known = await intend(
        context.run,
        context.settings,
        record,
        # An unknown outcome is asked about, and may be mended, even after its alert has resolved.
        alert=None if state.get("doubt") else alert,
        approved_at=cast(Decision, state["approval"])["at"],
        turn=state["turn"]["number"],
        is_unattended=record["decided_by"] == BY_SETTINGS,
    )
    if isinstance(known, dict):
        return known
    if known == "retried":
        return None
    if known in ("cancelled", "resolved", "reassessed"):
        detail = f"{'its alert' if known == 'resolved' else 'the incident'} was {known} first"
        return record | {"detail": detail, "decision": "withdrawn", "tries": record["tries"] - 1}

    action = _as_approved(proposal, context)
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
    await store_outcome(context.run, record)
    return record


def _masked(output: str, action: ActionSettings, context: RunContext) -> str:
    """A target may echo what it was sent."""
    for secret in (*action.headers.values(), *action.env.values()):
        if len(text := secret.get_secret_value()) >= SHORTEST_SECRET:
            output = output.replace(text, MASK)
    return context.settings.mask(output)


def _as_approved(proposal: Proposal, context: RunContext) -> ActionSettings | None:
    """The action's settings, if they still make the call that the reviewer saw."""
    action = context.settings.actions.get(proposal["name"])
    try:
        target = action and target_of(context.settings, action, proposal["arguments"])
    except BadInput:
        return None
    return action if target == proposal["target"] else None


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
        return Effect("unknown", f"an earlier call may have worked; the last: {effect.detail}")
    return effect


async def _call(
    action: ActionSettings, record: ActionRecord, state: State, context: RunContext
) -> Effect:
    arguments, subject, key = record["arguments"], state["subject"], quote(record["id"])
    if action.mcp:
        return await _call_tool(action.mcp, record, context)
    if action.command:
        return await run_command(action, argv_of(action, arguments), key)
    body = {
        "action": record["name"],
        "arguments": arguments,
        "incident_id": subject["incident_id"],
        "title": subject["title"],
        "labels": record["proposal"].get("labels", subject["labels"]),
        "approved_by": record["decided_by"],
    }
    return await call_url(action, url_of(action, arguments), key, body)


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
