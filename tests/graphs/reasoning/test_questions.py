import pytest

from testsupport.model_server import answer
from testsupport.reasoning import PROOF, RUNBOOK, SUSPECT, Lookup, incident


@pytest.fixture
def runbooks(tmp_path):
    (tmp_path / "certificates.md").write_text(
        "---\naction: renew\n---\n# Rotate the TLS certificate\n\n"
        "## Steps\n\n1. Run certbot renew.\n2. Reload nginx.\n"
    )
    (tmp_path / "disk.md").write_text("# Disk is full\n\nDelete old logs.\n")
    return {"dir": tmp_path}


@pytest.mark.parametrize("models", [{"models": {}}, {}], ids=["no model", "models"])
@pytest.mark.parametrize("text", ["help", "It's broken!", "something is wrong, any ideas?", "???"])
async def test_a_vague_question_gets_a_question_back(worker, server, models, text):
    outcome = await worker(**models).reason(incident(findings=[], asked=text))

    assert outcome.report["question_back"].endswith("?")
    assert (outcome["needs_human"], server.requests) == (None, [])


@pytest.mark.parametrize("text", ["why is revenue down?", "db down", "为什么收入下降"])
async def test_a_question_that_nothing_answers_is_handed_to_a_person(worker, text):
    outcome = await worker(models={}).reason(incident(findings=[], asked=text))

    assert outcome["needs_human"]
    assert outcome.report["cause"] is None
    assert "question_back" not in outcome.report


async def test_such_a_question_starts_with_tools_and_a_guess_is_not_an_answer(worker, server):
    server.queue(answer(summary="Probably the season."))
    outcome = await worker([Lookup()]).reason(incident("low", [], asked="why is revenue down?"))

    assert [(request.model, request.tools) for request in server.requests] == [
        ("strong", ["lookup"])
    ]
    assert outcome["needs_human"]
    assert "season" not in outcome.report["summary"]


async def test_a_model_may_ask_back(worker, server):
    server.queue(answer(cause="A guess.", question_back="Which region?", confidence="low"))
    outcome = await worker().reason(incident(findings=[], asked="why is revenue down?"))

    assert (outcome.report["question_back"], outcome.report["cause"]) == ("Which region?", None)
    assert outcome["needs_human"] is None


async def test_a_question_that_a_runbook_answers_gets_that_answer(worker, runbooks):
    state = {"findings": [RUNBOOK], "asked": "how do I drain a node?"}
    plain = await worker(models={}, runbooks=runbooks).reason(incident(**state))

    assert (plain.report["summary"], plain.report["citations"]) == (RUNBOOK["summary"], ["rb-1"])
    assert plain["needs_human"] is None
    assert (await worker(runbooks=runbooks).reason(incident(**state)))["route"] == "cheap"


async def test_a_follow_up_finds_a_runbook_of_its_own(worker, runbooks):
    one = worker(models={}, runbooks=runbooks)
    first = await one.reason(incident(findings=[SUSPECT]))
    outcome = await one.follow_up(first, "How do I rotate the TLS certificate?")

    found = outcome["findings"][-1]
    assert "certbot renew" in outcome.report["summary"]
    assert outcome.report["citations"] == [found["id"]]
    assert "action" not in found["data"]
    assert (await one.follow_up(first, None)).report == first.report


@pytest.mark.parametrize(
    ("question", "cited", "answered"),
    [
        ("what was the latency of checkout?", ["svc-1"], True),
        ("why?", ["wh-1"], True),
        ("whats the root cause", ["wh-1"], True),
        ("wtf happened, tldr pls", ["wh-1"], True),
        ("who deployed the billing service?", ["wh-1"], False),
    ],
)
async def test_with_no_model_a_follow_up_is_answered_from_the_findings_or_not_at_all(
    worker, question, cited, answered
):
    one = worker(models={})
    outcome = await one.follow_up(await one.reason(incident(findings=[PROOF, SUSPECT])), question)

    assert outcome.report["citations"] == cited
    assert (outcome["needs_human"] is None) == answered


async def test_a_follow_up_sees_the_earlier_report_and_only_recent_history(worker, server):
    one = worker()
    server.queue(answer(summary="The pool ran dry."))
    first = await one.reason(incident())
    history = [
        {"id": str(n), "role": "user", "text": f"remark {n}. " + "and so on " * 300, "at": ""}
        for n in range(50)
    ]
    await one.follow_up(first, "Is the pool still dry?", messages=history)

    request = server.requests[1]
    for text in ("The pool ran dry.", "remark 49.", "Is the pool still dry?"):
        assert text in request.text
    assert "remark 40." not in request.text
    assert request.input_tokens < 1200
