import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.client import Client, Unreachable
from domain.errors import BadInput, Conflict, NotFound, TocsinError
from tests.cli.client.conftest import TOKEN
from testsupport.forks import TOCSIN
from testsupport.waiting import free_port, wait_for


@pytest.fixture
def waiting(tocsin):
    return tocsin.settled(tocsin.open(labels={"fix": "scale"}), "waiting")


def test_list_filters_and_pages(tocsin, run):
    ids = [tocsin.open(f"Queue {n} backs up", labels={"team": "a=b"}) for n in range(103)]

    listed = run("incidents", "list", "-l", "team=a=b", "-n", "102", "--json").stdout
    table = run("incidents", "list", "backs", "-n", "2").stdout.splitlines()

    assert [incident["id"] for incident in json.loads(listed)["items"]] == sorted(ids)[:0:-1]
    assert [line.split()[0] for line in table] == ["ID", *sorted(ids)[:-3:-1]]
    assert run("incidents", "list", "nothinglikeit").stdout == ""


def test_show_prints_the_exact_action_and_a_command_that_decides_it(tocsin, run, waiting):
    shown = run("incidents", "show", waiting["id"]).stdout
    assert waiting["review"]["action"]["target"] in shown
    assert '{"replicas": 2}' in shown
    [approve] = [line for line in shown.splitlines() if line.startswith("tocsin incidents approve")]
    assert approve.endswith(f" --url {tocsin.url}")

    run(*approve.split()[1:], "-m", "go")
    run(*approve.split()[1:])

    assert tocsin.settled(waiting["id"])["actions"][0]["status"] == "succeeded"
    assert "approve by dana" in run("incidents", "show", waiting["id"]).stdout
    with pytest.raises(Conflict, match="closed: approve, by dana"):
        run("incidents", "reject", waiting["id"], "--review", waiting["review"]["id"])
    with pytest.raises(Conflict, match="completed, not waiting"):
        run("incidents", "reject", waiting["id"])


def test_an_approval_that_names_no_review_does_not_answer_a_changed_question(
    tocsin, run, waiting, receiver, monkeypatch
):
    monkeypatch.setattr(receiver, "reply", lambda call: 504)
    run("incidents", "approve", waiting["id"])
    review = tocsin.settled(waiting["id"], "waiting")["review"]
    for words in (["approve"], ["approve", "--yes"], ["edit", "--arguments", '{"replicas": 3}']):
        with pytest.raises(Conflict, match=f"--review {review['id']}"):
            run("incidents", *words, waiting["id"])
    run("incidents", "reject", waiting["id"])
    assert tocsin.settled(waiting["id"])["actions"][0]["tries"] == 1


def test_edit_mends_the_report_and_runs_the_action_with_other_arguments(tocsin, run, waiting):
    with pytest.raises(BadInput, match="replicas"):
        run("incidents", "edit", waiting["id"], "--arguments", '{"replicas": "many"}')

    changes = ("--arguments", '{"replicas": 5}', "--cause", "Load", "--step", "Wait")
    run("incidents", "edit", waiting["id"], *changes)

    incident = tocsin.settled(waiting["id"])
    assert incident["actions"][0]["arguments"] == {"replicas": 5}
    assert (incident["report"]["cause"], incident["report"]["steps"]) == ("Load", ["Wait"])


def test_request_info_comes_back_with_an_answer_and_a_new_review(tocsin, run, waiting):
    run("incidents", "request-info", waiting["id"], "how do I rotate the TLS certificate?")

    watched = run("incidents", "watch", waiting["id"], "--until-waiting").stdout

    review = tocsin.get(waiting["id"])["review"]
    assert review["id"] != waiting["review"]["id"]
    assert f"--review {review['id']}" in watched
    assert "certbot renew" in watched


def test_cancel_retry_and_resolve(tocsin, run, waiting):
    run("incidents", "cancel", waiting["id"])
    assert "cancelled" in run("incidents", "watch", waiting["id"], exit_code=1).stdout

    run("incidents", "retry", waiting["id"])
    run("incidents", "resolve", waiting["id"])

    incident = tocsin.until(waiting["id"], lambda found: found["status"] == "completed")
    assert incident["alert_status"] == "resolved"


def test_show_prints_a_command_that_sends_a_failed_notification_again(tocsin, run, receiver):
    answers = [410]
    receiver.reply = lambda call: answers.pop() if call.path == "/chat" and answers else 200
    incident_id = tocsin.open("Mail bounces", labels={"tell": "chat"})
    tocsin.until(incident_id, lambda one: [d["status"] for d in one["deliveries"]] == ["failed"])
    resend = run("incidents", "show", incident_id).stdout.splitlines()[-1].split()[1:]

    run(*resend)

    tocsin.until(incident_id, lambda one: one["deliveries"][0]["status"] == "delivered")
    with pytest.raises(Conflict, match="no notification"):
        run(*resend)


def test_a_checkpoint_from_history_can_be_forked(tocsin, run):
    original = tocsin.settled(tocsin.open(severity="low"))
    rows = [
        line.split() for line in run("incidents", "history", original["id"]).stdout.splitlines()
    ]
    checkpoint = next(row[0] for row in rows if {"assess", "assess,"} & {*row})

    changes = ("--severity", "high", "-l", "a=b", "--changes", '{"title": "What if"}')
    forked = run("incidents", "fork", original["id"], "--checkpoint", checkpoint, *changes)

    fork = tocsin.settled(forked.stdout.strip())
    assert (fork["title"], fork["severity"], fork["labels"]) == ("What if", "high", {"a": "b"})
    assert fork["forked_from"] == {"incident_id": original["id"], "checkpoint_id": checkpoint}


def test_feedback_causes_and_forget(tocsin, run):
    incident_id = tocsin.settled(tocsin.open("Mail bounces"))["id"]
    run("incidents", "feedback", incident_id, exit_code=2)

    run("incidents", "feedback", incident_id, "--wrong", "--cause", "A blocklist")
    assert "Mail bounces: A blocklist (dana)" in run("incidents", "causes").stdout

    run("incidents", "forget", incident_id)
    assert json.loads(run("incidents", "causes", "--json").stdout) == {"items": []}


@pytest.mark.parametrize("words", [["list"], ["show", "ID"], ["watch", "ID"], ["causes"]])
def test_alert_text_is_neither_markup_nor_a_control_sequence(tocsin, run, words):
    text = "[bold]x[/nope] :fire: \x1b]0;owned\x07\x1b[2J\x9b31m\u202e\u2028y\rz"
    incident_id = tocsin.settled(tocsin.open(text, labels={"service": text}))["id"]
    run("incidents", "feedback", incident_id, "--wrong", "--cause", text)

    printed = run("incidents", *(incident_id if w == "ID" else w for w in words), color=True).stdout
    run("incidents", "forget", incident_id)

    assert "[bold]x[/nope] :fire:" in printed
    assert not set(printed) & set("\x1b\x07\x9b\u202e\u2028\r")


def test_refusals_say_what_to_do(tocsin, run):
    with pytest.raises(NotFound, match="no incident 'nothing'"):
        run("incidents", "watch", "nothing")
    with pytest.raises(BadInput, match="not an id"):
        run("incidents", "show", "..")
    with pytest.raises(TocsinError, match="TOCSIN_TOKEN"):
        run("incidents", "list", "--token", "wröng")
    with pytest.raises(BadInput, match="not a URL"):
        run("incidents", "list", "--url", "ftp://127.0.0.1")
    with pytest.raises(Unreachable, match="tocsin up") as raised:
        run("incidents", "list", "--url", f"http://dana:hunter22@127.0.0.1:{free_port()}")
    assert "hunter22" not in str(raised.value)


def test_the_address_comes_from_the_settings_and_a_refusal_is_one_line(tocsin, tmp_path):
    (tmp_path / "tocsin.toml").write_text(f'host = "0.0.0.0"\nport = {tocsin.port}')
    argv = [*TOCSIN, "incidents", "show", "nothing", "--token", TOKEN]

    done = subprocess.run(argv, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=60)

    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "tocsin: there is no incident 'nothing'; it may have expired\n"


def test_the_event_stream_outlasts_the_api_and_gives_each_event_once(tocsin, waiting):
    seen = []
    with Client(tocsin.url, TOKEN) as client, ThreadPoolExecutor() as threads:
        reading = threads.submit(lambda: [seen.append(e) for e in client.events(waiting["id"])])
        wait_for(lambda: seen and seen[-1].get("status") == "waiting", "the wait")
        tocsin.api.kill()
        tocsin.start_api()
        tocsin.decide(waiting, "reject")
        reading.result(60)

    assert [event["id"] for event in seen] == list(range(1, len(tocsin.events(waiting["id"])) + 1))
