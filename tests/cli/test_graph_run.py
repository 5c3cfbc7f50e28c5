import json

from tests.cli.commands import tocsin
from tests.workers.support import runbooks_in


def run(folder, node, state):
    (folder / "state.json").write_text(state if isinstance(state, str) else json.dumps(state))
    return tocsin(folder, "graph", "run", node, "--state", "state.json")


def test_a_node_runs_on_a_state_written_by_hand_or_taken_from_checkpoints(stack):
    stack.start({"runbooks": runbooks_in(stack.folder)})
    by_hand = run(stack.folder, "runbooks", {"subject": {"title": "DiskFull"}})
    assert json.loads(by_hand.stdout)["findings"][0]["data"]["path"] == "DiskFull.md"

    incident = stack.settled(stack.open("DiskFull"))
    history = stack.http.get(f"/v1/incidents/{incident['id']}/checkpoints").json()
    for state in (history, history["items"]):
        update = json.loads(run(stack.folder, "conclude", state).stdout)
        assert update["draft"]["summary"] == incident["report"]["summary"]


def test_what_cannot_be_run_is_said(tmp_path):
    for node, state, said in [
        ("act", {}, "act asks a person or acts"),
        ("verify", {}, "the state lacks 'decisions', which verify reads"),
        ("assess", "{", "state.json is not JSON"),
    ]:
        done = run(tmp_path, node, state)
        assert (done.returncode, said in done.stderr) == (2, True), done.stderr
