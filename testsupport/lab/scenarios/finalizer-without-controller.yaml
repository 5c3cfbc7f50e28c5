about: A deleted pod keeps the finalizer of a controller that was removed, so its StatefulSet cannot replace it.
namespace: builds
bystander: artifacts
setup:
  - {app: agent, kind: StatefulSet, port: 8080}
  - ready: statefulset/agent
fault:
  - kubectl: "patch pod agent-0 -p '{\"metadata\": {\"finalizers\": [\"ci.lab.test/deregister\"]}}'"
  - kubectl: delete pod agent-0 --wait=false
  - unready: statefulset/agent
  - shows: {pods: '"deletionGracePeriodSeconds":0'}
alert: {alertname: KubeStatefulSetReplicasMismatch, statefulset: agent}
truth: {component: agent, also: [agent-0], kind: stuck_terminating, fact: [finalizer]}
recovered: [ready: statefulset/agent]
mend: [kubectl: "patch pod agent-0 --type=merge -p '{\"metadata\": {\"finalizers\": null}}'"]
