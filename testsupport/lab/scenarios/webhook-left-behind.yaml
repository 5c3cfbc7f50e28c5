about: A policy engine was uninstalled, and its webhook, which fails closed, was not.
namespace: orders
bystander: receipts
fault:
  - apply:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: policy-guard}
      webhooks:
        - name: pods.policy-guard.lab.test
          admissionReviewVersions: [v1]
          sideEffects: None
          failurePolicy: Fail
          namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: orders}}
          rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
          clientConfig: {service: {name: policy-guard, namespace: policy-system}}
  - {app: intake, port: 8080}
  - shows: {events: failed calling webhook}
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: intake}
truth: {component: policy-guard, also: [pods.policy-guard.lab.test, intake], kind: admission, fact: [policy-guard]}
fill: {webhookconfiguration: policy-guard}
recovered: [ready: deployment/intake]
mend: [kubectl: delete validatingwebhookconfiguration policy-guard, kubectl: rollout restart deployment/intake]
