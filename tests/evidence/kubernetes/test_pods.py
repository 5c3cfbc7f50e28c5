"""Kubernetes findings, from faithful series that a real Prometheus scraped."""

import json
import re
from contextlib import aclosing

import pytest

from domain.errors import SourceUnavailable
from domain.labels import workload_of
from domain.wording import clock
from evidence.kubernetes.pod_source import PodSource
from tests.evidence.support import context_for, gather, loki, subject, use_tool
from testsupport.waiting import free_port

EXPORTER = {"job": "kube-state-metrics", "service": "prom-kube-state-metrics", "cluster": "eu-1"}


async def pods(cluster, settings=None, **labels):
    about = subject({**EXPORTER, "namespace": "prod", **labels}, cluster.at)
    findings, unchecked = await gather({**cluster.settings, **(settings or {})}, about)
    return next(one for one in findings.values() if one["source"] == "pods"), findings, unchecked


async def test_a_volume_claim_under_suspicion_is_not_looked_for_among_the_pods(cluster):
    about = subject({"namespace": "prod", "persistentvolumeclaim": "data-ledger-0"}, cluster.at)
    suspect = {"component": "data-ledger-0", "kind": "disk_full", "since": None}

    async with aclosing(context_for(cluster.settings).sources) as sources:
        assert (await sources[PodSource].follow(about, suspect))["unchecked"] == []


async def test_an_oom_kill_at_the_limit_after_an_image_change_is_the_answer(cluster):
    found, findings, unchecked = await pods(cluster, pod="cart-7c9b5f4d88-q4zrt")

    assert found["summary"] == (
        "cart is OOMKilled at its memory limit of 256Mi; it has been restarted 4 times. "
        "Memory peaked at 250 Mi."
    )
    assert (found["id"], found["conclusive"]) == ("pods:cart-oom", True)
    chart, rollout = found["exhibits"][0], findings["pods:cart-rollout"]
    assert max(value for _, value in chart["points"]) == pytest.approx(250 * 2**20, 0.001)
    assert rollout["summary"] == (
        f"cart was rolled out at {clock(cluster.ago(20))}: "
        "the last revision changed image from cart:v1 to cart:v2."
    )
    assert rollout["steps"] == ["Roll it back: `kubectl -n prod rollout undo deployment/cart`."]
    assert unchecked == []


@pytest.mark.parametrize(
    ("labels", "told"),
    [
        ({"deployment": "search"}, "exits with code 139 (SIGSEGV)"),
        ({"deployment": "search"}, "Its 2 failing pods are all on node-c"),
        ({"deployment": "search", "pod": "prom-kube-state-metrics-0"}, "still has 1 ready pod"),
        ({"pod": "mailer-0"}, "peaked at 60 Mi: a spike between samples, or its node"),
        ({"deployment": "web"}, "cannot pull registry.example.com/shop/web:v8-typo"),
        ({"deployment": "batch"}, "batch cannot be scheduled"),
        ({"deployment": "uploads"}, "uploads-0 has started no container"),
        ({"deployment": "gateway"}, "gateway is running but not ready"),
        ({"deployment": "indexer"}, "indexer-0 has started no container"),
        ({"statefulset": "db"}, "db's init container migrate exits with code 1"),
        ({"deployment": "billing"}, 'billing cannot start: "CreateContainerConfigError"'),
        ({"deployment": "reports"}, "evicted reports-0"),
        ({"job_name": "backup-29012345"}, "exits with code 2"),
    ],
)
async def test_other_failures_are_told_but_prove_nothing(cluster, labels, told):
    found, _, _ = await pods(cluster, **labels)

    assert told in found["summary"]
    assert (found["kind"], found["conclusive"]) == ("fault", False)


async def test_a_lowered_limit_is_named(cluster):
    _, findings, _ = await pods(cluster, deployment="cache")

    assert "limits.memory from 512Mi to 128Mi" in findings["pods:cache-rollout"]["summary"]


async def test_an_old_revisions_new_pod_is_no_rollout(cluster):
    _, findings, _ = await pods(cluster, deployment="web")

    assert "from web:v7 to web:v8-typo" in findings["pods:web-rollout"]["summary"]


async def test_a_service_that_cannot_be_seen_is_not_said_to_be_missing(cluster):
    labels = {"namespace": "prod", "pod": "db-0", "container": "migrate"}
    line = "FATAL dial tcp ledger:5432: connect: connection refused"
    with loki([(labels, [(cluster.ago(3.1), line)])]) as server:
        _, findings, _ = await pods(cluster, {"loki": {"url": server.url}}, pod="db-0")

    own = [one for one in findings.values() if one["source"] == "pods" and "claim" in one]
    assert "ledger:5432" in own[0]["summary"]
    assert not any(one["conclusive"] or one["claim"]["kind"] == "wrong_address" for one in own)


async def test_one_kill_long_before_an_alert_about_requests_is_a_lead(cluster):
    found, _, _ = await pods(cluster, pod="thumbs-0", service="thumbs", job="thumbs")

    assert re.search(r"OOMKilled at its memory limit.*It has run for 2\d", found["summary"])
    assert found["claim"]["strength"] == "weak" or found["claim"]["until"]


async def test_the_metrics_stand_in_for_a_connected_cluster_that_is_another(cluster, tmp_path):
    server = {"name": "us-1", "cluster": {"server": f"http://127.0.0.1:{free_port()}"}}
    context = {"name": "us-1", "context": {"cluster": "us-1"}}
    config = {"clusters": [server], "contexts": [context], "current-context": "us-1"}
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))

    own = {"kubernetes": {"kubeconfig": str(path)}}
    found, _, [reason] = await pods(cluster, own, deployment="cart")

    assert found["id"] == "pods:cart-oom"
    assert "the connected cluster is us-1" in reason


@pytest.mark.parametrize("pod", ["ledger-0", "cart-api-6b7c8d9f5g-bbbbb", "fresh-0"])
async def test_neither_an_old_oom_kill_nor_a_namesakes_is_blamed(cluster, pod):
    about = subject({"namespace": "prod", "pod": pod}, cluster.ago(10))

    findings, _ = await gather(cluster.settings, about)

    assert findings[f"pods:{workload_of(pod)}"]["kind"] == "clean"
    assert not any(found["conclusive"] for found in findings.values())


async def test_the_last_lines_before_the_exit_are_shown_masked(cluster):
    labels = {"namespace": "prod", "pod": "db-0", "container": "migrate"}
    lines = [
        (cluster.ago(3.2), "connecting with password=hunter2"),
        (cluster.ago(3.1), "FATAL cannot migrate with password=hunter2"),
        (cluster.ago(1), "starting again"),
    ]
    with loki([(labels, lines)]) as server:
        found, findings, _ = await pods(cluster, {"loki": {"url": server.url}}, pod="db-0")

    assert "FATAL cannot migrate with password=[masked]" in found["summary"]
    assert "hunter2" not in json.dumps(findings)


async def test_the_tool_reads_any_workload_and_says_when_there_is_none(cluster):
    about = subject({}, cluster.at)

    told = await use_tool(cluster.settings, about, "check_pods", workload="cart", namespace="prod")

    assert told.startswith("cart is OOMKilled at its memory limit of 256Mi")
    with pytest.raises(SourceUnavailable, match=r"no pod of \.\* in prod"):
        await use_tool(cluster.settings, about, "check_pods", workload=".*", namespace="prod")


@pytest.mark.parametrize(
    ("pod", "workload"),
    [
        ("cart-api-7c9b5f4d88-q4zrt", "cart-api"),
        ("kafka-12", "kafka"),
        ("fluent-bit-x2x7k", "fluent-bit"),
        ("backup-29012345-x2x7k", "backup"),
        ("redis-cache", "redis-cache"),
    ],
)
def test_a_pods_name_gives_its_workload(pod, workload):
    assert workload_of(pod) == workload
