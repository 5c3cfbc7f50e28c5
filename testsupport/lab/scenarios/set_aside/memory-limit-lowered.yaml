about: A release cuts the memory limit below what the program needs to load its index.
namespace: search
bystander: suggest
setup:
  - app: indexer
    port: 8080
    run: log INFO loading the index; dd if=/dev/zero of=/dev/null bs=24M count=1 2>/dev/null || exit; serve
    container: {resources: {limits: {memory: 96Mi}}}
    spec: {strategy: {type: Recreate}}
  - ready: deployment/indexer
fault:
  - {app: indexer, container: {resources: {limits: {memory: 16Mi}}}}
  - restarts: indexer
  - shows: {pods: OOMKilled}
alert: {alertname: KubePodCrashLooping, pod: indexer, container: indexer}
truth: {component: indexer, kind: oom, fact: [16mi]}
fill: {memory: 96Mi}
recovered: [ready: deployment/indexer]
mend: [kubectl: rollout undo deployment/indexer]
