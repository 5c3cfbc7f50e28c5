import pytest

from testsupport.model_server import ModelServer, answer
from testsupport.stack import Stack

ROLES = ("viewer", "approver", "admin")


def as_(role):
    return {"Authorization": f"Bearer secret-of-{role}"}


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory, model):
    tokens = [{"name": role, "secret": f"secret-of-{role}", "role": role} for role in ROLES]
    with Stack(tmp_path_factory.mktemp("memory")) as stack:
        stack.http.headers.update(as_("approver"))
        retention = {"confirmed_causes": "1h"}
        yield stack.start({"tokens": tokens, "models": model.models(), "retention": retention})


def investigated(tocsin, service, title="Requests time out"):
    return tocsin.settled(tocsin.open(title, severity="low", labels={"service": service}))


def judge(tocsin, incident, **feedback):
    return tocsin.post(f"/v1/incidents/{incident['id']}/feedback", **feedback)


def memories(incident):
    return [finding for finding in incident["findings"] if finding["source"] == "history"]


def kept(tocsin, **query):
    return tocsin.http.get("/v1/causes", params=query, headers=as_("viewer")).json()


def test_a_confirmed_cause_reaches_the_next_similar_incident_and_its_prompt(tocsin, model):
    first = investigated(tocsin, "cart")
    given = judge(tocsin, first, correct=False, cause="The pool leaked; password=hunter22")

    again, other = investigated(tocsin, "cart"), investigated(tocsin, "mail")

    assert tocsin.get(first["id"])["feedback"] == given
    assert (given["correct"], given["by"]) == (False, "approver")
    [finding] = memories(again)
    assert (finding["kind"], finding["conclusive"]) == ("guidance", False)
    assert finding["data"]["incident_id"] == first["id"]
    assert "The pool leaked" in finding["summary"]
    assert "hunter22" not in str(finding)
    assert any("The pool leaked" in request.text for request in model.requests)
    assert memories(other) == []


def test_later_feedback_replaces_the_cause_and_a_bare_wrong_withdraws_it(tocsin, model):
    judge(tocsin, investigated(tocsin, "search"), correct=True, cause="A cold cache")
    change = {"service": "search", "summary": "The cache was flushed"}
    tocsin.http.post("/v1/changes", json=change, headers=as_("admin")).raise_for_status()
    said = answer(summary="The cache is cold again.", cause="The cache is cold", cites_all=True)
    model.queue(said)
    incident = investigated(tocsin, "search")

    def remembered(**feedback):
        judge(tocsin, incident, **feedback)
        causes = [c for c in kept(tocsin)["items"] if c["incident_id"] == incident["id"]]
        return [(cause["cause"], cause["mistaken_for"]) for cause in causes]

    assert remembered(correct=True) == [("The cache is cold", None)]
    assert remembered(correct=False, cause="\x1b[32mA bad index\x1b[0m\0") == [
        ("A bad index", "The cache is cold")
    ]
    assert remembered(correct=False, cause="  ") == []


def test_a_cause_outlives_its_incident_and_only_an_admin_deletes_it(tocsin):
    incident = investigated(tocsin, "billing")
    judge(tocsin, incident, correct=False, cause="An expired certificate")
    redis, path = tocsin.redis.client, f"/v1/causes/{incident['id']}"
    redis.delete(*redis.keys(f"tocsin:incident:{incident['id']}*"))
    assert len(memories(investigated(tocsin, "billing"))) == 1

    answers = [tocsin.http.delete(path, headers=as_(role)) for role in (*ROLES, "admin")]

    assert [answer.status_code for answer in answers] == [403, 403, 204, 404]
    assert memories(investigated(tocsin, "billing")) == []
    assert not any(redis.zscore(key, incident["id"]) for key in redis.keys("tocsin:causes*"))


def test_every_key_of_a_cause_expires_and_a_cause_past_its_time_is_not_used(tocsin):
    incident, redis = investigated(tocsin, "ledger"), tocsin.redis.client
    judge(tocsin, incident, correct=True, cause="A slow disk")
    assert all(0 < redis.ttl(key) <= 3600 for key in redis.keys("tocsin:cause*"))

    for index in redis.keys("tocsin:causes*"):
        if confirmed := redis.zscore(index, incident["id"]):
            redis.zadd(index, {incident["id"]: confirmed - 3600_001})

    assert memories(investigated(tocsin, "ledger")) == []
    assert "A slow disk" not in str(kept(tocsin))


def test_pages_of_causes_leave_none_out(tocsin):
    for number in range(3):
        judge(tocsin, investigated(tocsin, f"shard-{number}"), correct=True, cause=f"Bug {number}")
    paged, page = [], kept(tocsin, limit=2)
    while paged.extend(page["items"]) or page["next_cursor"]:
        page = kept(tocsin, limit=2, cursor=page["next_cursor"])

    assert paged == kept(tocsin)["items"]
    assert [cause["cause"] for cause in paged[:3]] == ["Bug 2", "Bug 1", "Bug 0"]


def test_feedback_that_cannot_be_used_is_refused(tocsin, model):
    held = model.hold()
    path = f"/v1/incidents/{(incident_id := tocsin.open(severity='low'))}/feedback"

    def status(body, path=path, role="approver"):
        return tocsin.http.post(path, json=body, headers=as_(role)).status_code

    assert status({"correct": True}) == 409
    held.release()
    tocsin.settled(incident_id)
    assert status({"correct": True}, role="viewer") == 403
    assert status({"correct": True}, path="/v1/incidents/nothing/feedback") == 404
    wrong = [{}, {"correct": "no"}, {"correct": True, "cause": "x" * 4001}]
    assert [status(body) for body in wrong] == [422] * 3
    assert tocsin.get(incident_id)["feedback"] is None
