about: An Argo Rollout holds a Deployment at zero by workloadRef, and its own pod crashes. The controller is played.
namespace: pricing
bystander: promotions
fault:
  - define: argoproj.io/v1alpha1 Rollout
  - app: fares
    run: log INFO loading tariffs; log FATAL 'tariff table "winter" has overlapping dates'; exit 1
    spec: {replicas: 0}
  - apply:
      apiVersion: argoproj.io/v1alpha1
      kind: Rollout
      metadata: {name: fares, annotations: {rollout.argoproj.io/revision: "1"}}
      spec:
        replicas: 1
        selector: {matchLabels: {app: fares}}
        workloadRef: {apiVersion: apps/v1, kind: Deployment, name: fares}
        strategy: {canary: {}}
      status:
        phase: Progressing
        replicas: 1
        conditions:
          - type: Available
            status: "False"
            reason: AvailableReason
            message: Rollout does not have minimum availability
            lastTransitionTime: NOW
  - {app: fares, kind: ReplicaSet, name: fares-7c9d8f6b5, owner: rollout/fares, port: 8080, spec: {replicas: 1}}
  - restarts: fares
alert: {alertname: KubePodCrashLooping, pod: fares, container: fares}
truth: {component: fares, kind: crash, fact: [overlapping dates]}
