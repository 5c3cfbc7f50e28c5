"""From rules that fire in a real Prometheus, over real services, to a running Tocsin's reports."""

from pathlib import Path

import yaml

from cli.samples.shop import running_shop
from testsupport.waiting import wait_for


def also_watch_the_storefront(config):
    rules = Path(config["rule_files"][0])
    [group] = yaml.safe_load(rules.read_text())["groups"]
    expression = group["rules"][0]["expr"].replace("checkout", "storefront")
    group["rules"].append({"alert": "StorefrontSlow", "expr": expression, "for": "2s"})
    rules.write_text(yaml.safe_dump({"groups": [group]}))
    return config


def test_two_callers_incidents_name_the_slowed_service_and_are_linked(stack, prometheus):
    with (
        running_shop(stack.folder / "shop") as shop,
        prometheus(also_watch_the_storefront(shop.prometheus_config(stack.url))) as server,
    ):
        stack.start(shop.settings(server.url))
        shop.wait_for_baseline()
        shop.slow("payments")

        def both_opened():
            items = stack.http.get("/v1/incidents").json()["items"]
            return len(items) == 2 and {item["labels"]["service"]: item["id"] for item in items}

        ids = wait_for(both_opened, "both rules to fire")
        for incident_id in ids.values():
            stack.settled(incident_id)
        incidents = {service: stack.get(incident_id) for service, incident_id in ids.items()}

    for caller, other in (("checkout", "storefront"), ("storefront", "checkout")):
        incident = incidents[caller]
        findings = {finding["id"]: finding["summary"] for finding in incident["findings"]}
        assert incident["report"]["summary"].startswith("payments: p99 latency rose ")
        assert f"metrics:{caller}" not in findings
        assert "p50 latency is" in findings["alert:expression"]
        assert "connection pool exhausted" in findings["logs:payments"]
        assert incident["report"]["unchecked"] == []
        assert incident["linked"] == [ids[other]]
        assert ids[other] in (incident["part_of"], *incident["members"])
