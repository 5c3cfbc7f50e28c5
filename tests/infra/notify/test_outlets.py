"""No secret that comes with an alert is stored, served or sent on."""

import pytest

from tests.infra.notify.conftest import told
from tests.test_secrets import leaky_texts


@pytest.mark.parametrize(("seed", "to"), enumerate(["signed", "bot", "teams"]))
def test_no_outlet_tells_of_an_alerts_secrets(tocsin, receiver, seed, to):
    texts, secrets = zip(*leaky_texts(seed), strict=True)
    labels = {f"note{n}": text for n, text in enumerate(texts[:40])}
    labels |= {"to": to, "db_password": secrets[0], "owner": "ana@example.com"}
    notes = {"summary": texts[seed], "description": "\n".join(texts)}
    notes["runbook_url"] = f"https://ann:{secrets[1]}@wiki.example/a?token={secrets[2]}"
    alerts = [{"labels": labels | {"alertname": f"Leaky{seed}"}, "annotations": notes}]
    tocsin.http.post("/api/v2/alerts", json=alerts).raise_for_status()
    [found] = tocsin.http.get("/v1/incidents", params={"q": f"Leaky{seed}"}).json()["items"]
    told(tocsin, incident_id := found["id"])

    parts = ("", "/checkpoints", "/postmortem")
    paths = [f"/incidents/{incident_id}", *(f"/v1/incidents/{incident_id}{p}" for p in parts)]
    outlets = {path: tocsin.http.get(path).raise_for_status().text for path in paths}
    outlets["sent"] = str([request.body for request in receiver.requests])

    assert incident_id in outlets["sent"]
    assert [name for name, text in outlets.items() if any(s[3:] in text for s in secrets)] == []
    assert found["labels"]["owner"] == "ana@example.com"
