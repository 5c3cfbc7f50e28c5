about: A release takes the node's resolver, so a sidecar cannot find its control plane and fails its probe.
namespace: fleet
bystander: maps
setup:
  - {app: mesh-control, port: 8080}
  - ready: deployment/mesh-control
  - app: tracker
    run: log INFO tracking; idle
    sidecar:
      name: proxy
      run: depend_on $CONTROL_URL
      env: [{name: CONTROL_URL, value: "http://mesh-control.fleet.svc.cluster.local:8080/healthz"}]
      readinessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 15, timeoutSeconds: 30}
    spec: {strategy: {type: Recreate}}
  - ready: deployment/tracker
fault:
  - {app: tracker, pod: {dnsPolicy: Default}}
  - logs: {tracker: bad address}
  - shows: {events: "statuscode: 404"}
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: tracker}
truth: {component: tracker, kind: dns, fact: [dnspolicy]}
recovered: [ready: deployment/tracker]
mend: [kubectl: rollout undo deployment/tracker]
