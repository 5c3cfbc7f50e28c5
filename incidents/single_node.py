"""Runs one node of the graph on a given state, with no Redis."""

from contextlib import aclosing
from typing import Any, cast

from domain.clock import stamp
from domain.errors import BadInput
from domain.findings import with_claim
from graphs.gathering import SUBGRAPHS
from graphs.risk import risk_of
from graphs.steps import run_step
from incidents.offline import OfflineRunner
from infra.settings import Settings

_NEED_A_RUN = ("review", "act")


async def run_node(settings: Settings, name: str, given: Any) -> dict[str, Any]:
    """`given` is a state, or checkpoints, of which the last before the node counts."""
    async with aclosing(OfflineRunner(settings)) as runner, runner.context(None) as context:
        flows = (runner.flow, *SUBGRAPHS.values())
        owners = {node: flow for flow in flows for node in flow.steps if node not in _NEED_A_RUN}
        if name not in owners:
            why = "asks a person or acts" if name in _NEED_A_RUN else "is no node"
            raise BadInput(f"{name} {why}; these can be run: {', '.join(owners)}")
        try:
            values, earlier = _state_in(given, name)
            state = _completed(values, settings)
            for node in earlier:
                await runner.flow.take_step([node], state, context)
            update = await run_step(name, owners[name].steps[name], state, context)
        except KeyError as error:
            raise BadInput(f"the state lacks {error}, which {name} reads") from None
        except (TypeError, AttributeError, IndexError) as error:
            raise BadInput(
                f"the state has a field that is missing or of the wrong shape: {error}"
            ) from None
    return dict(update)


def _state_in(given: Any, name: str) -> tuple[dict[str, Any], list[str]]:
    """With the nodes that came before it in its own step, whose results were not stored apart."""
    steps = given.get("items", given) if isinstance(given, dict) else given
    if isinstance(steps, dict):
        return cast("dict[str, Any]", steps.get("changed", steps)), []
    if not isinstance(steps, list):
        raise BadInput("give a JSON object, or a list of checkpoints")
    before = steps
    earlier: list[Any] = []
    for at, step in enumerate(steps):
        if name in step["next"]:
            before, earlier = steps[: at + 1], []
        elif at and name in step.get("nodes", ()) and name not in steps[at - 1]["next"]:
            before, earlier = steps[:at], step["nodes"][: step["nodes"].index(name)]
    return {field: value for step in before for field, value in step["changed"].items()}, earlier


def _completed(state: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """What nobody would care to write by hand."""
    blank = {"incident_id": "by-hand", "title": "", "description": "", "severity": "medium"}
    counts = {"alert_count": 1, "alerts": [], "asked": False}
    subject = {**blank, "labels": {}, "started_at": stamp(), **counts} | state.get("subject", {})
    usual = {
        "turn": {"number": 0, "kind": "open"},
        "risk": risk_of(settings.rules, cast(Any, subject)),
        "setbacks": [],
    }
    if findings := state.get("findings"):
        state["findings"] = [with_claim({"conclusive": False} | one) for one in findings]
    return usual | state | {"subject": subject, "effects": False}
