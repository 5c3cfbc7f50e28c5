about: A new quota covers memory limits, so a pod that sets none is refused, with plenty of room left.
namespace: analytics
bystander: funnels
fault:
  - kubectl: create quota team --hard=limits.memory=8Gi
  - shows: {resourcequotas: '"used"'}
  - {app: collector, port: 8080}
  - shows: {events: must specify limits.memory}
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: collector}
truth: {component: collector, also: [team], kind: quota, fact: [must specify, sets no, no memory limit, no limit]}
fill: {quota: 16Gi, memory: 64Mi}
recovered: [ready: deployment/collector]
mend: [kubectl: set resources deployment/collector --limits=memory=64Mi]
