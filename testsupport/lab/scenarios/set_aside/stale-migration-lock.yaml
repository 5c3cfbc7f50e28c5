about: A release was killed in mid-migration and left its lock on the volume. Every release now waits on it.
namespace: payroll
bystander: payslips
setup:
  - volume: {claim: state, path: /mnt/payroll}
  - app: ledger
    port: 8080
    run: |
      log INFO running migrations
      if [ -e /data/migrate.lock ]; then
        log INFO waiting for the migration lock; sleep 3
        log ERROR "could not acquire migration lock /data/migrate.lock: locked by $(cat /data/migrate.lock)"
        printf '\tat db.migrate.LockService.waitForLock(LockService.java:247)\n\tat app.Main.main(Main.java:31)\n'
        log INFO connection pool closed; exit 1
      fi
      serve
    container: {volumeMounts: [{name: data, mountPath: /data}]}
    pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: state}}]}
    spec: {strategy: {type: Recreate}}
  - ready: deployment/ledger
fault:
  - node: echo "ledger-6d5f7c9b8-x2k4q since $(date -u +%FT%TZ)" >/mnt/payroll/migrate.lock
  - {app: ledger, version: 1.1.0}
  - restarts: ledger
alert: {alertname: KubePodCrashLooping, pod: ledger, container: ledger}
truth: {component: ledger, kind: lock, fact: [migration lock, migrate.lock]}
recovered: [ready: deployment/ledger]
mend: [node: rm /mnt/payroll/migrate.lock]
