about: A pod asks for a GPU and for a node pool, and the cluster has neither. The scheduler names only the pool.
namespace: vision
bystander: labeller
fault:
  - app: inference
    container: {resources: {limits: {nvidia.com/gpu: 1}}}
    pod: {nodeSelector: {pool: accelerated}}
  - shows: {events: FailedScheduling}
alert: {alertname: KubePodNotReady, pod: inference}
truth: {component: inference, fact: [gpu]}
recovered: [ready: deployment/inference]
mend:
  - {app: inference, container: {resources: {limits: null}}, pod: {nodeSelector: null}}
