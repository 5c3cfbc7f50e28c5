about: A Service's selector is changed to a label that its pods do not have.
namespace: shipping
bystander: labels
setup:
  - {app: rates, port: 8080}
  - ready: deployment/rates
  - {app: quotes, port: 8080, run: depend_on $RATES_URL, env: {RATES_URL: "http://rates:8080/healthz"}}
  - ready: deployment/quotes
fault:
  - kubectl: set selector service/rates app=rates,track=stable
  - unready: deployment/quotes
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: quotes}
truth: {component: rates, kind: service_selector, fact: [track]}
recovered: [ready: deployment/quotes]
mend: [kubectl: set selector service/rates app=rates]
