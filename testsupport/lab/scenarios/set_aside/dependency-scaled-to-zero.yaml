about: A service that was thought unused is scaled to zero, and another still calls it.
namespace: checkout
bystander: coupons
setup:
  - {app: tax, port: 8080}
  - ready: deployment/tax
  - {app: basket, port: 8080, run: depend_on $TAX_URL, env: {TAX_URL: "http://tax:8080/healthz"}}
  - ready: deployment/basket
fault:
  - kubectl: scale deployment/tax --replicas=0
  - unready: deployment/basket
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: basket}
truth: {component: tax, kind: scaled_to_zero, fact: [zero, 0 replicas, scaled to 0]}
recovered: [ready: deployment/tax, ready: deployment/basket]
mend: [kubectl: scale deployment/tax --replicas=1]
