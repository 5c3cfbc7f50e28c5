about: A pod cannot mount its TLS Secret, because the Certificate's issuer is not ready. The operator is played.
namespace: portal
bystander: assets
fault:
  - define: cert-manager.io/v1 Issuer
  - define: cert-manager.io/v1 Certificate
  - apply:
      apiVersion: cert-manager.io/v1
      kind: Issuer
      metadata: {name: internal-ca}
      spec: {ca: {secretName: internal-ca-key}}
      status:
        conditions:
          - type: Ready
            status: "False"
            reason: ErrGetKeyPair
            message: 'Error getting keypair for CA issuer: secrets "internal-ca-key" not found'
            lastTransitionTime: NOW
  - apply:
      apiVersion: cert-manager.io/v1
      kind: Certificate
      metadata: {name: portal-cert}
      spec: {secretName: portal-tls, dnsNames: [portal.lab.test], issuerRef: {kind: Issuer, name: internal-ca}}
      status:
        conditions:
          - type: Ready
            status: "False"
            reason: DoesNotExist
            message: Issuing certificate as Secret does not exist
            lastTransitionTime: NOW
  - app: frontdoor
    port: 8080
    container: {volumeMounts: [{name: tls, mountPath: /tls}]}
    pod: {volumes: [{name: tls, secret: {secretName: portal-tls}}]}
  - shows: {events: FailedMount.*portal-tls}
alert: {alertname: KubeContainerWaiting, pod: frontdoor, container: frontdoor, reason: ContainerCreating}
truth: {component: internal-ca, also: [portal-cert, frontdoor], fact: [internal-ca, portal-cert]}
