import pytest

from evidence.history.past_causes import recalled, terms_of

CRASH = "Crash | alertname=CrashLoop | job=kube-state-metrics | namespace=shop"


def trouble(text):
    title, *labels = text.split(" | ")
    return {"title": title, "labels": dict(label.split("=") for label in labels)}


def cause(text, said="A pool leaked", incident_id="OLD", at="2026-01-01T00:00:00.000Z"):
    fields = {"incident_id": incident_id, "cause": said, "mistaken_for": None, "by": "dana"}
    return {**trouble(text), **fields, "at": at}


def subject(text):
    return {**trouble(text), "incident_id": "NEW"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Checkout is slow", "Checkout is slow"),
        ("Disk 91% full on db-1", "Disk 97% full on db-2"),
        ("p99 is 4s | alertname=Slow | service=cart", "Over SLO | alertname=Slow | service=cart"),
        ("Latency high | service=checkout", "Checkout latency is high again | app=Checkout"),
        ("HighLatency | service=checkout", "why is checkout latency up?"),
        ("Payment errors spiking | service=pay", "Spike in payment errors | service=pay"),
        ("Errors | service=pay | environment=production", "Errors | service=pay | env=prod"),
        (f"{CRASH} | pod=api-7d9f8c6b5-x2x4z", f"{CRASH} | pod=api-5c6b7d9f8-q9q7w"),
        ("Checkout down | service=checkout", "Checkout down | service=checkout"),
        ("支払いが遅い", "支払いが遅い"),
        ("🔥", "🔥"),
        ("High", "High"),
    ],
)
def test_a_cause_comes_back_for_similar_trouble(old, new):
    assert set(terms_of(**trouble(old))) & set(terms_of(**trouble(new)))
    assert len(recalled(subject(new), [cause(old)])) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Checkout is slow", "Certificate expires soon"),
        ("Checkout is slow", "Search is slow"),
        ("Latency high | service=checkout", "Latency high | service=search"),
        ("Latency high | service=checkout", "why is search latency up?"),
        ("Crash | alertname=CrashLoop | app=cart", "Crash | alertname=CrashLoop | app=mail"),
        ("Checkout disk full | service=checkout", "Checkout is slow | service=checkout"),
        ("Errors | service=pay | env=staging", "Errors | service=pay | env=prod"),
        ("Errors | app=api | exported_namespace=a", "Errors | app=api | kube_namespace=b"),
        ("Errors | app=api | team=a", "Errors | app=api | team=b"),
        (f"{CRASH} | pod=api-0", f"{CRASH} | pod=mail-0"),
        (CRASH, f"{CRASH} | pod=mail-0"),
        ("Rows missing | table=orders", "Rows missing | table=refunds"),
        ("High CPU alert", "High memory alert"),
        ("🔥", "💧"),
    ],
)
def test_a_cause_stays_away_from_other_trouble(old, new):
    assert recalled(subject(new), [cause(old)]) == []


def test_the_closest_comes_first_and_a_repeated_cause_is_told_once():
    causes = [
        cause("Slow", "A test run", "A", "2026-03-01T00:00:00.000Z"),
        cause("Slow | env=prod", "A pool leaked", "B", "2026-01-01T00:00:00.000Z"),
        cause("Slow | env=prod", "a pool leaked.", "C", "2026-02-01T00:00:00.000Z"),
        cause("Slow | env=prod", "Its own", "NEW"),
    ]

    found = [finding["data"] for finding in recalled(subject("Slow | env=prod"), causes)]

    assert [(data["incident_id"], data["times"]) for data in found] == [("C", 2), ("A", 1)]


def test_a_name_that_many_places_use_still_finds_its_own_places_cause():
    here, there = (terms_of(**trouble(f"Errors | app=api | namespace={name}")) for name in "ab")
    assert set(here) - set(there)
