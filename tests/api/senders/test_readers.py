import json
from datetime import UTC, datetime

import pytest

from api.problems import Problem
from api.senders.values import labels_of, link, moment
from domain.errors import BadSettings
from infra.settings import settings_from
from infra.settings.intake import FORMATS
from tests.api.senders.bodies import EXPECTED, batch, changed, pod_alert, read, sample, source_of


def test_the_samples_cover_every_built_in_sender():
    assert {source_of(name) for name in EXPECTED} == set(FORMATS)


@pytest.mark.parametrize(
    ("firing", "resolved"),
    [
        ("alertmanager/firing_nanoseconds_zero_end", "alertmanager/resolved"),
        ("azure/metric_fired_sev1", "azure/metric_resolved_sev1"),
        ("cloudwatch/alarm_json_in_string", "cloudwatch/ok"),
        ("datadog/default_triggered", "datadog/default_recovered"),
        ("gcp/open_critical", "gcp/closed_empty_value"),
        ("grafana_legacy/alerting_null_tags", "grafana_legacy/ok"),
        ("pagerduty_events/trigger", "pagerduty_events/resolve_without_payload"),
        ("pagerduty_webhook/triggered_p1", "pagerduty_webhook/resolved"),
        ("prometheus/firing_future_end", "prometheus/resolved_past_end"),
        ("sentry/metric_alert_critical", "sentry/metric_alert_resolved"),
    ],
)
def test_a_resolve_has_the_fingerprint_of_its_firing(firing, resolved):
    first, second = (read(source_of(name), sample(name)) for name in (firing, resolved))
    assert first["fingerprint"] == second["fingerprint"]


@pytest.mark.parametrize(
    ("name", "labels", "starts_at"),
    [
        ("azure/metric_fired_sev1", {"resource": "portal-app"}, "18:22:09.553"),
        ("cloudwatch/alarm_json_in_string", {"alertname": "catalog-db-cpu"}, "15:04:11.682"),
        ("datadog/default_triggered", {"alertname": "API load is high"}, "14:00:00.000"),
        ("datadog/extended_warn_empty_priority", {"service": "uploads"}, "14:20:00.000"),
        ("gcp/open_critical", {"service": "shipping", "team": "logistics"}, "20:00:00.000"),
        ("grafana/firing_with_values", {"service": "search"}, "11:15:10.000"),
        ("pagerduty_events/trigger", {"component": "pgbouncer"}, "11:03:44.120"),
        ("pagerduty_webhook/triggered_p1", {"service": "Storefront"}, "13:00:07.000"),
        ("sentry/issue_alert", {"service": "basket", "environment": "production"}, "16:45:02.318"),
    ],
)
def test_each_sender_gives_labels_and_a_start(name, labels, starts_at):
    alert = read(source_of(name), sample(name))
    assert labels.items() <= alert["labels"].items()
    assert alert["starts_at"] == f"2026-03-04T{starts_at}Z"


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-04T09:12:30Z",
        "2026-03-04t09:12:30z",
        "2026-03-04T09:12:30.000000001Z",
        "2026-03-04T10:12:30+01:00",
        "2026-03-04T09:12:30.000+0000",
        " 2026-03-04 09:12:30 ",
        "2026-03-04 09:12:30 UTC",
        "2026-03-04 10:12:30.0001 +0100 CET m=+12.5",
        "Wed, 04 Mar 2026 09:12:30 GMT",
        1772615550,
        1772615550.0001,
        "1772615550000",
        1772615550000000000,
    ],
)
def test_times_are_read_in_every_usual_form(written):
    assert moment(written) == "2026-03-04T09:12:30.000Z"


@pytest.mark.parametrize(
    "written",
    ["0001-01-01T00:00:00Z", "0001-01-01T00:00:00+05:00", "9999-12-31T23:59:59-05:00", "0", "soon"],
)
def test_an_unset_or_impossible_time_is_left_out(written):
    assert moment(written) is None


def test_a_start_far_in_the_future_is_left_out_since_it_would_hide_later_firings():
    assert "starts_at" not in read("alertmanager", pod_alert("A", starts="2099-01-01T00:00:00Z"))


def test_links_are_web_addresses_or_nothing():
    assert link("?orgId=1", base="https://grafana.example/") == "https://grafana.example/?orgId=1"
    assert link("/graph") is None
    assert link("javascript:alert(1)", base="https://grafana.example/") is None
    assert link("//[", base="https://grafana.example/") is None


@pytest.mark.parametrize(
    "written",
    [
        {"env": "prod", "port": 80, "gone": None, "empty": ""},
        '{"env": "prod", "port": 80}',
        "env:prod, port:80",
        '{env="prod", port="80"}',
        [["env", "prod"], ["port", 80.0]],
        [{"Name": "env", "Value": "prod"}, {"key": "port", "value": 80}],
    ],
)
def test_labels_are_read_in_every_usual_form(written):
    assert labels_of(written) == {"env": "prod", "port": "80"}


@pytest.mark.parametrize(
    ("body", "title"),
    [
        ('{"title": "café"}'.encode("utf-8-sig"), "café"),
        ('{"title": "café"}'.encode("utf-16"), "café"),
        ('{"title": "café – € „Fuß“"}'.encode("cp1252"), "café – € „Fuß“"),
        ('{"title": "café é'.encode()[:-1] + b'"}', "café \ufffd"),
        (b'{"title": "two\nlines", "value": NaN}', "two lines"),
        (rb'{"title": "a\ud800b\u0000c"}', "a\ufffdbc"),
        (rb'{"title": "\u001b[31m[Warn] red\u001b[0m"}', "red"),
        (b'{"tags": ["a", ], "title": "last,}",}', "last,}"),
        (b"title=Load+is+high&alert_type=error", "Load is high"),
        (b"payload=%7B%22title%22%3A%22Load%22%7D", "Load"),
        (json.dumps('{"title": "twice"}').encode(), "twice"),
        (b'[{"title": "listed"}]', "listed"),
    ],
)
def test_a_body_is_read_however_it_was_encoded(body, title):
    assert read("datadog", body)["title"] == title


@pytest.mark.parametrize("written", [" Critical.", "ＣＲＩＴＩＣＡＬ", ["page"], "critical\0"])
def test_a_severity_is_read_however_it_was_typed(written):
    assert read("alertmanager", pod_alert("A", severity=written))["severity"] == "critical"


def test_a_bad_alert_leaves_its_neighbours():
    crowded = pod_alert("Crowded", **{f"label{n}": "x" for n in range(300)})
    result = batch("alertmanager", {"alerts": [None, pod_alert("A"), 7, crowded, pod_alert("B")]})
    assert [alert["labels"]["alertname"] for alert in result.alerts] == ["A", "B"]
    assert list(result.refused) == [0, 2, 3]
    assert "intake.max_labels" in result.refused[3].reason


def test_alerts_are_counted_across_the_messages_of_a_body():
    groups = [{"alerts": [pod_alert("A"), pod_alert("B")]}] * 2
    assert len(batch("alertmanager", groups, intake={"max_alerts": 4}).alerts) == 4
    with pytest.raises(Problem, match="over 3 alerts"):
        batch("alertmanager", groups, intake={"max_alerts": 3})


def test_long_text_is_cut_but_still_tells_alerts_apart():
    one, other = (read("alertmanager", pod_alert("A", pod="x" * 9000 + end)) for end in "12")
    assert (len(one["title"]), len(one["labels"]["pod"])) == (1024, 2048)
    assert one["labels"] == other["labels"]
    assert one["fingerprint"] != other["fingerprint"]


def test_a_prometheus_alert_is_leased():
    assert read("prometheus", sample("prometheus/firing_future_end"))["lapses_at"] > "2098"
    lapse = datetime.fromisoformat(
        read("prometheus", sample("prometheus/labels_only"))["lapses_at"]
    )
    assert 200 < (lapse - datetime.now(UTC)).total_seconds() <= 300


def test_the_halves_of_a_prometheus_pair_send_one_alert():
    halves = [pod_alert("A", prometheus_replica=half) for half in "01"]
    assert len({alert["fingerprint"] for alert in batch("prometheus", halves).alerts}) == 1


def test_a_dedup_key_is_scoped_by_its_routing_key_which_is_not_kept():
    event = sample("pagerduty_events/trigger")
    one, other = (read("pagerduty_events", {**event, "routing_key": key * 32}) for key in "xy")
    assert one["fingerprint"] != other["fingerprint"]
    assert "xxx" not in json.dumps(one)


def test_a_pagerduty_event_from_alertmanager_keeps_the_labels_that_its_alerts_share():
    listed = json.dumps([pod_alert("A", pod) for pod in ("one", "two")])
    event = {"payload": {"summary": "2 firing", "custom_details": {"firing": listed}}}
    assert read("pagerduty_events", event)["labels"] == {"alertname": "A", "namespace": "shop"}


def test_a_reopened_pagerduty_incident_starts_anew():
    event = sample("pagerduty_webhook/triggered_p1")
    event["event"] |= {"event_type": "incident.reopened", "occurred_at": "2026-03-04T15:00:00Z"}
    assert read("pagerduty_webhook", event)["starts_at"] == "2026-03-04T15:00:00.000Z"


@pytest.mark.parametrize(
    ("source", "body"),
    [
        ("alertmanager", {"alerts": []}),
        ("cloudwatch", {"Type": "Notification", "Message": "Hello from the console"}),
        (
            "cloudwatch",
            {"detail-type": "CloudWatch Alarm Configuration Change", "detail": {"alarmName": "a"}},
        ),
        ("pagerduty_events", {"event_action": "acknowledged", "dedup_key": "a"}),
        ("grafana_legacy", {"ruleName": "Memory", "state": "pending"}),
        ("pagerduty_webhook", {"event": {"event_type": "service.updated", "data": {"id": "S"}}}),
        ("pagerduty_webhook", {"event": {"data": {"type": "incident_note", "incident": {}}}}),
        ("sentry", {"action": "created", "data": {"comment": "Looking", "issue_id": 1}}),
        ("sentry", {"action": "assigned", "data": {"issue": {"id": "1", "title": "Oops"}}}),
    ],
)
def test_an_event_that_is_no_alert_yields_none_and_is_not_refused(source, body):
    result = batch(source, body)
    assert (result.alerts, result.refused) == ([], {})


def test_a_sentry_issue_resolves_its_alert_and_users_stay_out_of_labels():
    body = changed(sample("sentry/issue_alert"), ("data", "event", "tags", 1), ["user.email", "a"])
    firing = read("sentry", body)
    ending = read("sentry", {"action": "resolved", "data": {"issue": {"id": 50021}}})
    assert (ending["status"], ending["fingerprint"]) == ("resolved", firing["fingerprint"])
    assert "user.email" not in firing["labels"]


def test_datadog_monitors_are_told_apart_by_scope():
    titles = [f"[Re-Triggered on {{host:{host},disk:[c]}}] [prod] Disk" for host in "ab"]
    one, other = (read("datadog", {"title": title, "alert_id": "$ALERT_ID"}) for title in titles)
    assert one["title"] == other["title"] == "[prod] Disk"
    assert one["fingerprint"] != other["fingerprint"]


@pytest.mark.parametrize(
    ("source", "body", "expected"),
    [
        (
            "azure",
            {"data": {"status": "Deactivated", "context": {"name": "cpu", "severity": "1"}}},
            ("cpu", "resolved", "high"),
        ),
        (
            "cloudwatch",
            {"detail": {"alarmName": "cpu", "state": {"value": "OK"}}},
            ("cpu", "resolved", "medium"),
        ),
        (
            "cloudwatch",
            {"Subject": 'ALARM: "cpu" in EU (Ireland)', "Message": '{"AlarmName": "cp'},
            ("cpu", "firing", "medium"),
        ),
        (
            "grafana_legacy",
            {"title": "[RESOLVED] Disk", "alerts": [pod_alert("Disk", status="resolved")]},
            ("Disk on pod-0", "resolved", "medium"),
        ),
        (
            "alertmanager",
            {"alerts": [pod_alert("Disk", Severity="Critical")]},
            ("Disk on pod-0", "firing", "critical"),
        ),
        (
            "pagerduty_events",
            {"event_action": "Resolved", "dedup_key": "disk"},
            ("disk", "resolved", "medium"),
        ),
        (
            "gcp",
            {"version": "1.0", "exception_info": {"type": "KeyError", "message": "id"}},
            ("KeyError: id", "firing", "medium"),
        ),
        (
            "sentry",
            {"id": "7", "project": "shop", "level": "fatal", "message": "Oops", "event": {}},
            ("Oops", "firing", "critical"),
        ),
    ],
)
def test_the_other_shapes_of_a_sender_are_read(source, body, expected):
    alert = read(source, body)
    assert (alert["title"], alert["status"], alert["severity"]) == expected


_ERRORS = {"MetricName": "Errors", "Dimensions": [{"name": "FunctionName", "value": "pay"}]}
_FORMULA = [{"Expression": "m1 / 60"}, {"Id": "m1", "MetricStat": {"Metric": _ERRORS}}]
_BRIDGED = [{"metricStat": {"metric": {"name": "CPU", "dimensions": {"ServiceName": "pay"}}}}]


@pytest.mark.parametrize(
    ("source", "body"),
    [
        ("cloudwatch", {"AlarmName": "a", "Trigger": _ERRORS}),
        ("cloudwatch", {"AlarmName": "a", "Trigger": {"Metrics": _FORMULA}}),
        ("cloudwatch", {"detail": {"alarmName": "a", "configuration": {"metrics": _BRIDGED}}}),
        ("azure", {"essentials": {"alertId": "a"}, "alertContext": {"labels": {"service": "pay"}}}),
    ],
)
def test_the_service_is_found_in_every_kind_of_rule(source, body):
    assert read(source, body)["labels"]["service"] == "pay"


MAPPED = {
    "checks": {
        "labels": {"team": "edge"},
        "mapping": {
            "alerts": "result.checks",
            "title": ["headline", "name"],
            "fingerprint": ["name", "$.site"],
            "status": "state",
            "resolved_when": "1",
            "ignored_when": ["paused"],
            "severity": "levels.0",
            "severities": {"Red": "critical"},
            "labels": {"service": "meta.app.name", "site": "$.site"},
        },
    }
}


def test_a_mapping_reads_any_json():
    checks = [
        {"name": "dns", "state": 0, "levels": ["RED"], "meta": {"app.name": "resolver"}},
        {"name": "dns", "headline": "DNS is back", "state": 1},
        {"name": "ntp", "state": "Paused"},
        {"other": True},
    ]
    result = batch("checks", {"site": "ams", "result": {"checks": checks}}, senders=MAPPED)
    down, up = result.alerts
    assert (down["title"], down["status"], down["severity"]) == ("dns", "firing", "critical")
    assert down["labels"] == {"team": "edge", "service": "resolver", "site": "ams"}
    assert (up["title"], up["status"]) == ("DNS is back", "resolved")
    assert up["fingerprint"] == down["fingerprint"]
    assert [refusal.reason for refusal in result.refused.values()] == [
        'there is no title at "headline"'
    ]


@pytest.mark.parametrize(
    ("senders", "advice"),
    [
        ({"graphana": {}}, "did you mean grafana"),
        ({"datadog": {"secret": "s"}}, "signs nothing"),
        ({"gcp": {"topics": ["arn:aws:sns:eu-west-1:1:t"]}}, "only to the cloudwatch"),
        ({"cloudwatch": {"topics": ["alarms"]}}, "ARN"),
        ({"grafana": {"timestamp_header": "X-Time"}}, "without secret"),
        ({"sentry": {"secret": " "}}, "give one line"),
    ],
)
def test_sender_settings_that_would_do_nothing_are_refused(senders, advice):
    with pytest.raises(BadSettings, match=advice):
        settings_from({"senders": senders})


@pytest.mark.parametrize("severity", ["P0", "SEV-0", "SEV-1", "P1"])
def test_the_gravest_numbered_severities_are_critical(severity):
    alert = {"labels": {"alertname": "Down", "severity": severity}}
    assert read("alertmanager", {"alerts": [alert]})["severity"] == "critical"


def test_an_azure_health_alert_that_fires_as_resolved_resolves_the_first():
    def health(number, status):
        essentials = {"alertId": f"/alerts/{number}", "alertRule": "health", "severity": "Sev4"}
        essentials |= {"monitorCondition": "Fired", "monitoringService": "ServiceHealth"}
        context = {"status": status, "properties": {"trackingId": "AB-12", "title": "VMs are down"}}
        return read("azure", {"data": {"essentials": essentials, "alertContext": context}})

    first, second = health(1, "Active"), health(2, "Resolved")
    assert (first["status"], second["status"]) == ("firing", "resolved")
    assert first["fingerprint"] == second["fingerprint"]


def test_a_dbt_model_of_which_some_batches_failed_is_an_alert():
    result = {"unique_id": "model.shop.events", "status": "partial success"}

    alert = read("dbt", {"results": [result]})

    assert (alert["status"], alert["title"]) == ("firing", "dbt some batches failed: events")
