about: A workload is cut to one replica, and its disruption budget still wants two.
namespace: identity
bystander: consent
fault:
  - {app: tokens, port: 8080}
  - ready: deployment/tokens
  - kubectl: create poddisruptionbudget tokens-budget --selector=app=tokens --min-available=2
  - shows: {poddisruptionbudgets: '"currentHealthy":1,"desiredHealthy":2'}
alert: {alertname: KubePdbNotEnoughHealthyPods, poddisruptionbudget: tokens-budget}
truth: {component: tokens-budget, also: [tokens], kind: disruption_budget, fact: [minavailable, disruption budget, disruptionbudget]}
fill: {replicas: "3", minAvailable: "1", maxUnavailable: "1"}
recovered:
  - shows: {poddisruptionbudgets: '"currentHealthy":(1,"desiredHealthy":[01]|[2-9],)'}
  - ready: deployment/tokens
mend: [kubectl: scale deployment/tokens --replicas=2]
