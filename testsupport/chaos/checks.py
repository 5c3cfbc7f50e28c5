"""The promises, judged by what the API says and the witnesses saw. Each check yields breaches."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from testsupport.chaos.cases import GONE, ONCE, Case, number_in

_MEASURES = ("model_calls", "input_tokens", "output_tokens", "lost_calls")
# What stays when every incident has gone. None of it grows with their number.
_LASTING_KEYS = (
    *("meta", "workers", "metrics", "rollup:", "spend:", "turn:", "broker:", "outage:"),
    *("outbox:fence", "outbox:pace:", "diagnosed:", "session:", "thread:"),
)


@dataclass(frozen=True)
class Story:
    """All that is known of one completed incident."""

    case: Case
    incident: dict
    timeline: list
    checkpoints: list
    model_requests: list
    action_keys: list
    report_ids: list

    @property
    def takeovers(self):
        return sum(event["type"] == "worker_lost" for event in self.timeline)

    @property
    def repeated_calls(self):
        steps = {(r.model, bool(r.tools), len(r.tool_results)) for r in self.model_requests}
        return len(self.model_requests) - len(steps)


def lost_or_stuck(accepted, incidents):
    by_id = {incident["id"]: incident for incident in incidents}
    for number, incident_id in accepted.items():
        if not (incident := by_id.get(incident_id)):
            yield f"case {number} was accepted as {incident_id}, which is gone"
        elif incident["status"] != "completed":
            yield f"{incident_id} is {incident['status']} ({incident['error']})"
        elif incident["report"]["draft"]:
            yield f"{incident_id} completed with only a draft"
    for number, copies in Counter(number_in(one["title"]) for one in incidents).items():
        if copies > 1:
            yield f"case {number} opened {copies} incidents"


def repeated_steps(story):
    """Only the step in flight when a worker is lost may run again."""
    stored = Counter(node for step in story.checkpoints for node in step["nodes"])
    finished = Counter(e["node"] for e in story.timeline if e["type"] == "node_finished")
    for node in stored.keys() & finished.keys():
        if finished[node] != stored[node]:
            yield f"{node} finished {finished[node]} times, and is stored {stored[node]} times"
    for node in ("assess", "route_model", "draft", "report"):
        if stored[node] != 1:
            yield f"{node} is stored {stored[node]} times"
    if story.repeated_calls > story.takeovers:
        yield f"{story.repeated_calls} model calls were repeated in {story.takeovers} takeovers"


def doubled_actions(story):
    case, keys = story.case, story.action_keys
    statuses = [action["status"] for action in story.incident["actions"]]
    if not (case.action and case.approved):
        if keys:
            yield "an action was called without approval"
    elif case.action == ONCE and len(keys) > 1:
        yield f"an action that is not idempotent was called {len(keys)} times"
    elif len(set(keys)) > 1:
        yield f"an action was called under {len(set(keys))} keys"
    elif statuses == ["unknown"] and case.action == ONCE and story.takeovers:
        if not any(review["kind"] == "unknown_outcome" for review in story.incident["reviews"]):
            yield "nobody was asked about an action's unknown outcome"
    elif statuses != ["succeeded"] or not keys:
        yield f"an approved action was called {len(keys)} times and is recorded as {statuses}"


def stale_actions(story):
    for review in story.incident["reviews"]:
        if review["action"] and review["action"]["labels"].get("pod") == GONE:
            yield "an action was offered for an alert that had resolved"


def forked_history(story):
    steps = [step["step"] for step in story.checkpoints]
    if any(after != before + 1 for before, after in pairwise(steps)):
        yield f"its checkpoints are not one line: steps {steps}"
    holder = None
    for event in story.timeline:
        if event["type"] == "status":
            holder = event.get("worker")
        elif event["type"].startswith("node_") and event["worker"] != holder:
            yield f"{event['worker']} wrote event {event['id']} without the lease"
            return


def wrong_ledger(story):
    """A call that was cut off is in the ledger as lost, whether or not it reached the model."""
    usage, served = story.incident["usage"], story.model_requests
    known = usage["model_calls"] - usage["lost_calls"]
    if not known <= len(served) <= usage["model_calls"]:
        yield f"the model answered {len(served)} calls, and the ledger has {usage}"
    tokens = sum(request.input_tokens for request in served)
    if usage["input_tokens"] > tokens or (known == len(served) and usage["input_tokens"] < tokens):
        yield f"the model read {tokens} tokens, and the ledger has {usage['input_tokens']}"


def wrong_notices(story):
    if (reports := len(set(story.report_ids))) != 1:
        yield f"its report was announced under {reports} ids"


def wrong_rollups(incidents, costs):
    for row in costs["routes"]:
        usages = [one["usage"] for one in incidents if one["route"] == row["route"]]
        sums = {measure: sum(usage[measure] for usage in usages) for measure in _MEASURES}
        sums |= {"incidents": len(usages), "cost_usd": sum(u["cost_usd"] or 0 for u in usages)}
        for measure, amount in sums.items():
            if abs((row[measure] or 0) - amount) > 1e-6:
                yield f"route {row['route']} has {measure} {row[measure]}, its incidents {amount}"

    for table in ("models", "nodes", "services"):
        for measure in ("model_calls", "input_tokens", "cost_usd"):
            amount = sum(row[measure] or 0 for row in costs[table])
            if abs(amount - (costs["total"][measure] or 0)) > 1e-6:
                yield f"the {table} have {measure} {amount}, the routes {costs['total'][measure]}"
    services = Counter(one["labels"].get("service", "(none)") for one in incidents)
    if (counted := {row["service"]: row["incidents"] for row in costs["services"]}) != services:
        yield f"the services have the incidents {counted}, and not {dict(services)}"


def leaked_keys(redis):
    for key in map(bytes.decode, redis.scan_iter(count=1000)):
        if not key.removeprefix("tocsin:").startswith(_LASTING_KEYS):
            yield f"{key} outlived every incident"


OF_EACH_INCIDENT = {
    "no finished step repeated": repeated_steps,
    "no action doubled": doubled_actions,
    "no action for a resolved alert": stale_actions,
    "no forked history": forked_history,
    "the ledger agrees with the model": wrong_ledger,
    "each report announced under one id": wrong_notices,
}
