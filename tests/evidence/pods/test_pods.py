"""Kubernetes findings, from faithful series that a real Prometheus scraped."""

from contextlib import aclosing

import pytest

from domain.errors import SourceUnavailable
from domain.labels import workload_of
from domain.wording import clock
from evidence.pods.source import PodSource
from tests.evidence.support import context_for, gather, loki, subject, use_tool

EXPORTER = {"job": "kube-state-metrics", "service": "prom-kube-state-metrics", "cluster": "eu-1"}


async def pods(cluster, settings=None, **labels):
    about = subject({**EXPORTER, "namespace": "prod", **labels}, cluster.at)
    findings, unchecked = await gather({**cluster.settings, **(settings or {})}, about)
    name = labels.get("deployment") or labels.get("statefulset") or workload_of(labels["pod"])
    return findings[f"pods:{name}"], findings, unchecked


async def test_a_volume_claim_under_suspicion_is_not_looked_for_among_the_pods(cluster):
    about = subject({"namespace": "prod", "persistentvolumeclaim": "data-ledger-0"}, cluster.at)
    suspect = {"component": "data-ledger-0", "kind": "disk_full", "since": None}

    async with aclosing(context_for(cluster.settings).sources) as sources:
        assert (await sources[PodSource].follow(about, suspect))["unchecked"] == []


async def test_an_oom_kill_at_the_limit_after_an_image_change_is_the_answer(cluster):
    found, findings, unchecked = await pods(cluster, pod="cart-7c9b5f4d88-q4zrt")

    assert found["summary"] == (
        f"cart is OOMKilled at its 256 Mi limit since the {clock(cluster.ago(20))} image change "
        "(cart:v1 → cart:v2). 2 of 2 pods failing, with 8 recent restarts, on 2 different nodes. "
        "Memory peaked at 252 Mi."
    )
    assert found["conclusive"]
    assert next(iter(findings.values())) is found
    assert found["data"]["exit_code"] == 137
    assert max(value for _, value in found["data"]["series"]) == pytest.approx(252 * 2**20, 0.001)
    assert "cart:v1" in found["steps"][0]
    assert unchecked == []


@pytest.mark.parametrize(
    ("labels", "told"),
    [
        ({"deployment": "search"}, "exits with Error (exit code 139, SIGSEGV)"),
        ({"deployment": "search"}, "all on node node-c; the pods on other nodes are not"),
        ({"deployment": "search", "pod": "prom-kube-state-metrics-0"}, "2 of 3 pods failing"),
        ({"pod": "mailer-0"}, "60 Mi of its 256 Mi limit: a spike between samples, or its node"),
        ({"pod": "thumbs-0"}, "OOMKilled at its 256 Mi limit"),  # once, long before the alert
        ({"deployment": "web"}, "is in ImagePullBackOff since the"),
        ({"deployment": "web"}, "(web:v7 → web:v8-typo). 1 of 2 pods failing"),
        ({"deployment": "batch"}, "batch is Unschedulable"),
        ({"deployment": "uploads"}, "uploads is in ContainerCreating"),
        ({"deployment": "gateway"}, "gateway is running but not ready"),
        ({"deployment": "indexer"}, "indexer is Pending"),
        ({"statefulset": "db"}, "db (migrate) exits with Error (exit code 1)"),
    ],
)
async def test_other_failures_are_told_but_prove_nothing(cluster, labels, told):
    found, _, _ = await pods(cluster, **labels)

    assert told in found["summary"]
    assert (found["kind"], found["conclusive"]) == ("fault", False)


async def test_a_lowered_limit_is_named(cluster):
    found, _, _ = await pods(cluster, deployment="cache")

    assert "memory limit change (512 Mi → 128 Mi)" in found["summary"]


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
        (cluster.ago(3.1), "FATAL column orders.total does not exist"),
        (cluster.ago(1), "starting again"),
    ]
    with loki([(labels, lines)]) as server:
        _, findings, _ = await pods(cluster, {"loki": {"url": server.url}}, pod="db-0")

    assert findings["logs:exit-db"]["data"]["lines"] == [
        "connecting with password=[masked]",
        "FATAL column orders.total does not exist",
    ]


async def test_the_tool_reads_any_workload_and_says_when_there_is_none(cluster):
    about = subject({}, cluster.at)

    told = await use_tool(cluster.settings, about, "check_pods", workload="cart", namespace="prod")

    assert told.startswith("cart is OOMKilled at its 256 Mi limit")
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
