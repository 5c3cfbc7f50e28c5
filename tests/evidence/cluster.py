"""Fifty minutes of a cluster, as its exporters would have published it.

The samples carry their own times, so one scrape gives a real Prometheus the whole history.
"""

import json
import random

MI = 2**20
MINUTES = 50
ODD_NAMESPACE = 'a"} or up{x=~".*\\ (1)'
BOUNDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, float("inf"))


class Cluster:
    """Times are given in minutes before `now`."""

    def __init__(self, now):
        self.now = now
        self.lines = []
        self._chance = random.Random(0)
        self._workloads()
        self._services()

    def ago(self, minutes):
        return self.now - minutes * 60

    def series(self, name, labels, value, since=MINUTES, until=0):
        pairs = ",".join(f"{key}={json.dumps(str(text))}" for key, text in labels.items())
        for tick in range(int(since * 4), int(until * 4) - 1, -1):
            sample = value(tick / 4) if callable(value) else value
            self.lines.append(f"{name}{{{pairs}}} {sample} {int(self.ago(tick / 4) * 1000)}\n")

    def counter(self, name, labels, per_scrape, reset_at=None):
        total = 0

        def value(ago):
            nonlocal total
            total = 0 if ago == reset_at else total + per_scrape(ago)
            return total

        self.series(name, labels, value)

    def pod(self, name, node="node-a", image="v1", since=MINUTES, until=0, limit=256, **state):
        life = {"since": since, "until": until}
        pod = {"namespace": "prod", "pod": name, "uid": f"uid-{name}"}
        own = {**pod, "container": state.get("container", name.split("-")[0])}
        prefix = "kube_pod_init_container" if state.get("init") else "kube_pod_container"
        made_by = "Job" if "failed" in state else "ReplicaSet"
        self.series("kube_pod_info", {**pod, "node": node, "created_by_kind": made_by}, 1, **life)
        self.series("kube_pod_created", pod, self.ago(5000 if since == MINUTES else since), **life)
        if state.get("pending"):
            return self.series("kube_pod_status_phase", {**pod, "phase": "Pending"}, 1, **life)
        if "unready" in state:
            unready = lambda ago: int(ago <= state["unready"])  # noqa: E731
            self.series("kube_pod_status_ready", {**pod, "condition": "false"}, unready, **life)
            self.series("kube_pod_status_phase", {**pod, "phase": "Running"}, 1, **life)
        evicted = lambda ago: int(ago <= state.get("evicted", -1))  # noqa: E731
        if ended := state.get("failed"):
            self.series("kube_pod_status_phase", {**pod, "phase": "Failed"}, 1, ended)
            self.series(f"{prefix}_status_terminated_reason", {**own, "reason": "Error"}, 1, ended)
            self.series(f"{prefix}_status_last_terminated_exitcode", own, 2, ended)
        if state.get("unschedulable"):
            return self.series("kube_pod_status_unschedulable", pod, 1, **life)
        self.series("kube_pod_status_reason", {**pod, "reason": "Evicted"}, evicted, **life)
        image = f"registry.example.com/shop/{own['container']}:{image}"
        self.series(f"{prefix}_info", {**own, "image": image, "image_spec": image}, 1, **life)
        for resource, unit, size in (("cpu", "core", 1), ("memory", "byte", limit * MI)):
            limited = {**own, "node": node, "resource": resource, "unit": unit}
            self.series(f"{prefix}_resource_limits", limited, size, **life)
        exits = state.get("exits", ())
        restarts = lambda ago: sum(at >= ago for at in exits)  # noqa: E731
        self.series(f"{prefix}_status_restarts_total", own, restarts, **life)
        if exits:
            ended = {"since": min(max(exits), since), "until": until}
            last = f"{prefix}_status_last_terminated"
            self.series(f"{last}_reason", {**own, "reason": state["reason"]}, 1, **ended)
            self.series(f"{last}_exitcode", own, state["code"], **ended)
        if waiting := state.get("waiting"):
            self.series(
                f"{prefix}_status_waiting_reason",
                {**own, "reason": waiting},
                1,
                state.get("waited", 2),
            )
        peak = state.get("peak", 100)
        memory = lambda ago: MI * peak * (1 - 0.2 * (ago % 3) * bool(exits))  # noqa: E731
        cgroup = {"namespace": "prod", "pod": name, "service": "kubelet"}
        for container in (own["container"], ""):
            labels = {**cgroup, "container": container}
            self.series("container_memory_working_set_bytes", labels, memory, **life)
        return None

    def _workloads(self):
        oom = {"reason": "OOMKilled", "code": 137}
        looping = {"exits": (15, 12, 9, 3), "waiting": "CrashLoopBackOff"}
        self.pod("cart-5d8f7c6b9d-x2x7k", image="v1", until=20)
        self.pod("cart-7c9b5f4d88-q4zrt", "node-a", "v2", since=20, peak=252, **oom, **looping)
        self.pod("cart-7c9b5f4d88-m9vwn", "node-b", "v2", since=20, peak=250, **oom, **looping)
        self.pod("cart-api-6b7c8d9f5g-bbbbb", container="api")
        for name, node in (("bbbbb", "node-c"), ("ccccc", "node-c")):
            self.pod(f"search-66f9c7d5b4-{name}", node, reason="Error", code=139, **looping)
        self.pod("search-66f9c7d5b4-ddddd", "node-a")
        self.pod("ledger-0", peak=250, exits=(4000,), **oom)
        self.pod("mailer-0", peak=60, **oom, **looping)
        self.pod("thumbs-0", peak=250, exits=(24,), **oom)
        self.pod("web-5d8f7c6b9d-bbbbb", image="v7")
        self.pod("web-7c9b5f4d88-ccccc", image="v8-typo", since=16, waiting="ImagePullBackOff")
        self.pod("web-5d8f7c6b9d-ddddd", image="v7", since=10)
        self.pod("batch-7c9b5f4d88-ccccc", node="", since=16, unschedulable=True)
        self.pod("uploads-0", waiting="ContainerCreating", waited=MINUTES)
        self.pod("fresh-0", since=2, waiting="ContainerCreating", unready=2)
        self.pod("billing-0", waiting="CreateContainerConfigError", waited=10)
        self.pod("reports-0", evicted=8)
        self.pod("backup-29012345-x2x7k", since=12, failed=9)
        self.pod("gateway-0", unready=20)
        self.pod("indexer-0", pending=True)
        self.pod("db-0", container="migrate", init=True, reason="Error", code=1, **looping)
        self.pod("cache-5d8f7c6b9d-bbbbb", limit=512, until=20)
        self.pod("cache-7c9b5f4d88-ccccc", limit=128, since=20, peak=127, **oom, **looping)

    def _histogram(self, name, labels, seconds, reset_at=None):
        for bound in BOUNDS:
            bucket = {**labels, "le": "+Inf" if bound == BOUNDS[-1] else bound}
            within = lambda ago, bound=bound: 100 * (seconds(ago) <= bound)  # noqa: E731
            self.counter(f"{name}_bucket", bucket, within, reset_at)
        self.counter(f"{name}_count", labels, lambda ago: 100, reset_at)
        noisy = lambda ago: 100 * seconds(ago) * self._chance.uniform(0.9, 1.1)  # noqa: E731
        self.counter(f"{name}_sum", labels, noisy, reset_at)

    def _services(self):
        def slowed(usual, by):
            return lambda ago: usual + by * (ago < 8)

        for namespace, name, by in (
            ("slow", "http_request_duration_seconds", 2),
            ("calm", "http_request_duration_seconds", 0),
            ("custom", "shop_rpc_seconds", 2),
            (ODD_NAMESPACE, "http_server_request_duration_seconds", 2),
        ):
            for service, seconds, reset_at in (
                ("checkout", slowed(0.2, by), None),
                ("payments", slowed(0.08, by), None),
                ("catalog", slowed(0.04, 0), 6),
            ):
                self._histogram(
                    name, {"namespace": namespace, "service": service}, seconds, reset_at
                )
        for service, share in (("checkout", 0.1), ("payments", 0.3), ("catalog", 0)):
            labels = {"namespace": "failing", "app": service}
            self.counter("http_requests_total", {**labels, "status": 200}, lambda ago: 100)
            # The same requests again, as most libraries count them.
            timed = lambda ago, share=share: 100 + 100 * share * (ago < 8)  # noqa: E731
            self.counter("http_request_duration_seconds_count", labels, timed)
            if share:
                failed = lambda ago, share=share: (8 - ago) * 400 * share  # noqa: E731
                self.series("http_requests_total", {**labels, "status": 503}, failed, since=8)
        for env, by in (("production", 0), ("staging", 2)):
            for service, usual in (("checkout", 0.2), ("payments", 0.08)):
                labels = {"k8s_namespace_name": "twins", "deployment_environment": env}
                name = "http_request_duration_seconds"
                self._histogram(name, {**labels, "service": service}, slowed(usual, by))
        for service, usual in (("checkout", 0.2), ("payments", 0.08)):
            labels = {
                "namespace": "monitoring",
                "exported_namespace": "relayed",
                "service": service,
            }
            self._histogram("http_request_duration_seconds", labels, slowed(usual, 2))
        for service, by in (("checkout", 0), ("payments", 900)):
            self.series("jobs_waiting", {"namespace": "queues", "team": service}, slowed(10, by))
        for service, share in (("checkout", 10), ("payments", 30)):
            labels = {
                "namespace": "mesh",
                "reporter": "destination",
                "destination_workload": service,
            }
            for code, per_scrape in ((200, slowed(100, 0)), (503, slowed(0, share))):
                self.counter("istio_requests_total", {**labels, "response_code": code}, per_scrape)
        for pod, by in (("checkout-5d8f7c6b9d-x2x7k", 0), ("payments-0", 14)):
            labels = {"namespace": "busy", "pod": pod, "container": "main", "service": "kubelet"}
            self.counter("container_cpu_usage_seconds_total", labels, slowed(1, by))
