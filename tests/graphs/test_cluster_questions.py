"""Plain questions and follow-ups about a cluster, put to the whole graph in this process."""

import json

import pytest

from evidence.bundle import Bundle
from evidence.sources import Sources
from graphs.context import OfflineContext
from graphs.fork_state import seed_from
from graphs.investigation import build_graph
from infra.models import Models
from infra.models.ledger import Allowance, MemoryLedger
from infra.settings import settings_from
from tests.evidence.kubernetes.lab import container, waiting
from tests.evidence.kubernetes.sketch import Sketch
from tests.evidence.support import subject

GRAPH, SETTINGS = build_graph(), settings_from({})
NO_IMAGE = waiting("ImagePullBackOff", 'Back-off pulling image "app:2": manifest unknown')


def sketch(folder, *, is_mended=False):
    (folder / "cluster").mkdir(exist_ok=True)
    cluster = Sketch(folder / "cluster")
    for name in ("frontend", "mailer", "api", "vault"):
        cluster.run(name)
    cluster.service("backend")
    cluster.workload("backend", replicas=0)
    rule = {"podSelector": {"matchLabels": {"app": "vault"}}, "policyTypes": ["Ingress"]}
    cluster.add("NetworkPolicy", "closed", spec=rule)
    cluster.service("cart")
    new = container(image="app:2")
    cart = cluster.workload("cart", new)
    cluster.revision(cart, 1, container(), 9000)
    revision = cluster.revision(cart, 2, new, 200)
    revision["spec"]["replicas"] = 1
    cluster.pod(revision, None if is_mended else NO_IMAGE, age=200)
    path = {"backend": {"service": {"name": "backend", "port": {"number": 8080}}}}
    rules = [{"host": "shop.example.com", "http": {"paths": [path]}}]
    cluster.add("Ingress", "public", spec={"rules": rules})
    cluster.namespace = "namespace-78a"
    cluster.run("ledger", NO_IMAGE)
    cluster.run("frontend")
    cluster.namespace = "app-12"
    cluster.pod(cluster.workload("api-checker", kind="Job"), NO_IMAGE)
    bare = cluster.pod(cluster.workload("spare", kind="Job"), NO_IMAGE)["metadata"]
    bare |= {"name": "report-maker", "ownerReferences": []}
    return cluster


@pytest.fixture
async def folder(tmp_path):
    await sketch(tmp_path).blamed(service="cart")
    return tmp_path


async def turn(folder, state):
    ledger = MemoryLedger(SETTINGS.budget, Allowance.of_a_day(SETTINGS.budget))
    sources = Sources(SETTINGS, bundle=Bundle(folder))
    context = OfflineContext(SETTINGS, sources, lambda *_: None, ledger, Models(SETTINGS))
    first = {"turn": {"number": 0, "kind": "open"}, "effects": False, "forced_route": "none"}
    return await GRAPH.ainvoke(first | state, context=context)


async def ask(folder, question, **fields):
    about = subject({}) | {"title": question, "asked": True, "alerts": []} | fields
    return await turn(folder, {"subject": about})


async def alerted(folder):
    about = subject({"namespace": "shop", "service": "cart"}) | {"title": "CartDown"}
    return await turn(folder, {"subject": about})


async def then(folder, state, kind, **fields):
    following = {"number": state["turn"]["number"] + 1, "kind": kind, "by": "dana", **fields}
    return await turn(folder, state | {"turn": following})


async def reply(folder, state, text, **fields):
    return (await then(folder, state, "message", text=text, **fields))["messages"][-1]["text"]


@pytest.mark.parametrize(
    ("question", "about", "blamed"),
    [
        (
            "What is the issue with job api-checker in namespace app-12",
            "job api-checker in app-12",
            "api-checker",
        ),
        ("why is api-checker failing?", "job api-checker in app-12", "api-checker"),
        ("what's wrong with pod report-maker?", "pod report-maker in app-12", "report-maker"),
        ("why is pod/cart-r2-0 not ready -n shop", "pod cart-r2-0 in shop", "cart"),
        ("the report pod in app-12 won't start", "pod report-maker in app-12", "report-maker"),
        ("https://shop.example.com/api/cart gives 503", "ingress public in shop", "backend"),
        ("anything broken in namespace-78a?", "namespace namespace-78a", "ledger"),
        ("Why can't frontend connect to backend?", "frontend in shop", "backend"),
        ("backend is unreachable from frontend", "frontend in shop", "backend"),
        ("why can't mailer reach vault?", "mailer in shop", "vault"),
        ("why can't mailer in namespace shop reach ledger?", "mailer in shop", "ledger"),
        ("is the api in app-12 ok?", "job api-checker in app-12", "api-checker"),
        ("are mailer and cart ok?", "mailer in shop", None),
        ("what is wrong with job api-tester in namespace shop?", "api-tester in shop", None),
        ("what is wrong with cart in namespace app-13?", "cart in app-13", None),
    ],
)
async def test_a_question_finds_its_subject_and_says_which(folder, question, about, blamed):
    report = (await ask(folder, question))["report"]
    assert report["summary"].startswith(f"On {about}: ")
    assert (report["diagnosis"] or {}).get("component") == blamed


async def test_a_question_about_no_thing_in_particular_is_about_the_whole_cluster(folder):
    state = await ask(folder, "which pods are failing?")
    assert state["report"]["summary"].startswith("On the whole cluster: ")
    assert {"cart", "ledger"} <= {
        f["claim"]["component"] for f in state["findings"] if "claim" in f
    }


async def test_each_of_two_things_is_answered_for(folder):
    mailer, cart = (await ask(folder, "are mailer and cart ok?"))["report"]["summary"].split(
        "On cart"
    )
    assert ("healthy" in mailer, "healthy" in cart, "app:2" in cart) == (True, False, True)


async def test_what_does_not_exist_is_not_called_healthy(folder):
    summary = (await ask(folder, "is pod api-tester in namespace shop ok?"))["report"]["summary"]
    assert "has no workload or Service api-tester" in summary
    assert "healthy" not in summary


@pytest.mark.parametrize(
    "question",
    [
        "are mailer and ledger ok?",
        "why can't mailer reach ledger?",
        "is ledger still broken?",
        "what is wrong with pod ledger-0 in namespace namespace-78a",
    ],
)
async def test_no_new_look_leaves_the_askers_limit(folder, question):
    state, limit = await alerted(folder), [{"namespace": "shop"}]
    for given in (None, limit):
        opened = await ask(folder, question, **({"limit": given} if given else {}))
        followed = await then(folder, state, "message", text=question, limit=given)
        for one in (opened, followed):
            assert ("ledger" in json.dumps(one.get("findings", [])).replace(question, "")) == (
                given is None
            )


@pytest.mark.parametrize("text", ["is cart down now?", "still broken?", "check again"])
async def test_a_follow_up_about_now_looks_again(folder, text):
    state = await alerted(folder)
    assert "app:2" in (told := await reply(folder, state, text))
    assert "still firing" in told
    await sketch(folder, is_mended=True).blamed(service="cart")
    state["subject"]["firing_count"] = 0
    told = await reply(folder, state, text)
    assert ("looks healthy" in told, "has resolved" in told) == (True, True)


async def test_what_is_replayed_says_as_of_when(folder):
    assert "As of " in await reply(folder, await alerted(folder), "why?")


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("what changed?", "cart was rolled out"),
        ("who deployed it?", "Who made it was not recorded"),
        ("how do I roll back?", "rollout undo"),
    ],
)
async def test_a_question_about_the_change_is_answered(folder, text, told):
    assert told in (answer := await reply(folder, await alerted(folder), text))
    assert "answers this question" not in answer


async def test_no_escalation_is_recorded_when_nobody_is_asked(folder):
    after = await then(folder, await alerted(folder), "message", text="who owns the zeppelin?")
    assert "answers this question" in after["messages"][-1]["text"]
    assert "human" not in [one["route"] for one in after["decisions"]]


@pytest.mark.parametrize("kind", ["reassess", "second_look"])
async def test_a_correction_outlives_a_new_look(folder, kind):
    state = await alerted(folder)
    state["report"] |= {"summary": "The mirror is down.", "cause": "Mirror", "edited_by": "dana"}
    assert (await reply(folder, state, "why?")).startswith("The mirror is down.")
    await sketch(folder, is_mended=True).blamed(service="cart")
    after = await then(folder, state, kind)
    assert [after["report"][n] for n in ("summary", "edited_by")] == ["The mirror is down.", "dana"]
    assert "No cause was found" in after["messages"][-1]["text"]


async def test_a_report_that_is_kept_cites_what_it_was_written_from(folder):
    state = await alerted(folder)
    first = state["report"]["citations"][0]
    next(one for one in state["findings"] if one["id"] == first)["summary"] = "37 errors"
    after = await then(folder, state, "second_look")
    summaries = {one["id"]: one["summary"] for one in after["findings"]}
    assert summaries[after["report"]["citations"][0]] == "37 errors" != summaries[first]


@pytest.mark.parametrize("after", [None, "assess"])
async def test_a_fork_from_a_turn_that_proposes_again_is_routed_anew(folder, after):
    state = await alerted(folder) | {"turn": {"number": 1, "kind": "propose_again", "text": "a"}}
    seed = seed_from(SETTINGS, state, after, {"route": "strong"}, effects=False)
    assert (seed["after"], seed["values"]["turn"]["kind"]) == ("weigh", "open")
