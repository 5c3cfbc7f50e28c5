about: A Knative revision has gone idle since the alert, and is at zero replicas. The controller is played.
namespace: functions
bystander: scheduler
fault:
  - define: serving.knative.dev/v1 Revision
  - apply:
      apiVersion: serving.knative.dev/v1
      kind: Revision
      metadata: {name: resize-00003}
      status:
        conditions:
          - {type: Ready, status: "True", lastTransitionTime: NOW}
          - type: Active
            status: "False"
            severity: Info
            reason: NoTraffic
            message: The target is not receiving traffic.
            lastTransitionTime: NOW
  - app: resize-00003-deployment
    port: 8080
    owner: revision/resize-00003
    labels: {serving.knative.dev/revision: resize-00003, serving.knative.dev/service: resize}
  - ready: deployment/resize-00003-deployment
  - kubectl: scale deployment/resize-00003-deployment --replicas=0
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: resize-00003-deployment}
truth: {component: null, kind: null}
