"""From a rule that fires in a real Prometheus, over real services, to the report."""

from api.senders.registry import Senders
from cli.samples.shop import running_shop
from graphs.reasoning.conclude import from_findings
from infra.local.prometheus import local_prometheus
from infra.settings import Settings
from tests.services.support import gather, serving, subject
from tests.support.waiting import program, wait_for


async def test_the_report_names_the_slowed_service_and_not_its_caller(tmp_path):
    program("prometheus", install="apt install prometheus")
    sent = []

    with (
        serving(lambda path, body, headers: sent.append(body) or (200, "")) as receiver,
        running_shop(tmp_path) as shop,
        local_prometheus(shop.prometheus_config(receiver)) as prometheus,
    ):
        shop.wait_for_baseline()
        shop.slow("payments")
        [alert] = Senders(Settings()).get("prometheus").read(wait_for(lambda: sent)[-1]).alerts
        about = subject(alert["labels"]) | {"alerts": [alert], "started_at": alert["starts_at"]}
        findings, unchecked = await gather(shop.settings(prometheus.url), about)

    report = from_findings({"subject": about, "findings": list(findings.values())})
    assert alert["labels"]["service"] == "checkout"
    assert report["summary"].startswith("Likeliest suspect: payments ")
    assert "metrics:checkout" not in findings
    assert "turned true" in findings["metrics:alert-rule"]["summary"]
    assert "connection pool exhausted" in findings["logs:payments"]["summary"]
    assert unchecked == []
