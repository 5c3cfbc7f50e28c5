about: A program crashed until its dependency was deployed. All is well, and the alert has yet to resolve.
namespace: support
bystander: articles
fault:
  - app: tickets
    port: 8080
    env: {SEARCH_URL: "http://finder:8080/healthz"}
    run: wget -q -O /dev/null $SEARCH_URL || { log FATAL cannot reach the search service; exit 1; }; serve
  - restarts: tickets
  - {app: finder, port: 8080}
  - ready: deployment/finder
  - ready: deployment/tickets
alert: {alertname: KubePodCrashLooping, pod: tickets, container: tickets}
truth: {component: null, kind: null}
