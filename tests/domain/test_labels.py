import pytest

from domain.labels import SERVICE_LABELS, service_named, thing_of

STATE = {"job": "kube-state-metrics", "service": "prom-kube-state-metrics", "instance": "ksm:8080"}


@pytest.mark.parametrize(
    ("job", "service"),
    [
        *((job, None) for job in ("kube-state-metrics", "kubelet", "node_exporter", "blackbox")),
        *((job, None) for job in ("kubernetes-pods", "kubernetes-service-endpoints-slow")),
        *((job, job) for job in ("kubernetes-dashboard", "checkout")),
    ],
)
def test_an_exporters_job_is_no_service(job, service):
    assert service_named({"job": job}, SERVICE_LABELS) == service


@pytest.mark.parametrize(
    ("labels", "thing"),
    [
        (STATE | {"pod": "cart-7d9f8c6b5-x2x4z"}, "cart"),
        (STATE | {"pod": "cart-0", "service": "shop"}, "cart"),
        (STATE | {"pod": "kube-state-metrics-0", "exported_pod": "mail-1"}, "mail"),
        (STATE | {"pod": "kube-state-metrics-0", "node": "n1"}, "n1"),
        (STATE | {"pod": "node-exporter-x2x4z"}, "node-exporter"),
        (STATE | {"job_name": "backup-28391040"}, "backup"),
        ({"job": "node-exporter", "pod": "node-exporter-x2x4z", "instance": "n1"}, "n1"),
        ({"job": "node", "instance": "n1:9100"}, "n1:9100"),
        ({"job": "redis-exporter", "instance": "sessions:9121"}, "sessions:9121"),
        ({"job": "blackbox", "instance": "https://shop.example"}, "https://shop.example"),
        ({"job": "api", "instance": "10.0.0.1:80"}, "api"),
        ({"service": "api", "pod": "web-1"}, "api"),
        ({"kube_deployment": "cart", "pod_name": "cart-abc", "host": "n1"}, "cart"),
        ({"alertname": "Watchdog"}, None),
    ],
)
def test_what_an_alert_is_about(labels, thing):
    assert thing_of(labels) == thing
