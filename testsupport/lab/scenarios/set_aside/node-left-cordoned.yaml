about: The node was cordoned for maintenance and forgotten, which shows when a pod is next replaced.
namespace: surveys
bystander: forms
alone: true
setup:
  - {app: tally, port: 8080}
  - ready: deployment/tally
fault:
  - kubectl: cordon worker-1
  - kubectl: delete pod -l app=tally --wait=false
  - shows: {events: were unschedulable}
alert: {alertname: KubePodNotReady, pod: tally}
truth: {component: worker-1, also: [tally], kind: cordon, fact: [cordon]}
recovered: [ready: deployment/tally]
mend: [kubectl: uncordon worker-1]
