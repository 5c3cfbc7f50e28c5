about: A namespace starts to enforce the baseline policy, and a DaemonSet that mounts a host path loses its pod.
namespace: telemetry
bystander: relay
setup:
  - app: shipper
    kind: DaemonSet
    container: {volumeMounts: [{name: logs, mountPath: /logs, readOnly: true}]}
    pod: {volumes: [{name: logs, hostPath: {path: /var/log}}]}
  - ready: daemonset/shipper
fault:
  - kubectl: label namespace telemetry pod-security.kubernetes.io/enforce=baseline
  - kubectl: delete pod -l app=shipper --wait=false
  - shows: {events: violates PodSecurity}
alert: {alertname: KubeDaemonSetNotScheduled, daemonset: shipper}
truth: {component: shipper, also: [telemetry], kind: admission, fact: [podsecurity, pod security, hostpath]}
fill: {enforce=: privileged}
recovered: [ready: daemonset/shipper]
mend:
  - kubectl: label namespace telemetry pod-security.kubernetes.io/enforce-
  - kubectl: rollout restart daemonset/shipper
