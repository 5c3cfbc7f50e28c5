"""CloudWatch alarms: in an SNS envelope, raw, or as EventBridge words them."""

import logging
import re
from collections.abc import Iterator
from urllib.parse import quote

from api.senders.drafts import AlertDraft, Unusable
from api.senders.values import Json, inner, items, labels_of, link, moment, runbook_in, text, word

log = logging.getLogger(__name__)

_SUBJECT = re.compile(r'(ALARM|OK|INSUFFICIENT_DATA): "(.+)" in ')
_ARN = re.compile(r"arn:(aws[\w-]*):cloudwatch:([a-z0-9-]+):(\d*):alarm:(.+)")
_ALARM_KEYS = {"AlarmName", "AlarmArn", "NewStateValue"}
_USUAL_NAMES = {
    "ServiceName": "service",
    "FunctionName": "service",
    "ClusterName": "cluster",
    "Namespace": "namespace",
}


def is_envelope(message: Json) -> bool:
    return "Message" in message or "TopicArn" in message


def read(message: Json) -> Iterator[AlertDraft | Unusable]:
    if word(message.get("Type")).endswith("confirmation"):
        return
    enveloped = is_envelope(message)
    content = inner(message, "Message") if enveloped else message
    if word(content.get("detail-type")) == "cloudwatch alarm configuration change":
        return
    alarm = _from_eventbridge(content) if "alarmName" in inner(content, "detail") else content
    if subject := _SUBJECT.match(text(message.get("Subject"))[:1024]):
        said = {name: value for name, value in alarm.items() if value}
        alarm = {"NewStateValue": subject[1], "AlarmName": subject[2], **said}
    if _ALARM_KEYS & alarm.keys():
        yield _draft(alarm, message.get("Timestamp"))
    elif enveloped:
        log.info("an SNS message that is no CloudWatch alarm was passed over")
    else:
        yield Unusable('it is neither an SNS envelope nor an alarm with an "AlarmName"')


def _from_eventbridge(event: Json) -> Json:
    detail, state = inner(event, "detail"), inner(event, "detail", "state")
    return {
        "AlarmName": detail.get("alarmName"),
        "AlarmArn": text(*items(event.get("resources"))[:1]),
        "AlarmDescription": inner(detail, "configuration").get("description"),
        "NewStateValue": state.get("value"),
        "NewStateReason": state.get("reason"),
        "Trigger": {"Metrics": inner(detail, "configuration").get("metrics")},
        "StateChangeTime": text(state.get("timestamp"), event.get("time")),
    }


def _metric(trigger: Json) -> Json:
    """What the alarm watches, under lower-case keys. Of a formula's metrics, the first."""
    entries = (_lowered(entry) for entry in items(trigger.get("Metrics")))
    stats = (_lowered(entry.get("metricstat")).get("metric") for entry in entries)
    return _lowered(next(filter(None, stats), trigger))


def _lowered(value: object) -> Json:
    return {key.lower(): field for key, field in inner(value).items()}


def _draft(alarm: Json, sent_at: object) -> AlertDraft:
    arn = _ARN.fullmatch(text(alarm.get("AlarmArn")))
    partition, region, account, arn_name = arn.groups() if arn else ("", "", "", "")
    name, state = text(alarm.get("AlarmName"), arn_name), word(alarm.get("NewStateValue"))
    metric = _metric(inner(alarm, "Trigger"))
    dimensions = labels_of(metric.get("dimensions"))
    note = text(alarm.get("AlarmDescription"))
    at = moment(alarm.get("StateChangeTime"), sent_at)
    console = f"https://{region}.console.aws.amazon.com/cloudwatch/home?region={region}"
    return AlertDraft(
        identity=text(alarm.get("AlarmArn"), name),
        resolved=state == "ok",
        title=f"{name}: no data" if name and state == "insufficient_data" else name,
        description=f"{note}\n{text(alarm.get('NewStateReason'))}".strip(),
        labels=labels_of(
            dimensions,
            [[usual, dimensions.get(theirs)] for theirs, usual in _USUAL_NAMES.items()],
            {"metric": text(metric.get("metricname"), metric.get("name"))},
            {"metric_namespace": metric.get("namespace")},
            {"alertname": name, "region": region, "account": account},
        ),
        starts_at=None if state == "ok" else at,
        ends_at=at,
        runbook_url=runbook_in(note),
        url=link(f"{console}#alarmsV2:alarm/{quote(name, safe='')}")
        if partition == "aws"
        else None,
    )
