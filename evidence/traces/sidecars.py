"""A mesh's proxies report as services of their own. Here they become part of their workloads."""

from collections.abc import Sequence
from dataclasses import replace

from evidence.traces.spans import Span


def workload_of(span: Span) -> str:
    """Istio names the proxy of `cart` `cart.shop`, after its namespace."""
    if not _is_proxy(span):
        return span.service
    namespace = span.attributes.get("istio.namespace") or span.resource.get("k8s.namespace.name")
    return span.service.removesuffix(f".{namespace}")


def without_sidecars(spans: Sequence[Span]) -> Sequence[Span]:
    """A proxy's span is kept only where the application has none for its end of the call."""
    proxies = {(span.trace, span.id): span for span in spans if _is_proxy(span)}
    if not proxies:
        return spans
    own = [span for span in spans if not _is_proxy(span)]
    clients = {(span.trace, span.id) for span in own if span.kind == "client"}
    served = {(span.trace, span.parent) for span in own if span.kind == "server"}
    doubles = {
        key: span
        for key, span in proxies.items()
        if (key in served if span.kind == "server" else (span.trace, span.parent) in clients)
    }
    kept = []
    for span in spans:
        if (span.trace, span.id) not in doubles:
            parent = span.parent
            # At most the server's proxy, then the client's.
            for _ in range(2):
                parent = double.parent if (double := doubles.get((span.trace, parent))) else parent
            kept.append(replace(span, parent=parent, service=workload_of(span)))
    return kept


def _is_proxy(span: Span) -> bool:
    return span.attributes.get("component") == "proxy"
