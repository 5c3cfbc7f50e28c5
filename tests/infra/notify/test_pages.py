"""PagerDuty and Teams, both played by a local server."""

import json
from hashlib import sha256
from urllib.parse import parse_qs, urlsplit

from tests.infra.notify.conftest import told


def page(*ids):
    return 200, json.dumps({"incidents": [{"id": one} for one in ids]}), {}


def test_the_note_goes_on_the_page_that_alertmanager_opens_a_moment_later(tocsin, receiver):
    receiver.queue("/pagerduty/incidents", page(), page("Q1PAGE"))
    alert = {"labels": {"alertname": "Paged", "to": "pagerduty"}}
    answer = tocsin.post("/v1/webhooks/alertmanager", groupKey="{}:{a}", alerts=[alert])
    incident_id = answer["alerts"][0]["incident_id"]

    [delivery] = told(tocsin, incident_id)

    [note] = receiver.sent("/pagerduty/incidents/Q1PAGE/notes")
    assert (delivery["status"], delivery["attempts"]) == ("delivered", 2)
    assert note.json["note"]["content"].startswith("Tocsin: No cause was found.")
    assert note.json["note"]["content"].endswith(f"example.com/incidents/{incident_id}")
    assert (note.headers["authorization"], note.headers["from"]) == (
        "Token token=pd-key",
        "bot@example.com",
    )
    search = next(one for one in receiver.requests if "incident_key" in one.path)
    assert parse_qs(urlsplit(search.path).query)["incident_key"] == [sha256(b"{}:{a}").hexdigest()]


def test_an_incident_that_paged_nobody_says_why_it_has_no_note(tocsin):
    [delivery] = told(tocsin, tocsin.open("Unpaged", labels={"to": "pagerduty"}))
    assert (delivery["status"], delivery["attempts"]) == ("failed", 1)
    assert "no dedup key" in delivery["error"]


def test_teams_gets_a_card_in_which_the_title_stays_text(tocsin, receiver):
    title = "[click](https://evil.example) " + "é" * 900
    told(tocsin, incident_id := tocsin.open(title, labels={"to": "teams"}))

    [message] = receiver.sent("/teams", incident_id)
    [attachment] = message.json["attachments"]
    card = attachment["content"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert {block["type"] for block in card["body"]} == {"RichTextBlock"}
    assert "[click](https://evil.example)" in card["body"][0]["inlines"][0]["text"]
    assert card["actions"][0]["url"].endswith(incident_id)
    assert len(message.body) < 28_000
