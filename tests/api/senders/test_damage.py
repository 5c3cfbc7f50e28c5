"""Whatever is done to a sample's fields, it is read, and its alerts are not lost."""

import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from domain.alerts import Alert
from domain.clock import millis_of_stamp
from tests.api.senders.bodies import DROP, EXPECTED, batch, changed, paths, sample, source_of

DAMAGE = [DROP, None, "", "odd \0\ud800", "{", 0, -1e308, 10**30, True, [], [[None]], {}, {"a": {}}]
# Without these, nothing in the body says that it is an alert.
RESULT = ((), ("unique_id",), ("status",))
ESSENTIAL = {
    "azure": {("data",), ("data", "essentials")},
    "cloudwatch": set(),
    "dbt": {("results",), *(("results", n, *key) for n in (0, 1) for key in RESULT)},
    "gcp": {("incident",)},
    "pagerduty_events": {("dedup_key",), ("payload",)},
    "pagerduty_webhook": {("event",), ("event", "data")},
    "prometheus": {(0, "labels")},
    "sentry": {("data",), ("data", "event")},
}
ALERT = TypeAdapter(Alert)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=6,
)


def assert_storable(alerts):
    for alert in alerts:
        ALERT.validate_python(alert, strict=True)
        assert alert["title"]
        assert b"\\u0000" not in orjson.dumps(alert).replace(b"\\\\", b"")
        assert all(millis_of_stamp(at) > 0 for key, at in alert.items() if key.endswith("_at"))


@pytest.mark.parametrize("name", EXPECTED)
def test_no_damage_to_one_field_loses_an_alert(name):
    source, document, wanted = source_of(name), sample(name), len(EXPECTED[name]["alerts"])
    for path in paths(document):
        is_alert = isinstance(path[-1], int) and path[:-1] in ((), ("alerts",))
        for value in DAMAGE:
            result = batch(source, changed(document, path, value))
            assert_storable(result.alerts)
            if path in ESSENTIAL.get(source, ()) or path == ("alerts",):
                continue
            assert len(result.alerts) >= wanted - is_alert, (path, value)


def test_no_damage_to_the_alarm_inside_an_sns_envelope_loses_it():
    envelope = sample("cloudwatch/alarm_json_in_string")
    alarm = json.loads(envelope["Message"])
    for path in paths(alarm):
        for value in DAMAGE:
            message = json.dumps(changed(alarm, path, value))
            alerts = batch("cloudwatch", {**envelope, "Message": message}).alerts
            assert_storable(alerts)
            assert len(alerts) == 1, (path, value)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.data(), st.sampled_from(sorted(EXPECTED)), st.sampled_from(sorted(EXPECTED)))
def test_any_damage_to_many_fields_is_read_by_any_sender(data, name, other):
    document = sample(name)
    for _ in range(data.draw(st.integers(1, 5))):
        if places := list(paths(document)):
            place = data.draw(st.sampled_from(places))
            document = changed(document, place, data.draw(st.just(DROP) | ANY_JSON))
    for source in (source_of(name), source_of(other)):
        assert_storable(batch(source, document).alerts)
