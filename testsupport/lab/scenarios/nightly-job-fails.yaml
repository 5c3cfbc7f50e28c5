about: A CronJob's run fails on its input. The reason is followed by a trace and by tidy lines.
namespace: finance
bystander: currencies
fault:
  - app: reconcile
    kind: CronJob
    run: |
      log INFO reading settlements.csv
      log ERROR 'settlements.csv has no column "settled_at"'
      printf 'goroutine 1 [running]:\nmain.load(0xc000112000)\n\t/src/load.go:88 +0x1d4\n'
      log INFO 0 rows written; log INFO closing connections; exit 2
  - kubectl: create job reconcile-29979360 --from=cronjob/reconcile
  - shows: {jobs: '"type":"Failed"'}
alert: {alertname: KubeJobFailed, job_name: reconcile-29979360}
truth: {component: reconcile, also: [reconcile-29979360], fact: [settled_at]}
recovered: [shows: {jobs: '"type":"Complete"'}]
mend:
  - {app: reconcile, version: 1.0.1, run: log INFO 412 rows written}
  - kubectl: create job again --from=cronjob/reconcile
