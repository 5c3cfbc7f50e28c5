about: A key of a ConfigMap is renamed, and nothing breaks until the pod is next replaced.
namespace: mail
bystander: templates
setup:
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: sender}, data: {batch_size: "50"}}
  - app: sender
    port: 8080
    container:
      env: [{name: BATCH_SIZE, valueFrom: {configMapKeyRef: {name: sender, key: batch_size}}}]
  - ready: deployment/sender
fault:
  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: sender}, data: {batchSize: "50"}}
  - kubectl: delete pod -l app=sender --wait=false
  - shows: {pods: find key batch_size}
alert: {alertname: KubeContainerWaiting, pod: sender, container: sender, reason: CreateContainerConfigError}
truth: {component: sender, kind: missing_config, fact: [batch_size]}
fill: {batch_size: "50"}
recovered: [ready: deployment/sender]
mend: [kubectl: "patch configmap sender -p '{\"data\": {\"batch_size\": \"50\"}}'"]
