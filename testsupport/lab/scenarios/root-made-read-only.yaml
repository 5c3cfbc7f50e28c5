about: Hardening makes the root file system read-only, and the program makes a cache folder there.
namespace: media
bystander: captions
setup:
  - app: thumbnails
    port: 8080
    run: log INFO starting; mkdir -p /var/cache/thumbnails || { log INFO exiting; exit 1; }; serve
  - ready: deployment/thumbnails
fault:
  - {app: thumbnails, container: {securityContext: {readOnlyRootFilesystem: true}}}
  - restarts: thumbnails
alert: {alertname: KubePodCrashLooping, pod: thumbnails, container: thumbnails}
truth: {component: thumbnails, kind: permission, fact: [read-only file system, readonlyrootfilesystem]}
recovered: [ready: deployment/thumbnails]
mend: [kubectl: rollout undo deployment/thumbnails]
