"""What is read of a cluster, and how."""

import json

from evidence.kubernetes.cluster import resource_named
from evidence.kubernetes.recorded import RecordedCluster


async def test_any_kind_is_listed_with_its_values_masked_and_no_secret_is(tmp_path):
    def item(version, kind, **fields):
        metadata = {"name": "db", "namespace": "shop"}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}

    spec = {"secretName": "db-tls", "dsn": "hunter2", "env": [{"name": "PIN", "value": "4321"}]}
    items = [
        item("db.example.com/v1", "Cluster", spec=spec, status={"phase": "Failing over"}),
        item("serving.knative.dev/v1", "Service"),
        item("v1", "Secret", data={"password": "hunter2"}),
    ]
    (tmp_path / "all.json").write_text(json.dumps({"items": items}))
    cluster = RecordedCluster(tmp_path, 10)

    resources = await cluster.resources()
    [found] = await cluster.items(resource_named("clusters", resources), "shop")

    assert (found["spec"]["secretName"], found["status"]["phase"]) == ("db-tls", "Failing over")
    assert "hunter2" not in json.dumps(found)
    assert found["spec"]["env"][0]["value"].startswith("[masked")
    assert resource_named("secrets", resources) is None
    assert resource_named("service", resources).group == ""
    assert resource_named("service.serving.knative.dev", resources).version.endswith("dev/v1")
