about: One run of a CronJob failed and the next succeeded. The failed Job is kept, so its alert goes on.
namespace: cleanup
bystander: audit
fault:
  - app: purge
    kind: CronJob
    run: case $HOSTNAME in purge-29979300-*) log ERROR storage answered 503; exit 1; esac; log INFO purged 18 files
  - kubectl: create job purge-29979300 --from=cronjob/purge
  - shows: {jobs: '"type":"Failed"'}
  - kubectl: create job purge-29979360 --from=cronjob/purge
  - shows: {jobs: '"type":"Complete"'}
alert: {alertname: KubeJobFailed, job_name: purge-29979300}
truth: {component: null, kind: null}
