"""One trace per incident. Its `traceparent` is stored with it, so any worker can add to it."""

import asyncio
import logging
import os
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from typing import TYPE_CHECKING

from opentelemetry import trace
from opentelemetry.context import Context, attach, detach
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import AttributeValue

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

log = logging.getLogger(__name__)
tracer = trace.get_tracer("tocsin")

_propagator = TraceContextTextMapPropagator()
_flushing = threading.Lock()


def start_tracing(instance: str) -> None:
    """Export as the standard OTEL_* variables say. With none set, spans cost nothing."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return
    exporters = [exporter for name in exporter_names() if (exporter := _exporter(name))]
    if not exporters:
        return
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    defaults = {"service.name": "tocsin", "service.instance.id": instance}
    resource = Resource.create(defaults).merge(OTELResourceDetector().detect())
    # The SDK's own exit hook would wait out a dead collector.
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    # A killed worker loses what it has not sent, so send often.
    delay = None if "OTEL_BSP_SCHEDULE_DELAY" in os.environ else 250
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=delay))
    trace.set_tracer_provider(provider)


def exporter_names() -> list[str]:
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    default = "otlp" if any(map(os.environ.get, endpoints)) else "none"
    names = (os.environ.get("OTEL_TRACES_EXPORTER") or default).split(",")
    return [name.strip() for name in names if name.strip() != "none"]


def _exporter(name: str) -> "SpanExporter | None":
    """A platform may set these variables for every pod, so none of them stops a worker."""
    if name == "otlp":
        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
            "OTEL_EXPORTER_OTLP_PROTOCOL"
        )
        name = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    for found in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = found.load()()
        return exporter
    advice = f"install opentelemetry-exporter-{name.replace('_', '-')}, or use http/protobuf"
    log.warning("no traces are sent by %s: %s", name, advice)
    return None


async def flush_spans(patience: float = 0.1) -> None:
    """Send finished spans now, before a long wait in which the process might be killed.

    While an earlier flush is stuck on a dead collector, this returns at once.
    """
    force_flush = getattr(trace.get_tracer_provider(), "force_flush", None)
    if not force_flush or not _flushing.acquire(blocking=False):
        return
    loop, sent = asyncio.get_running_loop(), asyncio.Event()

    def flush() -> None:
        try:
            force_flush()
        finally:
            _flushing.release()
        with suppress(RuntimeError):  # the loop has closed meanwhile
            loop.call_soon_threadsafe(sent.set)

    threading.Thread(target=flush, name="flush-spans", daemon=True).start()
    with suppress(TimeoutError):
        await asyncio.wait_for(sent.wait(), patience)


@contextmanager
def span(
    name: str,
    attributes: Mapping[str, AttributeValue] | None = None,
    kind: SpanKind = SpanKind.INTERNAL,
) -> Iterator[Span]:
    """A span that records no exception by itself, since its text may hold a secret."""
    # `start_as_current_span` nests three more generators, for each node of each incident.
    current = tracer.start_span(name, kind=kind, attributes=attributes)
    outer = attach(trace.set_span_in_context(current))
    try:
        yield current
    finally:
        detach(outer)
        current.end()


def mark_failed(failed: Span, error: BaseException, masked_text: str) -> None:
    failed.set_attribute("error.type", type(error).__name__)
    failed.set_status(StatusCode.ERROR, masked_text[:500])


def traceparent_of(root: Span) -> str:
    """With tracing off an incident still gets a trace id, which ties its log lines together."""
    carrier: dict[str, str] = {}
    _propagator.inject(carrier, trace.set_span_in_context(root))
    return carrier.get("traceparent") or f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"


def context_of(traceparent: str) -> Context:
    return _propagator.extract({"traceparent": traceparent}, Context())
