"""The trace endpoint, by one span sent as workers send theirs."""

import asyncio
import logging
from logging.handlers import BufferingHandler

from evidence.checks import CheckResult
from observability.tracing import exporter_names, flush_spans, span, start_tracing

_PATIENCE = 10
_MEND = (
    "Check OTEL_EXPORTER_OTLP_ENDPOINT (OTLP over HTTP is usually port 4318), "
    "OTEL_EXPORTER_OTLP_HEADERS, and that the collector runs."
)


async def check_tracing() -> list[CheckResult]:
    if not (names := exporter_names()):
        mend = "For traces, set OTEL_EXPORTER_OTLP_ENDPOINT."
        return [CheckResult("tracing", "off", "no endpoint is set", mend)]
    # Exporters tell of a failure only in their log.
    complaints = BufferingHandler(capacity=1000)
    complaints.setLevel(logging.WARNING)
    for name in ("opentelemetry", "observability.tracing"):
        logging.getLogger(name).addHandler(complaints)
    start_tracing("doctor")
    if complaints.buffer:
        return [CheckResult("tracing", "fail", _text_of(complaints.buffer[0]), _MEND)]
    with span("tocsin doctor") as probe:
        if not probe.is_recording():
            mend = "Unset OTEL_SDK_DISABLED and OTEL_TRACES_SAMPLER to try the endpoint."
            return [CheckResult("tracing", "warn", "the test span was not sampled", mend)]
    sending = asyncio.create_task(flush_spans(patience=2 * _PATIENCE))
    for _ in range(10 * _PATIENCE):
        sent, _pending = await asyncio.wait([sending], timeout=0.1)
        if complaints.buffer:
            return [CheckResult("tracing", "fail", _text_of(complaints.buffer[0]), _MEND)]
        if sent:
            return [CheckResult("tracing", "ok", f"a span was accepted ({', '.join(names)})")]
    return [CheckResult("tracing", "fail", f"no answer within {_PATIENCE} s", _MEND)]


def _text_of(record: logging.LogRecord) -> str:
    return f"{record.getMessage()} {record.exc_info[1] if record.exc_info else ''}"
