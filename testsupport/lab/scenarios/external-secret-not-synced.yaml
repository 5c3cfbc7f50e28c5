about: A Secret is missing because its ExternalSecret names a path that the store lacks. The operator is played.
namespace: payouts
bystander: statements
fault:
  - define: external-secrets.io/v1 SecretStore
  - define: external-secrets.io/v1 ExternalSecret
  - apply:
      apiVersion: external-secrets.io/v1
      kind: SecretStore
      metadata: {name: team-store}
      status: {conditions: [{type: Ready, status: "True", reason: Valid, message: store validated, lastTransitionTime: NOW}]}
  - apply:
      apiVersion: external-secrets.io/v1
      kind: ExternalSecret
      metadata: {name: bank-access}
      spec:
        secretStoreRef: {kind: SecretStore, name: team-store}
        target: {name: bank-credentials}
        dataFrom: [extract: {key: payouts/bank-v2}]
      status:
        conditions:
          - type: Ready
            status: "False"
            reason: SecretSyncedError
            message: "could not get secret data from provider: payouts/bank-v2 does not exist"
            lastTransitionTime: NOW
  - {app: transfers, port: 8080, container: {envFrom: [secretRef: {name: bank-credentials}]}}
  - shows: {pods: CreateContainerConfigError}
alert: {alertname: KubePodNotReady, pod: transfers}
truth:
  component: bank-access
  also: [transfers]
  kind: missing_config
  fact: [payouts/bank-v2, secretsyncederror, could not get secret data]
