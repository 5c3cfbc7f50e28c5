"""Which calls the diagnosis lets the settings approve."""

import pytest

from evidence.findings import dependency
from graphs.unattended import reason_to_ask
from infra.settings import settings_from
from testsupport.reasoning import incident

CHECKOUT = {"service": "checkout", "namespace": "shop", "node": "n1"}
PAYMENTS = {"service": "payments", "namespace": "shop"}


def reason(labels, arguments, blamed, proposed_by="rule", actions=(), **diagnosis):
    state = incident(subject={"labels": labels}, actions=list(actions), turn={"kind": "open"})
    diagnosis = {"component": blamed, "kind": "crash", **diagnosis} if blamed != "" else None
    state["report"] = {"cause": blamed, "diagnosis": diagnosis, "suspects": []}
    state["dependencies"] = [dependency("checkout", "payments")]
    proposal = {"id": "1-fix", "name": "fix", "arguments": arguments, "labels": labels}
    return reason_to_ask(proposal | {"proposed_by": proposed_by}, state, settings_from({}))


@pytest.mark.parametrize(
    ("labels", "arguments", "blamed"),
    [
        (PAYMENTS, {}, "Payments"),
        (PAYMENTS, {"replicas": 4, "mode": "gently"}, "payments"),
        ({"pod": "payments-7d9f8b6c5d-x2x4z"}, {"pod": "payments-7d9f8b6c5d-x2x4z"}, "payments"),
        ({"service": "cart-service", "deployment": "cart"}, {"name": "cart-service"}, "cart"),
        ({"instance": "db1:9100"}, {}, "db1"),
        ({"table": "orders"}, {}, "orders"),
        (CHECKOUT, {"workload": "deployment/payments"}, "payments"),
        (CHECKOUT, {"node": "n1"}, "n1"),
        (CHECKOUT, {"service": "checkout"}, ""),
    ],
)
def test_an_action_on_the_culprit_or_with_no_diagnosis_follows_its_rule(labels, arguments, blamed):
    assert reason(labels, arguments, blamed) is None


@pytest.mark.parametrize(
    ("labels", "arguments", "blamed"),
    [
        (CHECKOUT, {}, "payments"),
        (CHECKOUT, {"service": "checkout"}, "n1"),
        (CHECKOUT, {"service": "checkout"}, None),
        (CHECKOUT, {"services": ["payments", "checkout"]}, "payments"),
        (CHECKOUT | {"upstream": "payments"}, {}, "payments"),
        (CHECKOUT | {"namespace": "payments"}, {"namespace": "payments", "n": 1}, "payments"),
        (PAYMENTS, {"service": "checkout"}, "payments"),
        ({"alertname": "Slow"}, {}, "payments"),
    ],
)
def test_an_action_on_anything_else_is_put_to_a_person(labels, arguments, blamed):
    assert "the diagnosis points to" in reason(labels, arguments, blamed)


def test_a_namesake_in_another_place_is_not_the_culprit():
    assert reason(PAYMENTS, {}, "payments", place={"namespace": "shop", "env": "prod"}) is None
    assert "namespace billing" in reason(PAYMENTS, {}, "payments", place={"namespace": "billing"})


def test_a_models_word_alone_runs_nothing():
    assert "model" in reason(PAYMENTS, {}, "payments", by="model")
    assert "model" in reason(PAYMENTS, {}, "", proposed_by="model")
    assert "model" in reason(PAYMENTS, {"service": "ledger"}, "payments", proposed_by="model")
    assert reason(PAYMENTS, {"service": "payments"}, "payments", proposed_by="model") is None


def test_what_was_put_to_a_person_stays_with_a_person():
    lapsed = {"id": "1-fix", "name": "fix", "tries": 0, "decided_by": "tocsin"}
    assert "asked about it before" in reason(PAYMENTS, {}, "payments", actions=[lapsed])
