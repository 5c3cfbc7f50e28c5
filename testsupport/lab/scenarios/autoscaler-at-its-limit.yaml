about: A queue calls for three workers, and the autoscaler may make two.
namespace: invoices
bystander: archive
fault:
  - {app: printer}
  - autoscale: {app: printer, queue: invoices-30, most: 2}
  - shows: {horizontalpodautoscalers: '"currentReplicas":2.*TooManyReplicas'}
  - ready: deployment/printer
alert: {alertname: KubeHpaMaxedOut, horizontalpodautoscaler: printer}
truth: {component: printer, kind: autoscaling, fact: [maxreplicas, maximum, toomanyreplicas]}
fill: {max: "4"}
recovered: [shows: {horizontalpodautoscalers: '"currentReplicas":3.*DesiredWithinRange'}, ready: deployment/printer]
mend: [kubectl: "patch hpa printer -p '{\"spec\": {\"maxReplicas\": 4}}'"]
