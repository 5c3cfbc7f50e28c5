"""The scorer, on claims that are written out."""

import pytest

from diagnosis.scoring import weigh
from evidence.findings import dependency, finding
from graphs.summary import from_findings
from graphs.weighing import weigh as weigh_node
from infra.settings import settings_from
from tests.evidence.support import context_for, subject

AT = 1_780_000_000  # 2026-05-28T20:26:40Z
ALERT = subject({"service": "web"}, AT)
CALLS = [dependency("web", "api"), dependency("api", "db"), dependency("api", "node-1", "runs_on")]


def accused(component, kind, strength="likely", since="2026-05-28T20:24:00.000Z", **more):
    claim = {"component": component, "kind": kind, "strength": strength, "since": since, **more}
    return finding("test", component, "fault", f"{component} has {kind}.", {}, claim=claim)


@pytest.mark.parametrize(
    ("findings", "blamed"),
    [
        ([accused("mailer", "oom", "proved"), accused("api", "errors")], "api"),
        ([accused("mailer", "slow", link="correlated")], None),
        ([accused("api", "errors"), accused("db", "down")], "db"),
        ([accused("api", "crash"), accused("node-1", "node_down")], "node-1"),
        ([accused("api", "image_missing", "proved"), accused("db", "slow")], "api"),
        ([accused("db", "slow", since="2026-05-28T09:00:00.000Z")], None),
        ([accused("db", "down", until="2026-05-28T20:00:00.000Z")], None),
        ([accused("db", "slow", share=0.05)], None),
        ([accused("db", "slow"), accused("node-1", "cpu")], None),
    ],
    ids=[
        *("a bystander, however proved", "what only moves along", "a dependency that is down"),
        *("a node", "a mechanism over a slow dependency", "what was so all day", "what recovered"),
        *("too small", "two equals"),
    ],
)
def test_who_is_blamed(findings, blamed):
    causes = weigh(ALERT, findings, CALLS).causes
    assert (causes[0].claim["component"] if causes else None) == blamed


@pytest.mark.parametrize(("labels", "is_cause"), [({"service": "web"}, False), ({}, True)])
def test_with_no_calls_known_what_moves_along_is_a_cause_only_of_a_general_alert(labels, is_cause):
    weighing = weigh(subject(labels, AT), [accused("mailer", "slow", link="correlated")])

    assert (len(weighing.causes), len(weighing.leads)) == (is_cause, not is_cause)


async def test_a_new_look_replaces_the_last_and_its_citations_still_resolve():
    earlier, later = accused("api", "crash", "proved"), accused("db", "down") | {"look": 1}
    state = {"subject": ALERT, "turn": {"number": 1, "kind": "second_look"}, "look": 1}
    state |= {"findings": [earlier, later], "dependencies": CALLS}

    findings = (await weigh_node(state, context_for({})))["findings"]["__overwrite__"]

    assert [(one["id"], one.get("superseded"), one["conclusive"]) for one in findings] == [
        ("test:db", None, False),
        ("test:api", True, False),
    ]
    report = from_findings(state | {"findings": findings}, settings_from({}))
    assert report["summary"] == "db has down. It began at 20:24 UTC."
