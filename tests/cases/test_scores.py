"""Our own cases, which are model-written or recorded in the lab, and model-labelled."""

import json
import random
from contextlib import aclosing
from pathlib import Path

import pytest

from cli.bundles.reading import open_bundle
from cli.bundles.scoring import judge, read_cases
from graphs.summary import from_findings
from incidents.offline import OfflineRunner
from infra.settings import settings_from

HERE = Path(__file__).parent
# By set, the cases that are not useful yet. Take one out once it is.
MISSED = json.loads((HERE / "missed.json").read_text())
SETTINGS = settings_from({"models": {"enabled": False}})


@pytest.mark.parametrize("name", sorted(path.parent.name for path in HERE.glob("*/cases.json")))
async def test_each_is_useful_in_any_order_and_no_proof_is_wrong(name):
    missed = []
    async with aclosing(OfflineRunner(SETTINGS)) as runner:
        for case in read_cases(HERE / name):
            with open_bundle(case.path) as (subject, bundle):
                start = {"subject": subject, "turn": {"number": 0, "kind": "open"}}
                async with runner.context(bundle) as context:
                    state = await runner.flow.run(start | {"effects": False}, context)
            report = state["report"]
            judged = judge(case.truth, report)
            missed += [] if judged["useful"] else [case.bundle]
            assert not (judged["confidently_wrong"] and report["basis"] == "proved"), case.bundle

            for key in ("findings", "dependencies"):
                random.Random(0).shuffle(state.get(key, []))
            assert from_findings(state, SETTINGS)["diagnosis"] == report["diagnosis"], case.bundle

    assert not set(missed) - set(MISSED.get(name, ()))
