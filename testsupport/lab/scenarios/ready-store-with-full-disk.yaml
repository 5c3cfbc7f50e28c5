about: A Redis stays Ready while its volume is full, and refuses the writes of its caller.
namespace: accounts
bystander: avatars
setup:
  - node: mkdir -p /mnt/accounts && mount -t tmpfs -o size=1m data /mnt/accounts
  - volume: {claim: redis-data, path: /mnt/accounts}
  - app: redis
    port: 6379
    run: exec redis-server --dir /data --save 20 1 --protected-mode no --hz 1
    container:
      readinessProbe: {httpGet: null, tcpSocket: {port: 6379}}
      volumeMounts: [{name: data, mountPath: /data}]
    pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: redis-data}}]}
  - ready: deployment/redis
  - {app: login, port: 8080, run: depend_on_redis, env: {REDIS_HOST: redis}}
  - ready: deployment/login
fault:
  - node: cat /dev/zero >/mnt/accounts/old-dump.rdb; true
  - unready: deployment/login
  - logs: {redis: No space left, login: MISCONF}
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: login}
truth: {component: redis, also: [redis-data], kind: disk_full, fact: [no space left, disk is full, volume is full]}
recovered: [ready: deployment/login]
mend: [node: rm /mnt/accounts/old-dump.rdb]
