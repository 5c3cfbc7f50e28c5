about: A program needs 50 s to start, and its liveness probe gives it 15.
namespace: reports
bystander: exports
fault:
  - app: renderer
    port: 8080
    run: log INFO starting; log INFO warming the template cache; sleep 50; serve
    container:
      livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 5, timeoutSeconds: 3}
  - restarts: renderer
alert: {alertname: KubePodCrashLooping, pod: renderer, container: renderer}
truth: {component: renderer, kind: probe_timing, fact: [liveness]}
fill: {Seconds: "90", Threshold: "30"}
recovered: [ready: deployment/renderer]
mend:
  - {app: renderer, container: {livenessProbe: {initialDelaySeconds: 90}}}
