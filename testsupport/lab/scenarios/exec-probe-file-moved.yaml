about: A release moves the heartbeat file that the readiness probe's command reads.
namespace: ingest
bystander: schemas
setup:
  - app: consumer
    run: touch /tmp/heartbeat; log INFO consuming from orders; idle
    container:
      readinessProbe: {exec: {command: [cat, /tmp/heartbeat]}, periodSeconds: 20, timeoutSeconds: 60}
    spec: {strategy: {type: Recreate}}
  - ready: deployment/consumer
fault:
  - app: consumer
    version: 1.1.0
    run: touch /run/heartbeat; log INFO consuming from orders; idle
  - shows: {pods: '"image":"[^"]*consumer:1.1.0","imageID":"r', events: "Readiness probe failed: cat"}
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: consumer}
truth: {component: consumer, fact: [/tmp/heartbeat]}
recovered: [ready: deployment/consumer]
mend: [kubectl: rollout undo deployment/consumer]
