"""Situations that a ranking gets wrong, and what must never change an answer."""

import json
import random
import re

import pytest

from diagnosis.scoring import weigh
from domain.clock import stamp_of_seconds
from evidence.findings import dependency, finding, one_of_its_calls
from graphs.summary import from_findings
from infra.settings import settings_from
from tests.evidence.support import subject

AT = 1_780_000_000
HOME, AWAY = {"namespace": "shop"}, {"namespace": "billing"}
ALERT = subject({"service": "web", "env": "prod", **HOME}, AT) | {"title": "Error rate is high"}
CALLS = [dependency("web", "cart"), dependency("cart", "store"), dependency("web", "search")]


def ago(seconds):
    return stamp_of_seconds(AT - seconds)


def claim(component, kind, strength="likely", source="logs", since=200, **more):
    said = {"component": component, "kind": kind, "strength": strength, "since": ago(since), **more}
    name = f"{component}-{kind}-{since}-{more.get('place', {}).get('namespace')}"
    return finding(source, name, "fault", f"{component} has {kind}.", {}, claim=said)


def well(component, respect, **more):
    health = [{"component": component, "respect": respect, **more}]
    return finding("cluster", component, "clean", "", {}, healthy=health)


def unreached(server, *callers):
    return claim(server, "down", hearsay=True, witnesses=list(callers))


def proof(component, kind, **more):
    return claim(component, kind, "proved", "cluster", **{"link": "traced", "extent": "all"} | more)


REFUSED = {"kind": "down", "peers": []}
# The findings, and the component, kind and basis of the diagnosis.
CASES = {
    "a server that nobody vouches for": ([unreached("store", "cart")], "store down likely"),
    "a server that serves others": (
        [unreached("store", "cart"), well("store", "serving")],
        "cart wrong_address likely",
    ),
    "a server that merely runs": ([unreached("store", "cart"), well("store", "running")], None),
    "a server that ran until then": (
        [unreached("store", "cart"), well("store", "running", at=ago(201))],
        "store down likely",
    ),
    "two callers outweigh a probe": (
        [unreached("store", "cart", "search"), well("store", "running")],
        "store down likely",
    ),
    "two callers that each say so": (
        [
            unreached("store", "cart"),
            claim("store", "down", since=190, hearsay=True, witnesses=["search"]),
            well("store", "serving"),
        ],
        "store down likely",
    ),
    "a crash of a call to something unseen": (
        [proof("web", "crash", link="named", failed_call=REFUSED)],
        "web crash likely",
    ),
    "errors that ended before the symptom": (
        [claim("store", "errors", since=1500, until=ago(1200)), claim("cart", "errors")],
        "cart errors likely",
    ),
    "a restart that healed": (
        [
            proof("web", "oom", link="named", extent="part", since=240, until=ago(240)),
            claim("store", "connections", hearsay=True, witnesses=["cart"]),
            claim("cart", "errors"),
        ],
        "store connections likely",
    ),
    "a dependency shows why": (
        [
            claim("web", "errors", count=900),
            claim("web", "errors", source="traces", link="traced"),
            claim("store", "lock", source="databases"),
        ],
        "store lock likely",
    ),
    "a victim of something unseen": ([claim("web", "errors", failed_call=REFUSED)], None),
    "a victim of something named but unseen": (
        [proof("cart", "crash", is_symptom=True), unreached("store", "cart")],
        "store down likely",
    ),
    "a weak finding of last month": (
        [
            claim("store", "connections"),
            claim("cart", "errors"),
            claim("cart", "probe_timing", "weak", "cluster", since=2_600_000, link="traced"),
        ],
        "store connections likely",
    ),
    "two equal proofs": ([proof("cart", "oom"), proof("search", "image_missing")], None),
    "a proof that no call leads to": ([proof("store", "oom", link="reached")], "store oom likely"),
    "a caller's failed call leads to it": (
        [proof("store", "oom", link="reached"), unreached("store", "cart")],
        "store oom proved",
    ),
    "slow all day": (
        [
            claim("search", "slow", source="traces", since=40_000, link="traced"),
            claim("cart", "errors"),
        ],
        "cart errors likely",
    ),
    "another signal": (
        [
            claim("search", "slow", source="traces", link="traced", signals=["latency"], share=1),
            claim("cart", "errors"),
        ],
        "cart errors likely",
    ),
    "another spelling": (
        [proof("cart-service", "oom", link="reached"), claim("cart", "errors", link="traced")],
        "cart-service oom proved",
    ),
    "another environment": ([proof("cart", "oom", place={"env": "staging", **HOME})], None),
    "another namespace": ([claim("store", "oom", "proved", place=AWAY)], None),
}


def verdict(findings, edges=CALLS, alert=ALERT):
    weighing = weigh(alert, findings, edges)
    if not weighing.causes:
        return None
    return "{component} {kind} ".format(**weighing.causes[0].claim) + weighing.basis


@pytest.mark.parametrize(("findings", "wanted"), CASES.values(), ids=CASES)
def test_who_is_blamed(findings, wanted):
    assert verdict(findings) == wanted


@pytest.mark.parametrize(("findings", "wanted"), CASES.values(), ids=CASES)
def test_no_name_order_bystander_or_namesake_changes_it(findings, wanted):
    for seed in range(20):
        chance = random.Random(seed)
        kinds = ("oom", "crash", "errors", "down", "lock")
        others = [
            claim(f"other{n}", chance.choice(kinds), chance.choice(("weak", "likely", "proved")))
            for n in range(chance.randrange(4))
        ]
        others += [
            claim(name, chance.choice(kinds), "proved", "cluster", place=AWAY)
            for name in chance.sample(("web", "cart", "store", "search"), chance.randrange(3))
        ]
        everything = [*findings, *others], [*CALLS, dependency("other0", "other1")]
        text = json.dumps([*(chance.sample(one, len(one)) for one in everything), ALERT, wanted])
        for name in ("web", "cart", "store", "search"):
            text = re.sub(rf"\b{name}\b", "".join(chance.choices("abcdefgh", k=9)), text)
        *renamed, expected = json.loads(text)

        assert verdict(*renamed) == expected, seed


@pytest.mark.parametrize(("findings", "wanted"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("callee", ["web", "store"])
def test_no_call_back_changes_it(findings, wanted, callee):
    assert verdict(findings, [*CALLS, dependency("store", callee)]) == wanted


def test_an_edge_leads_into_another_namespace_and_the_diagnosis_says_where():
    edges = [dependency("web", "redis", places=(HOME, AWAY))]
    findings = [claim("redis", "oom", place=AWAY), claim("redis", "crash", place=HOME)]
    state = {"subject": ALERT, "findings": findings, "dependencies": edges}

    diagnosis = from_findings(state, settings_from({}))["diagnosis"]

    assert (diagnosis["kind"], diagnosis["place"]) == ("oom", {"env": "prod", **AWAY})


def test_two_workloads_that_one_source_knows_are_not_one_for_a_like_name():
    findings = [claim("cart-service", "oom", source="cluster"), well("cart", "running")]

    assert verdict(findings) is None


def test_any_label_that_names_a_known_thing_ties_the_alert_to_it():
    def blamed(**labels):
        return verdict([claim("store", "lock")], alert=subject({"job": "haproxy", **labels}, AT))

    assert blamed(proxy="cart") == blamed(server="cart:8080") == "store lock likely"
    assert blamed(team="cart") is None


def test_a_report_keeps_each_score_and_says_why_the_rest_lost():
    def report_on(name):
        state = {"subject": ALERT, "findings": CASES[name][0], "dependencies": CALLS}
        return from_findings(state, settings_from({}))

    scored = report_on("a weak finding of last month")["hypotheses"]

    assert [one["verdict"].split(":")[0] for one in scored] == [
        "Likely",
        "Lost",
        "A victim of store (out of connections).",
    ]
    assert all(
        one["score"] == pytest.approx(sum(one["features"].values()), abs=0.03) for one in scored
    )
    assert re.match(
        r"2 .*faults .* has \w+\. .* has \w+\.$", report_on("two equal proofs")["summary"]
    )


def broke(component, kind="crash", **more):
    return claim(component, kind, source="metrics", link="correlated", **more)


@pytest.mark.parametrize(
    ("others", "calls", "blamed"),
    [
        ([broke("tax")], [], "tax"),
        ([broke("tax", since=400)], [], None),
        ([broke("tax"), broke("mail")], [], None),
        ([broke("gateway", "errors")], [], None),
        ([broke("tax", failed_call=REFUSED)], [], None),
        ([broke("tax", "disk_full")], [], None),
        ([broke("tax")], CALLS, None),
        ([broke("tax"), claim("cart", "down")], [one_of_its_calls("web", "cart")], "cart"),
    ],
    ids=["alone", "earlier", "two", "a symptom", "a victim", "not gone", "known calls", "a callee"],
)
def test_a_failed_call_that_names_nobody_leads_to_what_broke_with_it(others, calls, blamed):
    weighing = weigh(ALERT, [claim("web", "errors", failed_call=REFUSED), *others], calls)

    assert next((one.claim["component"] for one in weighing.causes), None) == blamed


@pytest.mark.parametrize(
    ("title", "wanted"),
    [
        ("Certificate expires soon", None),
        ("Disk is almost full", None),
        ("Something is odd", "store down likely"),
    ],
)
def test_a_lost_dependency_explains_no_full_disk_or_old_certificate(title, wanted):
    assert verdict([unreached("store", "cart")], alert=ALERT | {"title": title}) == wanted
