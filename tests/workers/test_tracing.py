import json
import threading

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.workers.support import runbooks_in
from testsupport.waiting import wait_for


def exported(receiver):
    return [
        span
        for call in list(receiver.calls)
        for resource in ExportTraceServiceRequest.FromString(call.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def attributes(span):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in span.attributes}


def test_one_trace_is_exported_and_a_hung_collector_holds_nothing_up(stack, model_server, receiver):
    stack.start(
        {"runbooks": runbooks_in(stack.folder), "models": model_server.models()},
        environment={
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "OTEL_EXPORTER_OTLP_TIMEOUT": "900",
        },
    )
    labels = {"alertname": "DiskFull"}
    incident = stack.settled(stack.open(description="password=hunter2222", labels=labels))
    wanted = {"POST /v1/incidents", "attempt", "assess", "runbooks", "diagnose", "verify", "report"}
    wait_for(lambda: wanted <= {span.name for span in exported(receiver)}, "every span")

    spans = exported(receiver)
    assert {span.trace_id.hex() for span in spans} == {incident["trace_id"]}
    assert [span.name for span in spans if not span.parent_span_id] == ["POST /v1/incidents"]
    [chat] = [attributes(s) for s in spans if attributes(s).get("gen_ai.operation.name") == "chat"]
    assert chat["gen_ai.request.model"] == "cheap"
    assert chat["gen_ai.usage.input_tokens"] == model_server.input_tokens
    assert chat["gen_ai.usage.output_tokens"] == model_server.output_tokens
    assert incident["usage"]["cost_usd"] in chat.values()
    assert not any(b"hunter2222" in call.body for call in receiver.calls)

    worker = stack.workers[0]
    wait_for(lambda: "incident completed" in worker.output)
    last = [json.loads(line) for line in worker.output.splitlines()][-1]
    assert (last["incident_id"], last["trace_id"]) == (incident["id"], incident["trace_id"])

    hung = threading.Event()
    receiver.reply = lambda call: hung.wait() and 200
    try:
        for _ in range(3):
            stack.settled(stack.open(labels=labels))
        assert worker.terminate() == 0
    finally:
        hung.set()
