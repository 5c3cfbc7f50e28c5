about: A password is rotated in its Secret and on the server. The caller was not restarted, and has the old one.
namespace: carts
bystander: wishlists
setup:
  - kubectl: create secret generic redis --from-literal=password=first
  - app: redis
    port: 6379
    run: exec redis-server --save "" --hz 1 --requirepass $REDIS_PASSWORD
    container:
      readinessProbe: {httpGet: null, tcpSocket: {port: 6379}}
      env: [{name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: redis, key: password}}}]
  - ready: deployment/redis
  - app: cart
    port: 8080
    run: depend_on_redis
    container:
      env:
        - {name: REDIS_HOST, value: redis}
        - {name: REDIS_PASSWORD, valueFrom: {secretKeyRef: {name: redis, key: password}}}
  - ready: deployment/cart
fault:
  - kubectl: "patch secret redis -p '{\"stringData\": {\"password\": \"second\"}}'"
  - kubectl: rollout restart deployment/redis
  - logs: {cart: WRONGPASS}
  - unready: deployment/cart
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: cart}
truth: {component: cart, kind: credentials, fact: [wrongpass, password]}
recovered: [ready: deployment/cart]
mend: [kubectl: rollout restart deployment/cart]
