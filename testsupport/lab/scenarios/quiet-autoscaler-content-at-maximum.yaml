about: An autoscaler is at its maximum, and wants no more than that.
namespace: notices
bystander: digests
fault:
  - {app: pusher}
  - autoscale: {app: pusher, queue: notices-17, most: 2}
  - shows: {horizontalpodautoscalers: '"currentReplicas":2.*DesiredWithinRange'}
  - ready: deployment/pusher
alert: {alertname: KubeHpaMaxedOut, horizontalpodautoscaler: pusher}
truth: {component: null, kind: null}
