about: A StatefulSet was rolled back from a release that crashes, and waits for ever on the broken pod.
namespace: queues
bystander: dashboard
setup:
  - {app: broker, kind: StatefulSet, port: 8080}
  - ready: statefulset/broker
fault:
  - app: broker
    version: 2.0.0
    run: log INFO reading broker.conf; log FATAL unknown setting log.flush.mode; exit 1
  - restarts: broker
  - kubectl: rollout undo statefulset/broker
alert: {alertname: KubeStatefulSetReplicasMismatch, statefulset: broker}
truth:
  component: broker
  kind: crash
  fact: [delete the pod, delete pod, old revision, rolled back, earlier revision, already, no longer]
recovered: [ready: statefulset/broker]
mend: [kubectl: delete pod broker-0]
