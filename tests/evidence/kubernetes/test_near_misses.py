"""Faults whose plainest sign is missing, and their look-alikes."""

import pytest

from domain.errors import SourceUnavailable
from evidence.kubernetes.recorded import RecordedCluster
from tests.evidence.kubernetes.lab import container, crashing, ended, running, waiting
from tests.evidence.kubernetes.sketch import WEEK, Sketch


@pytest.fixture
def sketch(tmp_path):
    return Sketch(tmp_path)


@pytest.mark.parametrize(("was", "kind"), [("96Mi", "oom"), ("16Mi", "crash")])
async def test_a_bare_sigkill_is_an_oom_only_after_the_limit_was_cut(sketch, was, kind):
    old, new = (container(resources={"limits": {"memory": one}}) for one in (was, "16Mi"))
    cart = sketch.workload("cart", new)
    sketch.revision(cart, 1, old | {"image": "registry.test/shop/app:0"}, WEEK)
    sketch.pod(sketch.revision(cart, 2, new, 300), crashing(137), age=300)
    assert await sketch.blamed(deployment="cart") == [("cart", kind, "likely")]


@pytest.mark.parametrize(("lived", "is_blamed"), [(1, False), (40, True)])
async def test_a_crash_is_over_once_the_pod_gets_further_than_before(sketch, lived, is_blamed):
    status = running(12, restarts=4, last=ended(lived=lived))
    sketch.run("cart", status, readinessProbe={"httpGet": {"port": 8080}})
    assert bool(await sketch.blamed(service="cart")) == is_blamed


@pytest.mark.parametrize("is_refused", [False, True])
async def test_the_maker_of_a_missing_secret_is_read_or_unchecked(sketch, monkeypatch, is_refused):
    resources, items = RecordedCluster.resources, RecordedCluster.items

    async def without_status(self):
        return [one._replace(has_status=False) for one in await resources(self)]

    async def refusing(self, kind, *where):
        if is_refused and getattr(kind, "kind", kind) == "SealedSecret":
            raise SourceUnavailable("RBAC refuses to list sealedsecrets")
        return await items(self, kind, *where)

    monkeypatch.setattr(RecordedCluster, "resources", without_status)
    monkeypatch.setattr(RecordedCluster, "items", refusing)
    sketch.run("cart", waiting("CreateContainerConfigError", 'secret "db" not found'))
    sketch.add("SealedSecret", "db", apiVersion="bitnami.com/v1alpha1", spec={})

    await sketch.blamed(service="cart")

    assert ("SealedSecret db is to make it" in sketch.report["summary"]) != is_refused
    assert ("RBAC refuses to list sealedsecrets" in str(sketch.unchecked)) == is_refused
