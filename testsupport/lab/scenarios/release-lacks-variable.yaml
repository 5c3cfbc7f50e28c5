about: A release needs a variable that nobody set, and dies with a traceback.
namespace: loyalty
bystander: badges
setup:
  - {app: points, port: 8080}
  - ready: deployment/points
fault:
  - app: points
    version: 1.1.0
    run: |
      [ -n "$LEDGER_REGION" ] && serve
      log INFO booting worker
      printf 'Traceback (most recent call last):\n  File "/app/settings.py", line 14, in <module>\n'
      printf '    REGION = os.environ["LEDGER_REGION"]\n%s\n' "KeyError: 'LEDGER_REGION'"
      log INFO worker exiting; log INFO shutting down: master; exit 3
  - restarts: points
alert: {alertname: KubePodCrashLooping, pod: points, container: points}
truth: {component: points, fact: [ledger_region]}
fill: {LEDGER_REGION: eu}
recovered: [ready: deployment/points]
mend: [kubectl: rollout undo deployment/points]
