"""A team's token or group posts, sees and decides only within its labels."""

import json
import re

import pytest
from fastapi.routing import iter_route_contexts

from api.access import Admin, KeepsToLimit, Public, SelfChecked, Viewer
from api.dependencies import StoresDep
from domain.errors import BadSettings
from evidence.findings import finding
from infra.settings import settings_from
from tests.api.access.test_routes import calls

SHOP = {"namespace": "shop"}
HOLDERS = {
    "root": ("admin", {}),
    "sender": ("intake", {}),
    "shop": ("admin", SHOP),
    "shop-sender": ("intake", SHOP),
    "team": ("approver", {"team": "shop"}),
    "squad": ("viewer", {"squad": "shop"}),
    "wide": ("approver", {"kube_namespace": "~shop-.*", "environment": "prod"}),
}
TOKENS = [
    {"name": name, "secret": f"{name}-0123456789abcdef", "role": role, "match": match}
    for name, (role, match) in HOLDERS.items()
]
MCP = {"Accept": "application/json, text/event-stream"}


def by(name):
    return {"Authorization": f"Bearer {name}-0123456789abcdef"}


@pytest.fixture
def api(app_with):
    return app_with(tokens=TOKENS)


def post(api, name, title="Slow", **fields):
    return api.post("/v1/incidents", json={"title": title, **fields}, headers=by(name))


def opened(api, title, labels, name="root", **fields):
    return post(api, name, title, labels=labels, **fields).raise_for_status().json()["id"]


def read(api, incident_id, name="root"):
    return api.get(f"/v1/incidents/{incident_id}", headers=by(name)).json()


def titles(api, name, **query):
    page = api.get("/v1/incidents", params=query, headers=by(name)).json()
    return [one["title"] for one in page["items"]]


def confirm(api, incident_id, cause):
    api.post(f"/v1/incidents/{incident_id}/cancel", headers=by("root")).raise_for_status()
    verdict = {"correct": False, "cause": cause}
    api.post(f"/v1/incidents/{incident_id}/feedback", json=verdict, headers=by("root"))


def tool(api, name, called, **arguments):
    call = {"name": called, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    return api.post("/mcp", json=body, headers=by(name) | MCP).json()["result"]


def test_no_route_shows_or_touches_another_teams_incident(api):
    theirs = opened(api, "Payroll leaks", {"namespace": "hr", "service": "payroll"})
    ours = opened(api, "Cart is slow", SHOP)
    confirm(api, theirs, "payroll's disk")
    confirm(api, ours, "cart's disk")
    before, walked, shown = read(api, theirs), 0, set()
    for route in iter_route_contexts(api.app.routes):
        needs = list(calls(route.dependant)) if getattr(route, "dependant", None) else []
        if not needs or Public.dependency in needs or SelfChecked.dependency in needs:
            continue
        path = route.path_format.replace("{source}", "alertmanager")
        for method in route.methods:

            def ask(incident_id, path=path, method=method):
                url = re.sub(r"\{\w+\}", "x", path.replace("{incident_id}", incident_id))
                body = None if method == "GET" else {}
                return api.request(method, url, json=body, headers=by("shop"))

            answer, name, walked = ask(theirs), f"{method} {path}", walked + 1
            assert "payroll" not in answer.text.lower(), name
            if "{incident_id}" in path:
                assert answer.status_code == 404, name
                assert "is no incident" in answer.text, name
                assert method != "GET" or ask(ours).status_code == 200, name
            elif KeepsToLimit.dependency in needs:
                assert answer.status_code != 403, name
                shown |= {path} if "Cart is slow" in answer.text else set()
            elif not re.search("webhooks|alerts|enqueue", path):
                assert answer.status_code == 403, name
    assert walked > 30
    assert shown == {"/", "/v1/incidents", "/v1/causes"}
    assert read(api, theirs) == before


def test_a_new_route_is_closed_to_a_limited_caller_until_it_is_marked(api):
    @api.app.get("/v1/new")
    async def new(caller: Viewer): ...

    @api.app.post("/v1/new/{incident_id}")
    async def new_deed(incident_id: str, caller: Admin): ...

    @api.app.get("/v1/marked", dependencies=[KeepsToLimit])
    async def marked(stores: StoresDep, caller: Viewer):
        return (await stores.incidents.search(["listed"], 10))[0]

    ours, theirs = opened(api, "A", SHOP), opened(api, "B", {"namespace": "hr"})
    assert api.get("/v1/new", headers=by("shop")).status_code == 403
    assert api.post(f"/v1/new/{theirs}", headers=by("shop")).status_code == 404
    assert api.get("/v1/marked", headers=by("shop")).json() == [ours]
    assert api.get("/v1/marked", headers=by("root")).json() == [theirs, ours]


def test_a_list_goes_by_the_place_however_it_is_spelt_and_fills_its_pages(api):
    opened(api, "ours", {"namespace": "monitoring", "exported_namespace": "shop"})
    opened(api, "ours too", {"kube_namespace": "shop", "team": "shop"})
    for _ in range(110):
        opened(api, "theirs", {"namespace": "shop", "exported_namespace": "hr"})
    opened(api, "nobody's", {})
    opened(api, "ours in prod", {"namespace": "shop-eu", "env": "production"})
    assert titles(api, "shop") == ["ours too", "ours"]
    assert titles(api, "shop", q="theirs") == []
    assert titles(api, "team") == ["ours too"]
    assert titles(api, "wide") == ["ours in prod"]
    first = api.get("/v1/incidents?limit=1", headers=by("shop")).json()
    assert titles(api, "shop", limit=1, cursor=first["next_cursor"]) == ["ours"]
    assert "2 queued" in api.get("/", headers=by("shop")).text
    listed = tool(api, "shop", "list_incidents")["structuredContent"]["incidents"]
    assert [one["title"] for one in listed] == ["ours too", "ours"]
    assert tool(api, "shop", "get_incident", id=opened(api, "theirs", {}))["isError"]


@pytest.mark.parametrize("spelling", ["namespace", "exported_namespace", "kube_namespace"])
def test_nothing_is_posted_to_another_place(api, spelling):
    labels = SHOP | {spelling: "hr"}
    for question in (False, True):
        assert post(api, "shop", labels=labels, question=question).status_code == 403
    change = {"service": "payroll", "summary": "v2", "labels": labels}
    assert api.post("/v1/changes", json=change, headers=by("shop-sender")).status_code == 403
    event = {
        "routing_key": "shop-sender-0123456789abcdef",
        "event_action": "trigger",
        "payload": {"summary": "Down", "severity": "error", "custom_details": {"namespace": "hr"}},
    }
    assert api.post("/v2/enqueue", json=event).status_code == 403
    assert api.post("/v2/change/enqueue", json=event).status_code == 403
    assert titles(api, "root") == []


def test_a_batch_loses_only_the_alerts_that_are_outside_and_a_missing_label_is_added(api):
    places = [{"namespace": "hr"}, {}, {"namespace": "hr", "exported_namespace": "shop"}]
    alerts = [{"labels": {"alertname": f"A{n}", **one}} for n, one in enumerate(places)]
    path = "/v1/webhooks/alertmanager"
    answer = api.post(path, json={"alerts": alerts}, headers=by("shop-sender")).json()
    assert answer["refused"] == [
        {"position": 0, "reason": "the labels must be within namespace=shop"}
    ]
    taken = [read(api, one["incident_id"], "shop") for one in answer["alerts"]]
    assert [one["labels"]["namespace"] for one in taken] == ["shop", "shop"]


def test_a_rule_does_not_carry_an_alert_to_another_team(app_with):
    api = app_with(tokens=TOKENS, rules=[{"match": {"app": "payroll"}, "labels": {"team": "hr"}}])
    assert post(api, "team", labels={"app": "payroll"}).status_code == 403


def test_a_borrowed_key_neither_joins_nor_resolves_another_teams_incident(api):
    def send(name, action, **details):
        payload = {"summary": name, "severity": "error", "custom_details": details}
        event = {"event_action": action, "dedup_key": "k", "payload": payload}
        api.post("/v2/enqueue", json=event, headers=by(name)).raise_for_status()

    send("sender", "trigger", namespace="hr")
    send("shop-sender", "trigger")
    send("shop-sender", "resolve")
    assert titles(api, "root", alert_status="firing") == ["sender"]
    assert titles(api, "root", alert_status="resolved") == ["shop-sender"]


def test_two_teams_alerts_of_one_group_are_two_incidents(api):
    alerts = [{"labels": {"alertname": "Down", "squad": name}} for name in ("shop", "hr")]
    answer = api.post("/v1/webhooks/alertmanager", json={"alerts": alerts}, headers=by("sender"))
    ours, theirs = (one["incident_id"] for one in answer.json()["alerts"])
    assert ours != theirs
    assert read(api, ours, "squad")["alert_count"] == 1


def test_an_outage_shows_only_the_members_that_the_reader_may_see(api, own_redis):
    lead, ours = opened(api, "Payroll leaks", {"namespace": "hr"}), opened(api, "Cart", SHOP)
    keys = api.app.state.stores.database.keys
    own_redis.client.hset(keys.incident(ours), "part_of", lead)
    own_redis.client.zadd(keys.incident(lead, "members"), {ours: 1})
    own_redis.client.sadd(keys.incident(ours, "links"), lead)
    joined = {"type": "outage_joined", "leader": lead, "at": 1}
    own_redis.client.rpush(keys.incident(ours, "events"), json.dumps(joined))
    linked = finding("incidents", "linked", "context", "Also a suspect.", {"ids": [lead]})
    own_redis.client.hset(keys.incident(ours), "findings", json.dumps([linked]))
    own_redis.client.hset(keys.incident(ours), "status", "completed")
    for name in ("root", "shop"):
        events = api.get(f"/v1/incidents/{ours}/events", headers=by(name)).text
        assert ("outage_joined" in events, lead in events) == (True, name == "root")
    assert read(api, ours)["part_of"] == lead
    assert lead not in str(read(api, ours, "shop"))
    for path in ("/", f"/incidents/{ours}", f"/v1/incidents/{ours}/postmortem"):
        page = api.get(path, headers=by("shop")).text
        assert ("Cart" in page, "Payroll" in page) == (True, False), path


def test_an_intake_token_cannot_ask_nor_put_its_words_into_a_question(api):
    assert post(api, "sender", question=True).status_code == 403
    asked = opened(api, "Why is cart slow?", {}, question=True, dedup_key="k")
    for key in ("k", read(api, asked)["alerts"][0]["fingerprint"]):
        assert opened(api, "Payroll?", {}, "sender", dedup_key=key, severity="critical") != asked


def test_the_asker_sees_a_question_whose_place_is_still_open(api):
    asked = opened(api, "Why is cart in shop-eu slow?", {}, "wide", question=True)
    assert read(api, asked, "wide")["asked"]
    assert titles(api, "shop") == []
    assert post(api, "wide").status_code == 403


def test_a_person_decides_only_where_the_group_that_may_decide_does(app_with):
    oidc = {
        "issuer": "http://localhost",
        "client_id": "tocsin",
        "roles": {"viewer": ["hr-readers"], "approver": ["shop-oncall"]},
        "match": {"hr-readers": {"namespace": "hr"}, "shop-oncall": SHOP},
    }
    api = app_with(tokens=TOKENS, oidc=oidc, public_url="http://localhost")
    ids = {name: opened(api, name, {"namespace": name}) for name in ("shop", "hr", "legal")}
    person = {"name": "dana", "groups": ["hr-readers", "shop-oncall"]}
    api.portal.call(api.app.state.stores.sessions.put, "person.dana", person, 60)
    api.cookies.set("tocsin_session", "person.dana")
    assert [one["title"] for one in api.get("/v1/incidents").json()["items"]] == ["hr", "shop"]
    assert ["/cancel" in api.get(f"/incidents/{ids[n]}").text for n in ("shop", "hr")] == [1, 0]
    cancelled = [api.post(f"/v1/incidents/{one}/cancel").status_code for one in ids.values()]
    assert cancelled == [202, 404, 404]

    misspelt = oidc | {"match": {"shop-oncal": SHOP}}
    with pytest.raises(BadSettings, match="the group shop-oncal, which is not in roles"):
        settings_from({"oidc": misspelt, "public_url": "http://localhost"})
