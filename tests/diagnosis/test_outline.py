"""The report that code writes from weighed claims."""

from graphs.summary import from_findings
from infra.settings import settings_from
from tests.diagnosis.test_scoring import ALERT, accused


def report_on(*findings):
    return from_findings({"subject": ALERT, "findings": list(findings)}, settings_from({}))


def test_the_onset_is_told_once():
    report = report_on(accused("web", "slow") | {"summary": "web slowed at 20:24 UTC."})

    assert report["summary"] == "web slowed at 20:24 UTC."


def test_a_lead_that_only_moves_along_says_so():
    bystander = accused("mailer", "slow", "weak", link="correlated")

    report = report_on(accused("web", "cpu", "weak"), bystander)

    assert [lead["reason"] for lead in report["suspects"]] == [
        "web has cpu.",
        "mailer has slow. Only its timing links it to this alert.",
    ]
    assert "mailer" not in report["summary"]
