"""Changes, from the routes that take them to the findings that they become."""

import hmac
import json
import time
from datetime import datetime, timedelta, timezone
from urllib.parse import urlencode

import httpx
import pytest
from fastapi import FastAPI

from api import deployments
from api.access import install_access
from api.bodies import install_limits
from api.changes import router
from api.problems import install_problems
from evidence.changes.source import ChangeSource
from infra.settings import settings_from
from infra.store.database import Database
from tests.evidence.support import context_for, gather, subject, use_tool
from testsupport.waiting import free_port

INTAKE, VIEWER = "i" * 32, "v" * 32
AT = int(time.time()) - 600


@pytest.fixture
async def api(store):
    tokens = [
        {"name": "ci", "secret": INTAKE, "role": "intake"},
        {"name": "wall", "secret": VIEWER, "role": "viewer"},
    ]
    app, settings = FastAPI(), settings_from({"tokens": tokens})
    app.state.stores = store
    install_problems(app)
    install_limits(app, settings)
    install_access(app, settings)
    app.include_router(router)
    app.include_router(deployments.router)
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url="http://127.0.0.1"
    ) as client:
        yield client


async def post(api, token=INTAKE, **fields):
    body = {"service": "payments", "summary": "v42", "at": AT - 240, **fields}
    return await api.post("/v1/changes", json=body, headers={"Authorization": f"Bearer {token}"})


async def told(store, **labels):
    about = subject({"service": "payments", **labels}, AT)
    output = await context_for({}, store.database).sources[ChangeSource].gather(about)
    return [found["summary"] for found in output["findings"]]


async def test_a_deploy_shortly_before_the_alert_is_a_finding_once_and_masked(api, store):
    for _ in range(2):
        answer = await post(
            api, service="Payments", kind="deploy", summary="token=abc123", by="ann"
        )
        assert answer.status_code == 202

    [summary] = await told(store)

    assert summary.startswith("payments deploy at ")
    assert summary.endswith("4 min before the onset: token=[masked], by ann.")


@pytest.mark.parametrize(
    "fields",
    [{"at": AT - 3600}, {"at": AT + 300}, {"service": "cart"}, {"labels": {"env": "staging"}}],
)
async def test_a_change_at_another_time_or_place_is_not(api, store, fields):
    assert (await post(api, **fields)).status_code == 202

    assert await told(store, environment="production") == []


async def test_a_repeated_id_keeps_its_first_time(api, store):
    await post(api, id=7)
    await post(api, id=7, at=AT - 30)

    assert ["4 min before" in summary for summary in await told(store)] == [True]


async def test_a_change_to_the_suspect_is_found_though_another_service_alerted(api, store, cluster):
    await post(api, at=cluster.ago(11), kind="flag")
    await post(api, at=cluster.ago(11), service="catalog")
    about = subject({"service": "checkout", "namespace": "slow"}, cluster.at)

    findings, _ = await gather(cluster.settings, about, store.database)

    [change] = [found for found in findings.values() if found["source"] == "changes"]
    assert change["summary"].startswith("payments flag at ")
    assert not change["conclusive"]


@pytest.mark.parametrize(
    ("payload", "counts"),
    [
        ({"summary": "Build passed", "custom_details": {"service": "payments"}}, True),
        ({"summary": "Deployed Payments v42"}, True),
        ({"summary": "Merged #7", "source": "github.com/acme/payments"}, True),
        ({"summary": "Deployed payments-ui v42"}, False),
    ],
)
async def test_a_pagerduty_event_counts_for_the_service_it_names(api, store, payload, counts):
    at = time.strftime("%Y-%m-%dT%H:%M:%S.315+0000", time.gmtime(AT - 60))
    event = {"routing_key": INTAKE, "payload": {**payload, "timestamp": at}}

    answer = await api.post("/v2/change/enqueue", json=event)

    assert (answer.status_code, answer.json()["status"]) == (202, "success")
    assert len(await told(store)) == counts


async def test_only_an_intake_token_records_a_change(api, store):
    event = {"routing_key": VIEWER, "payload": {"summary": "payments", "timestamp": AT}}

    assert (await post(api, token="wrong")).status_code == 401
    assert (await post(api, token=VIEWER)).status_code == 403
    assert (await api.post("/v2/change/enqueue", json=event)).status_code == 401
    assert await told(store) == []


@pytest.mark.parametrize(
    "fields",
    [{"at": "yesterday"}, {"at": AT + 86400}, {"service": " "}, {"url": "javascript:alert(1)"}],
)
async def test_a_bad_field_is_named(api, fields):
    answer = await post(api, **fields)

    assert answer.status_code == 422
    assert [error["field"] for error in answer.json()["errors"]] == list(fields)


@pytest.mark.parametrize("payload", [None, [], {"summary": "x", "timestamp": "soon"}])
async def test_a_bad_event_is_refused_in_pagerdutys_words(api, payload):
    answer = await api.post("/v2/change/enqueue", json={"routing_key": INTAKE, "payload": payload})

    assert (answer.status_code, answer.json()["status"]) == (400, "invalid event")


async def test_changes_expire_and_the_tool_sees_further_back(api, store):
    await post(api, at=AT - 7200)

    listed = await use_tool(
        {}, subject({"service": "web"}, AT), "list_changes", store.database, service="payments"
    )

    assert listed.endswith("change: v42")
    assert await store.database.execute("TTL", store.database.keys("changes", "payments")) > 0


async def test_changes_that_cannot_be_read_are_unchecked():
    down = {"redis_url": f"redis://127.0.0.1:{free_port()}", "store": {"timeout": 0.2}}
    database = Database(settings_from(down))

    output = await context_for({}, database).sources[ChangeSource].gather(subject({"app": "a"}))

    assert [missed["source"] for missed in output["unchecked"]] == ["changes"]
    await database.aclose()


def forges(store, **more):
    own = {"secret": "s" * 20, **more}
    store.settings = settings_from({"deployments": {"github": own, "gitlab": own}})


async def from_github(api, state, ago, environment="production", secret="s" * 20, form=False):
    event = {
        "deployment_status": {"state": state, "created_at": AT - ago, "environment": environment},
        "deployment": {"id": 7, "ref": "v1.42", "sha": "c0ffee1234", "creator": {"login": "ann"}},
        "repository": {"full_name": "shop/payments"},
    }
    body = (urlencode({"payload": json.dumps(event)}) if form else json.dumps(event)).encode()
    signature = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    headers = {"X-Hub-Signature-256": signature}
    return (await api.post("/v1/changes/github", content=body, headers=headers)).status_code


@pytest.mark.parametrize("form", [False, True])
async def test_githubs_statuses_of_one_deployment_are_one_change_from_its_start(api, store, form):
    forges(store)
    for state, ago in (("queued", 600), ("in_progress", 240), ("success", 120)):
        assert await from_github(api, state, ago, form=form) == 204
    [summary] = await told(store)
    assert "4 min before the onset: v1.42 c0ffee1 to production, by ann" in summary


async def test_a_deployment_that_is_unsigned_or_to_another_environment_is_no_change(api, store):
    assert await from_github(api, "success", 60) == 404
    forges(store, environments={"production": {"cluster": "eu"}})
    assert await from_github(api, "success", 60, secret="guessed") == 401
    assert await from_github(api, "success", 60, environment="staging") == 204
    assert await told(store) == []
    await from_github(api, "success", 60)
    assert (len(await told(store, cluster="eu")), await told(store, cluster="us")) == (1, [])


async def test_gitlabs_deployment_is_read_in_its_own_zone_and_under_the_mapped_name(api, store):
    forges(store, services={"shop/money": "payments"})
    at = datetime.fromtimestamp(AT - 180, timezone(timedelta(hours=2)))
    event = {
        "object_kind": "deployment",
        "status": "success",
        "status_changed_at": f"{at:%Y-%m-%d %H:%M:%S %z}",
        "deployment_id": 15,
        "environment": "production",
        "project": {"path_with_namespace": "shop/money"},
        "commit_title": "Add GBP",
    }
    for token, status in (("wrong", 401), ("s" * 20, 204)):
        answer = await api.post("/v1/changes/gitlab", json=event, headers={"X-Gitlab-Token": token})
        assert answer.status_code == status
    [summary] = await told(store)
    assert "3 min before the onset: to production: Add GBP" in summary
