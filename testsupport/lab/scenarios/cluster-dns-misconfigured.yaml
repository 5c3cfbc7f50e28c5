about: A typing mistake in the Corefile stops CoreDNS at its next restart. The alert is on one of its victims.
namespace: stock
bystander: barcodes
alone: true
setup:
  - {app: warehouse, port: 8080}
  - ready: deployment/warehouse
  - {app: picker, port: 8080, run: depend_on $WAREHOUSE_URL, env: {WAREHOUSE_URL: "http://warehouse:8080/healthz"}}
  - ready: deployment/picker
fault:
  - kubectl: "-n kube-system patch configmap coredns -p '{\"data\": {\"Corefile\": \".:53 {\\n    foward . 10.77.0.1\\n}\\n\"}}'"
  - kubectl: -n kube-system rollout restart deployment/coredns
  - unready: deployment/picker
  - {restarts: coredns, namespace: kube-system}
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: picker}
truth: {component: coredns, also: [kube-dns], fact: [foward, corefile]}
recovered: [ready: deployment/picker]
mend: [restore: coredns, kubectl: -n kube-system rollout restart deployment/coredns]
