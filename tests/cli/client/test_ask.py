import json

import pytest

from domain.errors import BadInput

ANSWERABLE = "how do I rotate the TLS certificate?"
UNANSWERABLE = "why is revenue down in Portugal?"


def test_a_runbook_answers_with_its_citation_and_progress_stays_out_of_the_answer(tocsin, run):
    result = run("ask", *ANSWERABLE.split())

    incident = tocsin.get(result.stderr.split()[2])
    assert (incident["title"], incident["asked"]) == (ANSWERABLE, True)
    assert "certbot renew" in result.stdout
    assert f"[{incident['report']['citations'][0]}]" in result.stdout
    assert "finished assess" in result.stderr
    assert "finished assess" not in result.stdout


def test_a_question_that_nothing_answers_returns_once_it_waits_for_a_person(run):
    incident = json.loads(run("ask", UNANSWERABLE, "--json", "-l", "team=data").stdout)

    assert (incident["status"], incident["review"]["kind"]) == ("waiting", "unsupported")
    assert incident["labels"] == {"team": "data"}


def test_the_loop_follows_up_with_a_plus_and_goes_on_after_a_refusal(run):
    lines = ["+ too early", "", "help", f"+ {ANSWERABLE}", ANSWERABLE, "exit", "never asked"]

    result = run("ask", "--json", input="\n".join(lines), exit_code=2)

    vague, followed, fresh = map(json.loads, result.stdout.splitlines())
    assert "no question to follow up on" in result.stderr
    assert vague["report"]["question_back"]
    assert vague["id"] == followed["id"] != fresh["id"]
    assert "certbot renew" in followed["messages"][-1]["text"]


def test_a_follow_up_prints_only_its_answer(tocsin, run):
    incident_id = tocsin.settled(tocsin.open("Mail bounces"))["id"]

    result = run("incidents", "follow-up", incident_id, ANSWERABLE)

    assert result.stdout.startswith("Answer")
    assert "certbot renew" in result.stdout
    assert result.stderr.count("finished assess") == 1


@pytest.mark.parametrize(
    ("question", "advice"), [(" ", "empty"), ("x" * 4001, "4000"), ("caf\udce9", "UTF-8")]
)
def test_a_question_that_cannot_be_asked_is_refused(run, question, advice):
    with pytest.raises(BadInput, match=advice):
        run("ask", question)
