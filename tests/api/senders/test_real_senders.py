"""Real Prometheus and Alertmanager, configured by the examples in docs/senders.md."""

import re
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from cli.local.prometheus import local_prometheus
from domain.clock import stamp
from tests.api.senders.listing import incidents
from tests.api.senders.tokens import INTAKE
from testsupport.alertmanager import alertmanager
from testsupport.waiting import wait_for

RULE = {
    "alert": "CheckoutErrorRatio",
    "expr": "up == 1",
    "labels": {"severity": "warning", "service": "checkout"},
    "annotations": {"summary": "Checkout is failing 7% of requests"},
}


def documented(key, tocsin):
    """The docs' YAML example that has this key, pointed at the Tocsin under test."""
    page = (Path(__file__).parents[3] / "docs" / "senders.md").read_text()
    (example,) = [block for block in re.findall(r"```yaml\n(.*?)```", page, re.S) if key in block]
    example = example.replace("tocsin.example.com", f"127.0.0.1:{tocsin.port}")
    return yaml.safe_load(example.replace("https", "http").replace("TOKEN", INTAKE))


def incident_of(tocsin, name):
    return wait_for(lambda: incidents(tocsin, name), f"an incident for {name}")[0]


def await_resolved(tocsin, incident):
    tocsin.until(incident["id"], lambda found: found["alert_status"] == "resolved", "the resolve")


def test_prometheus_fires_and_resolves_both_through_alertmanager_and_directly(tocsin, tmp_path):
    # The rule holds for as long as its target is up, and the target is a second Alertmanager.
    (tmp_path / "target").mkdir()
    idle = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
    rules = {"groups": [{"name": "shop", "rules": [RULE]}]}
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    config = documented("alerting:", tocsin)
    paged, _ = config["alerting"]["alertmanagers"]
    receiver = documented("webhook_configs", tocsin)
    with alertmanager(receiver, tmp_path) as address, ExitStack() as up:
        target = up.enter_context(alertmanager(idle, tmp_path / "target"))
        paged["static_configs"] = [{"targets": [address]}]
        config["global"] = {"evaluation_interval": "200ms", "scrape_interval": "500ms"}
        config["rule_files"] = [str(tmp_path / "rules.yml")]
        config["scrape_configs"] = [{"job_name": "shop", "static_configs": [{"targets": [target]}]}]
        with local_prometheus(config):

            def sources():
                found = incidents(tocsin, RULE["alert"])
                return {alert["source"] for incident in found for alert in incident["alerts"]}

            wait_for(lambda: sources() == {"alertmanager", "prometheus"}, "both deliveries")
            opened = [tocsin.settled(found["id"]) for found in incidents(tocsin, RULE["alert"])]
            up.close()
            for incident in opened:
                await_resolved(tocsin, incident)

    for incident in opened:
        assert (incident["title"], incident["alert_status"]) == (
            RULE["annotations"]["summary"],
            "firing",
        )
        best = next(finding for finding in incident["findings"] if finding["source"] == "runbooks")
        assert best["data"]["path"] == "checkout.md"
        assert best["id"] in incident["report"]["citations"]


def test_alertmanager_fires_and_resolves_as_a_pagerduty_client(tocsin, tmp_path):
    config = {**documented("pagerduty_configs", tocsin), "route": {"receiver": "tocsin"}}
    labels = {"alertname": "DiskFillingUp", "severity": "critical", "service": "store"}
    alert = {"labels": labels, "annotations": {"description": "Full within a day."}}
    with alertmanager(config, tmp_path) as address, httpx.Client(trust_env=False) as client:
        url = f"http://{address}/api/v2/alerts"
        client.post(url, json=[alert]).raise_for_status()
        incident = incident_of(tocsin, "DiskFillingUp")
        assert (incident["severity"], incident["alert_status"]) == ("critical", "firing")
        assert labels.items() <= incident["labels"].items()
        assert incident["alerts"][0]["description"] == "Full within a day."
        client.post(url, json=[{**alert, "endsAt": stamp()}]).raise_for_status()
        await_resolved(tocsin, incident)
