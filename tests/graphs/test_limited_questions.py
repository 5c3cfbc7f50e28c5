"""A limited token's question, and the tools that it gives a model, stay in its places."""

import json
import time
from types import SimpleNamespace

import pytest

from domain.clock import stamp_of_seconds
from domain.errors import Forbidden
from evidence.bundle import Bundle
from evidence.sources import Sources
from graphs.context import GatherContext
from infra.settings import settings_from
from tests.evidence.kubernetes.sketch import Sketch
from tests.evidence.support import context_for, gathered, loki, subject
from tests.infra.notify.conftest import DANA, SIGNING_SECRET
from tests.infra.notify.destinations import BOT_TOKEN, Destinations
from tests.infra.notify.test_mentions import mention, send, titled
from testsupport.model_server import ModelServer, answer, calls
from testsupport.stack import Stack
from testsupport.waiting import wait_for

MATCHES = {
    "root": {},
    "shop": {"namespace": "shop"},
    "team": {"team": "shop"},
    "mailer": {"service": "mailer"},
}
# What HR's services log, and nobody else may read.
PRIVATE = "SALARY_FILE"


def log(missing):
    now = time.time()
    served = [(now - ago, "INFO served") for ago in range(3000, 60, -30)]
    return [*served, (now - 50, f"FATAL {missing} is not set")]


def prying(request):
    if "read_logs" in request.tools and not request.tool_results:
        return calls("read_logs", service="pensions", contains="FATAL")
    return answer()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limited")
    streams = [
        ({"service": "cart", "kube_namespace": "shop"}, log("CART_URL")),
        ({"service": "payroll", "kube_namespace": "hr"}, log(PRIVATE)),
        ({"service": "bonuses"}, log(PRIVATE)),
    ]
    files = {"pensions": PRIVATE, "mailer": "SMTP_HOST"}
    for name, missing in files.items():
        lines = (f"{stamp_of_seconds(at)} {line}\n" for at, line in log(missing))
        (folder / f"{name}.log").write_text("".join(lines))
    with (
        loki(streams) as logs,
        ModelServer(prying) as model,
        Destinations() as slack,
        Stack(folder) as stack,
    ):
        bot = {"bot_token": BOT_TOKEN, "channel": "C1", "api_url": f"{slack.url}/slack/api"}
        bot |= {"signing_secret": SIGNING_SECRET, "askers": [DANA], "match": MATCHES["shop"]}
        stack.start(
            {
                "tokens": [
                    {"name": name, "secret": f"{name}-0123456789", "role": "admin", "match": match}
                    for name, match in MATCHES.items()
                ],
                "loki": {"url": logs.url},
                "logs": {"files": {name: f"{name}.log" for name in files}},
                "models": model.models(),
                "router": {
                    "rules": [{"risk": "high", "route": "strong", "tools": True}, {"route": "none"}]
                },
                "actions": {"restart": {"url": slack.url, "match": {"fix": "restart"}}},
                "notifications": {"slack": {"shop": bot}},
            }
        )
        yield SimpleNamespace(stack=stack, model=model)


def acting(site, name):
    site.stack.http.headers["Authorization"] = f"Bearer {name}-0123456789"
    return site.stack


def asked(site, name, question, **labels):
    tocsin = acting(site, name)
    return answered(tocsin, tocsin.open(question, question=True, labels=labels))


def answered(tocsin, incident_id):
    return json.dumps(
        tocsin.until(incident_id, lambda one: one["status"] in ("completed", "waiting"))
    )


@pytest.mark.parametrize("service", ["payroll", "bonuses", "pensions"])
def test_a_question_reads_only_what_is_known_to_be_the_askers(site, service):
    question = f"why is {service} failing?"
    assert PRIVATE in asked(site, "root", question, service=service)
    assert PRIVATE not in asked(site, "shop", question, service=service)
    assert "names no place or service" in (told := asked(site, "team", question, service=service))
    assert PRIVATE not in told


def test_a_made_up_incident_or_a_fork_is_no_way_round(site):
    tocsin = acting(site, "shop")
    assert PRIVATE not in answered(tocsin, tocsin.open("Down", labels={"service": "pensions"}))
    own = tocsin.open("Down", labels={"service": "cart"})
    assert "CART_URL" in answered(tocsin, own)
    for changes in ({"labels": {"service": "pensions"}}, {"findings": []}):
        fork = tocsin.http.post(f"/v1/incidents/{own}/forks", json={"changes": changes})
        assert fork.status_code == 403


@pytest.mark.parametrize("name", ["root", "shop"])
def test_a_senders_alert_is_no_way_round(site, name):
    tocsin = acting(site, name)

    def told(service):
        alert = {"labels": {"alertname": f"Down-{name}", "service": service}}
        taken = tocsin.post("/v1/webhooks/alertmanager", alerts=[alert])
        return answered(tocsin, taken["alerts"][0]["incident_id"])

    assert (PRIVATE in told("pensions")) == (name == "root")
    assert "CART_URL" in told("cart")


def test_what_people_write_is_stored_masked(site):
    tocsin, said = acting(site, "root"), "ana@example.com set DB_PASSWORD=Zebra123"
    tocsin.post("/v1/changes", service="till", summary=said)
    incident = tocsin.settled(tocsin.open("Till", labels={"fix": "restart"}), "waiting")
    for _ in range(2):
        tocsin.decide(incident, "reject", comment=said).raise_for_status()
    path = f"/v1/incidents/{tocsin.settled(incident['id'])['id']}"
    tocsin.post(f"{path}/feedback", correct=False, cause=said)
    tocsin.post(f"{path}/messages", text=said)
    shown = json.dumps(tocsin.get(incident["id"]))
    assert ("Zebra" in shown, shown.count("ana@example.com") >= 3) == (False, True)
    [change] = tocsin.redis.client.zrange("tocsin:changes:till", 0, -1)
    assert b"DB_PASSWORD=[masked]" in change


def test_a_question_within_the_limit_is_answered(site):
    assert "CART_URL" in asked(site, "shop", "why is it failing?", service="cart")
    assert "SMTP_HOST" in asked(site, "mailer", "why is mailer failing?")
    assert PRIVATE not in asked(site, "mailer", "why is mailer failing?", app="pensions")
    assert PRIVATE not in asked(site, "shop", "why is pensions failing?")


@pytest.mark.parametrize("name", ["root", "shop", "team"])
@pytest.mark.parametrize("way", ["message", "review"])
def test_a_follow_up_on_anybodys_incident_keeps_to_the_askers_limit(site, name, way):
    tocsin, question = acting(site, "root"), "and why is pensions failing?"
    labels = {"service": "cart", "namespace": "shop", "team": "shop"}
    labels |= {"fix": "restart"} if way == "review" else {}
    rest = "waiting" if way == "review" else "completed"
    incident = tocsin.settled(tocsin.open("CartDown", labels=labels), rest)
    if acting(site, name) and way == "review":
        tocsin.decide(incident, "request_info", comment=question).raise_for_status()
    else:
        tocsin.post(f"/v1/incidents/{incident['id']}/messages", text=question)
    after = tocsin.until(incident["id"], lambda now: len(now["messages"]) == 2)
    assert (PRIVATE in json.dumps(after)) == (name == "root")


@pytest.mark.parametrize("name", ["root", "shop"])
def test_a_models_tools_keep_to_the_limit_of_an_alert_and_of_a_fork(site, name):
    tocsin, before = acting(site, name), len(site.model.requests)
    tocsin.settled(tocsin.open("Odd", severity="critical", labels={"service": "till"}))
    origin = acting(site, "root").open("Odd", labels={"service": "till", "namespace": "shop"})
    tocsin.settled(origin)
    path = f"/v1/incidents/{origin}/forks"
    tocsin.settled(acting(site, name).post(path, changes={"severity": "critical"})["id"])
    results = [str(one.tool_results) for one in site.model.requests[before:] if one.tool_results]
    assert len(results) >= 2
    assert {PRIVATE in result for result in results} == {name == "root"}
    moved = tocsin.http.post(path, json={"changes": {"labels": {"exported_namespace": "hr"}}})
    assert moved.status_code == (202 if name == "root" else 403)


def test_a_question_in_slack_keeps_to_its_channels_place(site):
    tocsin = acting(site, "root")
    send(tocsin, mention("why is pensions failing, zeppelin?")).raise_for_status()
    (incident,) = wait_for(lambda: titled(tocsin, "zeppelin"))
    assert PRIVATE not in answered(tocsin, incident["id"])


def test_a_confirmed_cause_is_recalled_only_for_those_who_may_see_it(site):
    tocsin = acting(site, "root")

    def opened(**labels):
        return tocsin.settled(tocsin.open("QueueStuck", labels={"alertname": "Stuck", **labels}))

    path = f"/v1/incidents/{opened(team='hr')['id']}/feedback"
    tocsin.post(path, correct=False, cause="the layoffs batch")
    assert "layoffs" in json.dumps(opened(team="hr"))
    assert "layoffs" not in json.dumps(opened(team="shop"))


def test_costs_are_those_of_the_readers_own_incidents(site):
    tocsin = acting(site, "root")
    tocsin.settled(tocsin.open("Odd", severity="critical", labels={"service": "payroll"}))
    tocsin.settled(acting(site, "mailer").open("Odd", severity="critical"))
    own = tocsin.http.get("/v1/costs").json()
    for path in ("/costs", "/v1/costs.csv?by=service"):
        text = tocsin.http.get(path).text
        assert ("mailer" in text, "payroll" in text) == (True, False)
    whole = acting(site, "root").http.get("/v1/costs").json()
    assert own["services"] == [row for row in whole["services"] if row["service"] == "mailer"]
    assert (
        0 < own["total"]["cost_usd"] == own["services"][0]["cost_usd"] < whole["total"]["cost_usd"]
    )
    drawn = sum(row["input_tokens"] for point in own["series"] for row in point["routes"])
    assert drawn == own["total"]["input_tokens"]


async def test_the_cluster_is_not_read_beyond_the_askers_namespace(tmp_path):
    cluster = Sketch(tmp_path / "cluster")
    refused = "ERROR dial tcp stock.depot.svc.cluster.local:8080: connect: connection refused"
    cluster.log(cluster.run("cart"), refused, (90, 60, 30))
    cluster.namespace = "depot"
    cluster.workload("stock", replicas=0)
    cluster.service("stock")
    await cluster.blamed(service="cart")
    sources = Sources(settings := settings_from({}), bundle=Bundle(tmp_path))
    context = GatherContext(settings, sources, lambda *_: None)
    question = subject({"service": "cart", "namespace": "shop"}) | {"asked": True}
    limited = question | {"limit": [MATCHES["shop"]]}

    assert "scaled_to_zero" in json.dumps(await gathered(question, context))
    assert "scaled_to_zero" not in json.dumps(await gathered(limited, context))
    (get,) = (tool for tool in sources.tools(limited) if tool.name == "kube_get")
    assert "cart" in await get.run({"kind": "Deployment"})
    with pytest.raises(Forbidden, match="namespace=shop"):
        await get.run({"kind": "Deployment", "namespace": "depot"})


async def test_a_limited_asker_gets_no_tool_that_takes_a_free_query(tmp_path):
    url, warehouse = "http://127.0.0.1:1", {"url": f"sqlite:///{tmp_path}/w.db"}
    sources = context_for({"prometheus": {"url": url}, "warehouses": {"main": warehouse}}).sources
    about = subject({"service": "cart", "namespace": "shop"})
    free, limited = (
        {tool.name for tool in sources.tools(one)}
        for one in (about, about | {"limit": [MATCHES["shop"]]})
    )
    await sources.aclose()
    assert free - limited == {"sql", "query_metrics"}
